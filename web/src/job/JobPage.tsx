import type { JobDescription } from "@proto/armadad/control_pb";
import type { JobDetails } from "@proto/armadad/lookout_pb";
import { Link } from "wouter";

import { batch, lookout } from "../api/clients";
import { useLive } from "../api/live";
import { ActionButtons } from "../bulk/ActionButtons";
import { ACTIONS } from "../bulk/actions";
import { sentence } from "../format";
import { hasEnded, JobBadge, toneOf } from "../jobs/states";
import { nameOf } from "../jobs/summary";
import { LogTab } from "../logs/LogTab";
import { jobPath, jobsPath, setPath } from "../paths";
import { Choice } from "../ui/Choice";
import { Message } from "../ui/Message";
import { Loaded, Notice } from "../ui/notices";
import { useParameters } from "../ui/useParameters";
import { useTitle } from "../ui/useTitle";
import { Overview } from "./Overview";

const LIVE_REFRESH_MS = 1500;
// A job that has ended can still be rerun or pruned.
const ENDED_REFRESH_MS = 15_000;

export function JobPage({ id }: { id: string }) {
  const query = useLive(
    ["job", id],
    async (signal) => {
      const [description, details] = await Promise.all([
        batch.describeJob({ id }, { signal }),
        lookout.getJob({ id }, { signal }),
      ]);
      return { description, details };
    },
    ({ description }) =>
      hasEnded(description.summary!.state) ? ENDED_REFRESH_MS : LIVE_REFRESH_MS,
  );
  return <Loaded query={query}>{(reply) => <Job {...reply} />}</Loaded>;
}

function Job({ description, details }: { description: JobDescription; details: JobDetails }) {
  const job = description.summary!;
  useTitle(nameOf(job));
  const [parameters, change] = useParameters();
  const tab = (["log", "spec"] as const).find((t) => t === parameters.get("tab")) ?? "overview";
  const actions = Object.values(ACTIONS).filter(
    (action) => action.states.includes(job.state) && !job.supersededBy,
  );
  return (
    <>
      <header className="heading">
        <div>
          <nav aria-label="Where it belongs">
            <Link href={jobsPath({ queue: job.queue })}>{job.queue}</Link> /{" "}
            <Link href={setPath(job.queue, job.jobSet)}>{job.jobSet}</Link>
          </nav>
          <div className="title">
            <h1>{nameOf(job)}</h1>
            <JobBadge job={job} />
          </div>
        </div>
        <div className="actions">
          <ActionButtons actions={actions} target={{ ids: [job.id] }} />
        </div>
      </header>
      <Standing description={description} />
      <Choice
        tabs
        label="Parts of the job"
        value={tab}
        options={{ overview: "Overview", log: "Log", spec: "Spec" }}
        onChange={(next) => change({ tab: next === "overview" ? "" : next })}
      />
      {tab === "overview" && <Overview description={description} details={details} />}
      {tab === "log" && (
        <LogTab
          id={job.id}
          attempts={job.attempts}
          containers={details.containers}
          ended={hasEnded(job.state)}
        />
      )}
      {tab === "spec" && (
        <pre className="card spec" tabIndex={0}>
          {details.specYaml}
        </pre>
      )}
    </>
  );
}

/** Why it waits, why it stops, or why it did not succeed. */
function Standing({ description }: { description: JobDescription }) {
  const job = description.summary!;
  const live = !hasEnded(job.state);
  const waiting = live && (description.waitingReason || job.waiting);
  return (
    <>
      {waiting && (
        <Notice tone="info">
          <strong>Why it waits:</strong> <Message text={waiting} />
        </Notice>
      )}
      {live && description.cancelRequested && <Notice tone="warn">It is being cancelled.</Notice>}
      {live && description.beingPreempted && <Notice tone="warn">It is being preempted.</Notice>}
      {job.reason && (
        <Notice tone={toneOf(job.state) === "cancelled" ? "info" : "bad"}>
          <Message text={sentence(job.reason)} />
        </Notice>
      )}
      {job.supersededBy && (
        <Notice tone="info">
          It was rerun as <Link href={jobPath(job.supersededBy)}>{job.supersededBy}</Link>.
        </Notice>
      )}
    </>
  );
}
