import type { JobGroups_Group as Group } from "@proto/armadad/lookout_pb";
import { Link } from "wouter";

import { number } from "../format";
import { CURRENT, exactly, type Filter } from "../jobs/filters";
import { keyOfGroup } from "../jobs/GroupTable";
import { NoJobsYet } from "../jobs/NoJobsYet";
import { useGroups } from "../jobs/queries";
import { StateBar, StateCounts } from "../jobs/states";
import { parsePage } from "../jobs/view";
import { jobsPath, setPath } from "../paths";
import { Empty, Loaded } from "../ui/notices";
import { Pager } from "../ui/Pager";
import { SearchBox } from "../ui/SearchBox";
import { type Column, Table } from "../ui/Table";
import { Ago } from "../ui/Time";
import { useParameters } from "../ui/useParameters";
import { useTitle } from "../ui/useTitle";
import { elapsed, percentEnded } from "./progress";

const PAGE_SIZE = 50;

const COLUMNS: Column<Group>[] = [
  {
    id: "value",
    header: "Job set",
    className: "name",
    sortable: true,
    cell: (set) => (
      <Link data-row className="clip" href={setPath(set.queue, set.value)}>
        {set.value}
      </Link>
    ),
  },
  {
    id: "progress",
    header: "Progress",
    cell: (set) => (
      <span className="meter">
        <StateBar counts={set.states} />
        {percentEnded(set)}
      </span>
    ),
  },
  {
    id: "queue",
    header: "Queue",
    cell: (set) => (
      <Link className="quiet" href={`/sets?${new URLSearchParams({ queue: set.queue })}`}>
        {set.queue}
      </Link>
    ),
  },
  { id: "jobs", header: "Jobs", className: "number", sortable: true, cell: (s) => number(s.jobs) },
  {
    id: "states",
    header: "States",
    cell: ({ states, queue, value }) => (
      <StateCounts
        counts={states}
        pathOf={(state) => jobsPath({ queue, jobSet: value, state, superseded: "0" })}
      />
    ),
  },
  { id: "elapsed", header: "Elapsed", className: "number", cell: elapsed },
  {
    id: "submitted",
    header: "Last submitted",
    className: "number",
    sortable: true,
    cell: (set) => <Ago us={set.lastSubmittedUs} />,
  },
];

export function SetsPage() {
  useTitle("Job sets");
  const [parameters, change] = useParameters();
  const search = parameters.get("q") ?? "";
  const queue = parameters.get("queue");
  const sort = parameters.get("sort") ?? "-submitted";
  const order = { id: sort.replace(/^-/, ""), desc: sort.startsWith("-") };
  const page = parsePage(parameters.get("page"));
  const filters: Filter[] = [];
  if (search.trim()) filters.push({ field: "jobSet", test: "has", values: [search.trim()] });
  if (queue) filters.push(exactly("queue", queue));
  const query = useGroups("jobSet", {
    filters: [...filters, CURRENT],
    order,
    page,
    size: PAGE_SIZE,
  });
  return (
    <>
      <h1 className="unseen">Job sets</h1>
      <div className="toolbar">
        <SearchBox
          label="Search job sets"
          value={search}
          onChange={(q) => change({ q, page: "" })}
        />
        {queue && (
          <button title="Show all queues" onClick={() => change({ queue: "", page: "" })}>
            Queue is {queue} ×
          </button>
        )}
      </div>
      <div className="card flush">
        <Loaded query={query}>
          {({ groups, total }) => {
            if (total === 0n) {
              return filters.length > 0 ? <Empty title="No such job sets" /> : <NoJobsYet />;
            }
            return (
              <>
                <Table
                  label="Job sets"
                  rows={groups}
                  columns={COLUMNS}
                  keyOf={keyOfGroup}
                  order={order}
                  onOrder={({ id, desc }) => change({ sort: desc ? `-${id}` : id, page: "" })}
                  stale={query.isPlaceholderData}
                />
                <Pager
                  page={page}
                  size={PAGE_SIZE}
                  total={Number(total)}
                  onPage={(next) => change({ page: String(next + 1) })}
                />
              </>
            );
          }}
        </Loaded>
      </div>
    </>
  );
}
