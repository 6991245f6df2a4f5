import type { FoundJob } from "@proto/armadad/lookout_pb";
import type { ReactNode } from "react";

import { Loaded } from "../ui/notices";
import { Pager } from "../ui/Pager";
import { type Column, Table } from "../ui/Table";
import { findColumn } from "./columns";
import { findField } from "./fields";
import type { Filter } from "./filters";
import { useJobs } from "./queries";
import { nameOf } from "./summary";
import { PAGE_SIZES, type View } from "./view";

/** The ids of the ticked jobs. */
export interface Ticks {
  ids: ReadonlySet<string>;
  set: (ids: string[], ticked: boolean) => void;
}

interface Props {
  filters: Filter[];
  view: Pick<View, "order" | "columns" | "page" | "size">;
  onChange: (change: Partial<View>) => void;
  ticks?: Ticks;
  empty: ReactNode;
  /** Whether to offer other sizes of page. */
  resizable?: boolean;
}

function tickColumn(jobs: FoundJob[], ticks: Ticks): Column<FoundJob> {
  const box = (label: string, ids: string[]) => (
    <input
      type="checkbox"
      aria-label={label}
      checked={ids.length > 0 && ids.every((id) => ticks.ids.has(id))}
      onChange={(event) => ticks.set(ids, event.target.checked)}
    />
  );
  const shown = jobs.map((job) => job.summary!.id);
  return {
    id: "tick",
    className: "tick",
    header: box("Tick this page", shown),
    cell: ({ summary }) => box(`Tick ${nameOf(summary!)}`, [summary!.id]),
  };
}

export function JobTable({ filters, view, onChange, ticks, empty, resizable }: Props) {
  const { order, page, size } = view;
  const annotations = view.columns.flatMap((id) => findField(id)?.annotation ?? []);
  const query = useJobs({ filters, order, page, size }, annotations);
  const columns = view.columns.flatMap((id) => findColumn(id) ?? []);
  return (
    <Loaded query={query}>
      {({ jobs, total }) =>
        total === 0n ? (
          empty
        ) : (
          <>
            <Table
              label="Jobs"
              rows={jobs}
              columns={ticks ? [tickColumn(jobs, ticks), ...columns] : columns}
              keyOf={(job) => job.summary!.id}
              order={order}
              onOrder={(next) => onChange({ order: next, page: 0 })}
              stale={query.isPlaceholderData}
            />
            <Pager
              page={page}
              size={size}
              total={Number(total)}
              onPage={(next) => onChange({ page: next })}
            >
              {resizable && (
                <select
                  aria-label="Jobs on a page"
                  value={size}
                  onChange={(event) => onChange({ size: Number(event.target.value), page: 0 })}
                >
                  {PAGE_SIZES.map((option) => (
                    <option key={option} value={option}>
                      {option} a page
                    </option>
                  ))}
                </select>
              )}
            </Pager>
          </>
        )
      }
    </Loaded>
  );
}
