import { lazy, Suspense } from "react";
import { Link } from "wouter";

import { ActionButtons } from "../bulk/ActionButtons";
import { ACTIONS, RERUN_UNSUCCESSFUL } from "../bulk/actions";
import { count } from "../format";
import { CURRENT, exactly } from "../jobs/filters";
import { NEWEST_FIRST, useGroups } from "../jobs/queries";
import { jobsIn, StateBar, StateCounts } from "../jobs/states";
import { jobsPath } from "../paths";
import { Empty, Loaded } from "../ui/notices";
import { useParameters } from "../ui/useParameters";
import { useTitle } from "../ui/useTitle";
import { Gantt } from "./Gantt";
import { elapsed, percentEnded } from "./progress";

const Graph = lazy(() => import("./Graph"));

export function SetPage() {
  const [parameters] = useParameters();
  const queue = parameters.get("queue") ?? "";
  const jobSet = parameters.get("name") ?? "";
  return <JobSet key={JSON.stringify([queue, jobSet])} queue={queue} jobSet={jobSet} />;
}

function JobSet({ queue, jobSet }: { queue: string; jobSet: string }) {
  useTitle(jobSet);
  const filters = [exactly("queue", queue), exactly("jobSet", jobSet), CURRENT];
  const query = useGroups("jobSet", { filters, order: NEWEST_FIRST, page: 0, size: 1 });
  return (
    <Loaded query={query}>
      {({ groups: [set] }) => {
        if (!set) {
          return (
            <Empty title={`Job set '${jobSet}' has no jobs in queue '${queue}'`}>
              <p>They appear here once they are submitted, if you may watch that queue.</p>
              <Link href="/sets">Show all job sets</Link>
            </Empty>
          );
        }
        const actions = [ACTIONS.cancel, ACTIONS.reprioritize, RERUN_UNSUCCESSFUL].filter(
          (action) => jobsIn(set.states, action.states) > 0,
        );
        return (
          <>
            <header className="heading">
              <div>
                <nav aria-label="Where it belongs">
                  <Link href={`/sets?${new URLSearchParams({ queue })}`}>{queue}</Link> /
                </nav>
                <h1>{jobSet}</h1>
              </div>
              <div className="actions">
                <ActionButtons actions={actions} target={{ filters }} />
              </div>
            </header>
            <section className="card progress" aria-label="Progress">
              <header>
                <span>
                  <b>{percentEnded(set)}</b> of{" "}
                  <Link href={jobsPath({ queue, jobSet })}>{count(set.jobs, "job")}</Link> ended in{" "}
                  {elapsed(set)}
                </span>
                <StateCounts
                  counts={set.states}
                  pathOf={(state) => jobsPath({ queue, jobSet, state, superseded: "0" })}
                />
              </header>
              <StateBar counts={set.states} />
            </section>
            <Suspense>
              <Graph queue={queue} jobSet={jobSet} />
            </Suspense>
            <Gantt filters={filters} jobs={set.jobs} />
          </>
        );
      }}
    </Loaded>
  );
}
