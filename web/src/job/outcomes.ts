import { Cause, type Outcome } from "@proto/armadad/types_pb";

import { words } from "../format";

export function describeOutcome({ cause, exitCode, signal }: Outcome): string {
  if (cause === Cause.EXITED) return `Exit code ${exitCode ?? "unknown"}`;
  return cause === Cause.SIGNAL ? `Signal ${signal}` : words(Cause[cause]);
}

/** The CSS class of the state that an attempt is like. */
export function toneOfOutcome(outcome: Outcome | undefined): string {
  if (!outcome) return "running";
  if (outcome.cause === Cause.EXITED && outcome.exitCode === 0) return "succeeded";
  if (outcome.cause === Cause.PREEMPTED) return "preempted";
  return [Cause.STOPPED, Cause.RETURNED].includes(outcome.cause) ? "cancelled" : "failed";
}
