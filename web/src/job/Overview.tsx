import { JobState } from "@proto/armada/common_pb";
import type { JobDescription } from "@proto/armadad/control_pb";
import type { JobDetails } from "@proto/armadad/lookout_pb";
import type { ReactNode } from "react";
import { Link } from "wouter";

import { duration, timestamp } from "../format";
import { runTimeOf } from "../jobs/summary";
import { jobPath, jobsPath } from "../paths";
import { Card } from "../ui/Card";
import { Facts } from "../ui/Facts";
import { Attempts } from "./Attempts";
import { Checkout } from "./Checkout";
import { LastOutput } from "./LastOutput";
import { Usage } from "./Usage";

const time = (us: bigint) => us > 0n && timestamp(us);

function Pairs(props: {
  title: string;
  pairs: Record<string, string>;
  show: (key: string, value: string) => ReactNode;
}) {
  const pairs = Object.entries(props.pairs).sort(([a], [b]) => a.localeCompare(b));
  if (pairs.length === 0) return null;
  return (
    <Card title={props.title}>
      <Facts rows={pairs.map(([key, value]) => [key, props.show(key, value) || "(empty)"])} />
    </Card>
  );
}

export function Overview(props: { description: JobDescription; details: JobDetails }) {
  const { description, details } = props;
  const job = description.summary!;
  const found = details.job!;
  const runTime = runTimeOf(job);
  const ingress = description.attempts.at(-1)?.detail?.ingress ?? [];
  return (
    <>
      {job.state === JobState.FAILED && <LastOutput id={job.id} />}
      <Attempts description={description} />
      <div className="columns">
        <Card title="Details">
          <Facts
            rows={[
              ["Id", <span className="mono">{job.id}</span>],
              ["Owner", description.owner],
              ["Namespace", found.namespace],
              ["Priority", job.priority],
              ["Priority class", found.priorityClass],
              ["Pool", found.pool],
              ["Array index", job.arrayIndex],
              ["Array item", new TextDecoder().decode(job.arrayItem)],
              ["Submitted", time(job.submittedUs)],
              ["Started", time(job.startedUs)],
              ["Ended", time(job.endedUs)],
              ["Duration", runTime !== undefined && duration(runTime)],
              ["Remote", job.remote],
              ["Id on the remote", job.remoteId],
              ["Addresses", ingress.map(({ port, address }) => `${port} at ${address}`).join("\n")],
              [
                "Rerun of",
                job.supersedes && <Link href={jobPath(job.supersedes)}>{job.supersedes}</Link>,
              ],
            ]}
          />
        </Card>
        <div className="stack">
          <Usage job={found} attempts={description.attempts} />
          <Checkout annotations={found.annotations} />
          <Pairs title="Labels" pairs={details.labels} show={(_, value) => value} />
          <Pairs
            title="Annotations"
            pairs={found.annotations}
            show={(key, value) =>
              value && (
                <Link className="quiet" href={jobsPath({ [`@${key}.is`]: value })}>
                  {value}
                </Link>
              )
            }
          />
        </div>
      </div>
    </>
  );
}
