import type { Overview_Queue as Queue } from "@proto/armadad/monitor_pb";
import { Link } from "wouter";

import { useOverview } from "../api/overview";
import { percent } from "../format";
import { NoJobsYet } from "../jobs/NoJobsYet";
import { jobsPath } from "../paths";
import { Message } from "../ui/Message";
import { Meter } from "../ui/Meter";
import { Empty, Loaded } from "../ui/notices";
import { PagedTable } from "../ui/PagedTable";
import { SearchBox } from "../ui/SearchBox";
import { type Column, numberColumn } from "../ui/Table";
import { useParameters } from "../ui/useParameters";
import { useTitle } from "../ui/useTitle";
import { Shares } from "./Shares";

const COLUMNS: Column<Queue>[] = [
  {
    id: "name",
    header: "Queue",
    className: "name",
    value: (queue) => queue.name,
    cell: ({ name, cordoned }) => (
      <>
        <Link data-row className="clip" href={jobsPath({ queue: name })}>
          {name}
        </Link>
        {cordoned && <span className="tag">cordoned</span>}
      </>
    ),
  },
  {
    id: "share",
    header: "Share",
    value: ({ shares }) => -Math.max(0, ...shares.map((share) => share.held)),
    cell: ({ shares }) =>
      shares.map(({ pool, held, fair }) => (
        <Meter key={pool} fraction={held} mark={fair}>
          {percent(held)}{" "}
          <span className="muted">
            of {pool}, fair {percent(fair)}
          </span>
        </Meter>
      )),
  },
  numberColumn("Running", (queue) => queue.running),
  numberColumn("Queued", (queue) => queue.queued),
  numberColumn("Blocked", (queue) => queue.blocked),
  numberColumn("Remote", (queue) => queue.remote),
  numberColumn("Priority factor", (queue) => queue.priorityFactor),
  {
    id: "reason",
    header: "Why its next job waits",
    cell: (queue) => (
      <p className="detail">
        <Message text={queue.waitingReason} />
      </p>
    ),
  },
];

export default function QueuesPage() {
  useTitle("Queues");
  const [parameters, change] = useParameters();
  const search = parameters.get("q") ?? "";
  const matches = (name: string) => name.toLowerCase().includes(search.trim().toLowerCase());
  return (
    <>
      <h1 className="unseen">Queues</h1>
      <div className="toolbar">
        <SearchBox label="Search queues" value={search} onChange={(q) => change({ q })} />
      </div>
      <div className="card flush">
        <Loaded query={useOverview()}>
          {({ queues }) => {
            const rows = queues.filter((queue) => matches(queue.name));
            if (rows.length === 0) return search ? <Empty title="No such queue" /> : <NoJobsYet />;
            return (
              <PagedTable label="Queues" rows={rows} columns={COLUMNS} keyOf={(q) => q.name} />
            );
          }}
        </Loaded>
      </div>
      <Shares matches={matches} />
    </>
  );
}
