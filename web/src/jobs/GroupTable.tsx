import type { JobGroups_Group as Group } from "@proto/armadad/lookout_pb";
import { type ReactNode, useState } from "react";
import { Link } from "wouter";

import { number, words } from "../format";
import { Empty, Loaded } from "../ui/notices";
import { Pager } from "../ui/Pager";
import { type Column, Table } from "../ui/Table";
import { Ago } from "../ui/Time";
import { labelOf } from "./fields";
import { exactly, searchFilters, withFilter } from "./filters";
import { JobTable, type Ticks } from "./JobTable";
import { NEWEST_FIRST, useGroups } from "./queries";
import { StateBar, StateCounts } from "./states";
import { type View, viewPath } from "./view";

const NESTED_SIZE = 25;

interface Props {
  /** With at least one group. */
  view: View;
  onChange: (change: Partial<View>) => void;
  ticks: Ticks;
  empty: ReactNode;
}

export const keyOfGroup = (group: Group) => JSON.stringify([group.queue, group.value]);

/** The groups of the view's first field. Each opens to those of the next, and at last to jobs. */
export function GroupTable({ view, onChange, ticks, empty }: Props) {
  const [by = "", ...deeper] = view.groups;
  const [order, setOrder] = useState(NEWEST_FIRST);
  const [open, setOpen] = useState<string[]>([]);
  const { page, size } = view;
  const filters = [...view.filters, ...searchFilters(view.search)];
  const query = useGroups(by, { filters, order, page, size });

  const inside = (group: Group): View => {
    let narrowed = withFilter(view.filters, exactly(by, group.value));
    if (group.queue) narrowed = withFilter(narrowed, exactly("queue", group.queue));
    return { ...view, filters: narrowed, groups: deeper, page: 0 };
  };
  const statePath = (group: Group, state: string) => {
    const narrowed = withFilter(inside(group).filters, exactly("state", state));
    return viewPath({ ...view, filters: narrowed, groups: [], page: 0 });
  };
  const opener = (group: Group) => {
    const key = keyOfGroup(group);
    const isOpen = open.includes(key);
    return (
      <button
        data-row
        className="opener"
        aria-expanded={isOpen}
        onClick={() => setOpen(isOpen ? open.filter((other) => other !== key) : [...open, key])}
      >
        <span className="clip">
          {by === "state" ? words(group.value) : group.value || "(none)"}
        </span>
        {group.queue && <span className="tag">{group.queue}</span>}
      </button>
    );
  };
  const columns: Column<Group>[] = [
    { id: "value", header: labelOf(by), className: "name", sortable: true, cell: opener },
    {
      id: "jobs",
      header: "Jobs",
      className: "number",
      sortable: true,
      cell: (group) => <Link href={viewPath(inside(group))}>{number(group.jobs)}</Link>,
    },
    { id: "bar", header: "Progress", cell: (group) => <StateBar counts={group.states} /> },
    {
      id: "states",
      header: "States",
      cell: (group) => (
        <StateCounts counts={group.states} pathOf={(state) => statePath(group, state)} />
      ),
    },
    {
      id: "submitted",
      header: "Last submitted",
      className: "number",
      sortable: true,
      cell: (group) => <Ago us={group.lastSubmittedUs} />,
    },
  ];

  return (
    <Loaded query={query}>
      {({ groups, total }) =>
        total === 0n ? (
          empty
        ) : (
          <>
            <Table
              label={`Jobs by ${labelOf(by).toLowerCase()}`}
              rows={groups}
              columns={columns}
              keyOf={keyOfGroup}
              order={order}
              onOrder={(next) => {
                setOrder(next);
                if (page > 0) onChange({ page: 0 });
              }}
              stale={query.isPlaceholderData}
              below={(group) =>
                open.includes(keyOfGroup(group)) && (
                  <Inside view={inside(group)} onChange={onChange} ticks={ticks} />
                )
              }
            />
            <Pager
              page={page}
              size={size}
              total={Number(total)}
              onPage={(next) => onChange({ page: next })}
            />
          </>
        )
      }
    </Loaded>
  );
}

/** What an open group holds. It has a page of its own, and shares the order of jobs. */
function Inside({ view, onChange, ticks }: Omit<Props, "empty">) {
  const [page, setPage] = useState(0);
  const shared = {
    view: { ...view, page, size: NESTED_SIZE },
    ticks,
    empty: <Empty title="No jobs are left in this group" />,
    onChange: (change: Partial<View>) => {
      setPage(change.page ?? 0);
      if (change.order) onChange({ order: change.order });
    },
  };
  if (view.groups.length > 0) return <GroupTable {...shared} />;
  return <JobTable filters={[...view.filters, ...searchFilters(view.search)]} {...shared} />;
}
