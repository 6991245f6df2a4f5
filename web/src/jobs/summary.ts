// What is worked out from a job's summary.

import type { JobSummary } from "@proto/armadad/control_pb";
import type { FoundJob } from "@proto/armadad/lookout_pb";

import { nowUs } from "../api/clock";
import { hasEnded } from "./states";

export function nameOf(job: JobSummary): string {
  const name = job.name || job.id;
  return job.arrayIndex === undefined ? name : `${name}[${job.arrayIndex}]`;
}

/** When its last attempt ended, or now. */
export function endOf(job: JobSummary): number {
  return hasEnded(job.state) ? Number(job.endedUs) : nowUs();
}

/** Of its last attempt, so far. */
export function runTimeOf(job: JobSummary): number | undefined {
  return job.startedUs > 0n ? endOf(job) - Number(job.startedUs) : undefined;
}

export function requestOf(job: FoundJob, resource: string): bigint {
  return job.requests.find((request) => request.resource === resource)?.amount ?? 0n;
}
