import { Fragment, type ReactNode } from "react";

/** Names and values. A row with no value is left out. */
export function Facts({ rows }: { rows: [ReactNode, ReactNode][] }) {
  return (
    <dl className="facts">
      {rows.map(
        ([name, value], index) =>
          (value || value === 0) && (
            <Fragment key={index}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </Fragment>
          ),
      )}
    </dl>
  );
}
