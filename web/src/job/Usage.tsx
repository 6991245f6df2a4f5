import type { JobDescription_Attempt as Attempt } from "@proto/armadad/control_pb";
import type { FoundJob } from "@proto/armadad/lookout_pb";

import { amount, percent } from "../format";
import { requestOf } from "../jobs/summary";
import { parseQuantity } from "../quantities";
import { Card } from "../ui/Card";
import { Facts } from "../ui/Facts";
import { Meter } from "../ui/Meter";

interface Use {
  amount: number;
  kind: "peak" | "mean" | "latest peak";
}

/** By resource, in the units of requests. What was measured at the end outranks a report. */
function usesOf(attempt: Attempt | undefined): Map<string, Use> {
  const uses = new Map<string, Use>();
  for (const { resource, quantity } of attempt?.detail?.usage?.most ?? []) {
    const value = parseQuantity(quantity);
    if (value === undefined) continue;
    uses.set(resource, { amount: resource === "cpu" ? value * 1000 : value, kind: "latest peak" });
  }
  if (!attempt?.outcome) return uses;
  const { peakMemoryBytes, cpuTimeUs, endedUs } = attempt.outcome;
  if (peakMemoryBytes > 0n) uses.set("memory", { amount: Number(peakMemoryBytes), kind: "peak" });
  if (cpuTimeUs > 0n && attempt.startedUs > 0n && endedUs > attempt.startedUs) {
    const cpus = Number(cpuTimeUs) / Number(endedUs - attempt.startedUs);
    uses.set("cpu", { amount: cpus * 1000, kind: "mean" });
  }
  return uses;
}

/** Requests against the use of the last attempt. */
export function Usage({ job, attempts }: { job: FoundJob; attempts: Attempt[] }) {
  const uses = usesOf(attempts.at(-1));
  const resources = [...new Set([...job.requests.map((r) => r.resource), ...uses.keys()])];
  const row = (resource: string) => {
    const request = Number(requestOf(job, resource));
    const use = uses.get(resource);
    if (!use) return `${amount(resource, request)} requested`;
    const used = `${amount(resource, use.amount)} ${use.kind}`;
    if (request === 0) return `${used}, none requested`;
    return (
      <Meter fraction={use.amount / request}>
        {used} of {amount(resource, request)} requested ({percent(use.amount / request)})
      </Meter>
    );
  };
  return (
    <Card title="Resources">
      <Facts rows={resources.map((resource) => [resource, row(resource)])} />
      {uses.size === 0 && <p className="muted">Use is shown once an attempt has reported it.</p>}
    </Card>
  );
}
