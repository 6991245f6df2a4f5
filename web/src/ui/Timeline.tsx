import type { ReactNode } from "react";
import { Link } from "wouter";

import { duration, SECOND_US } from "../format";

export interface Span {
  key: string;
  fromUs: number;
  toUs: number;
  /** The class of a state, or "waiting". */
  tone: string;
  title: string;
  href?: string;
}

export interface Lane {
  key: string;
  label?: ReactNode;
  spans: Span[];
}

const STEPS_S = [
  0.01, 0.05, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200,
];

function ticks(lengthUs: number): number[] {
  const least = lengthUs / SECOND_US / 6;
  const step = (STEPS_S.find((s) => s >= least) ?? Math.ceil(least / 86400) * 86400) * SECOND_US;
  return Array.from({ length: Math.floor((lengthUs * 0.86) / step) + 1 }, (_, i) => i * step);
}

/** Bars on one axis of time, which counts from the first. Lanes without labels are drawn thin. */
export function Timeline({ label, lanes }: { label: string; lanes: Lane[] }) {
  const spans = lanes.flatMap((lane) => lane.spans);
  const start = Math.min(...spans.map((span) => span.fromUs));
  const length = Math.max(1000, ...spans.map((span) => span.toUs - start));
  const share = (us: number) => `${(Math.max(0, us) / length) * 100}%`;
  const labelled = lanes.some((lane) => lane.label !== undefined);
  return (
    <figure className={labelled ? "timeline labelled" : "timeline"} aria-label={label}>
      <div className="axis" aria-hidden>
        {ticks(length).map((us) => (
          <span key={us} style={{ left: share(us) }}>
            {duration(us)}
          </span>
        ))}
      </div>
      {lanes.map((lane) => (
        <div className="lane" key={lane.key}>
          {labelled && <span className="label">{lane.label}</span>}
          <span className="spans">
            {lane.spans.map(({ key, fromUs, toUs, tone, title, href }) => {
              const style = { left: share(fromUs - start), width: share(toUs - fromUs) };
              const bar = { className: `bar ${tone}`, style, title };
              return href ? (
                <Link key={key} href={href} tabIndex={-1} {...bar} />
              ) : (
                <span key={key} {...bar} />
              );
            })}
          </span>
        </div>
      ))}
    </figure>
  );
}
