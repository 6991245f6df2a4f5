import { JobState } from "@proto/armada/common_pb";
import type { JobSummary } from "@proto/armadad/control_pb";
import type { StateCount } from "@proto/armadad/lookout_pb";
import { Link } from "wouter";

import { number, words } from "../format";

const { QUEUED, LEASED, PENDING, RUNNING, SUCCEEDED, FAILED, CANCELLED, PREEMPTED, REJECTED } =
  JobState;

export const PLACED_STATES = [LEASED, PENDING, RUNNING];
export const LIVE_STATES = [QUEUED, ...PLACED_STATES];
export const UNSUCCESSFUL_STATES = [FAILED, CANCELLED, PREEMPTED, REJECTED];
export const ENDED_STATES = [SUCCEEDED, ...UNSUCCESSFUL_STATES];
export const STATES = [...LIVE_STATES, ...ENDED_STATES];

export const hasEnded = (state: JobState) => ENDED_STATES.includes(state);
export const stateLabel = (state: JobState) => words(JobState[state]);
/** The CSS class that sets a state's colour. */
export const toneOf = (state: JobState) => stateLabel(state).toLowerCase();

export function jobsIn(counts: StateCount[], states: JobState[]): number {
  return counts.reduce(
    (sum, { state, jobs }) => sum + (states.includes(state) ? Number(jobs) : 0),
    0,
  );
}

/** Ended states first, so that a bar fills from the left. */
export function inBarOrder(counts: StateCount[]): StateCount[] {
  const order = [...ENDED_STATES, RUNNING, PENDING, LEASED, QUEUED];
  return [...counts].sort((a, b) => order.indexOf(a.state) - order.indexOf(b.state));
}

export function JobBadge({ job }: { job: JobSummary }) {
  return (
    <span className={`badge ${toneOf(job.state)}`} title={job.reason || job.waiting || undefined}>
      {job.skip ? "Skipped" : stateLabel(job.state)}
    </span>
  );
}

export function StateBar({ counts }: { counts: StateCount[] }) {
  return (
    <span className="state-bar" aria-hidden>
      {inBarOrder(counts).map(({ state, jobs }) => (
        <span key={state} className={toneOf(state)} style={{ flexGrow: Number(jobs) }} />
      ))}
    </span>
  );
}

/** Each count links to its jobs. */
export function StateCounts(props: { counts: StateCount[]; pathOf: (state: string) => string }) {
  return (
    <span className="state-counts">
      {inBarOrder(props.counts).map(({ state, jobs }) => (
        <Link key={state} className={`dot ${toneOf(state)}`} href={props.pathOf(JobState[state])}>
          {number(jobs)} {toneOf(state)}
        </Link>
      ))}
    </span>
  );
}
