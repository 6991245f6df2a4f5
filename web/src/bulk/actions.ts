// The changes that can be made to jobs.

import { createClient } from "@connectrpc/connect";
import type { JobState } from "@proto/armada/common_pb";

import { batch, transport } from "../api/clients";
import { ENDED_STATES, LIVE_STATES, PLACED_STATES, UNSUCCESSFUL_STATES } from "../jobs/states";

/** Jobs of one job set. */
export interface Batch {
  queue: string;
  jobSet: string;
  ids: string[];
}

interface Sent {
  changed: number;
  /** Why, for each job that was refused. */
  refusals?: string[];
}

export interface Action {
  verb: string;
  /** For its button, if that is not the verb. */
  label?: string;
  past: string;
  /** The jobs that it applies to, in states and in words. */
  states: JobState[];
  applies: string;
  effect: string;
  destructive?: boolean;
  input?: { kind: "reason"; maxLength: number } | { kind: "priority" };
  skipsSuperseded?: boolean;
  batchSize: number;
  send: (jobs: Batch, input: string) => Promise<Sent>;
}

const cancel: Action = {
  verb: "Cancel",
  past: "Cancelled",
  states: LIVE_STATES,
  applies: "have not ended",
  effect: "Running jobs are told to stop, and are killed after their grace period.",
  destructive: true,
  input: { kind: "reason", maxLength: 250 },
  batchSize: 1000,
  async send({ ids }, reason) {
    return { changed: Number((await batch.cancelJobs({ jobs: { ids }, reason })).changed) };
  },
};

const reprioritize: Action = {
  verb: "Reprioritize",
  past: "Reprioritized",
  states: LIVE_STATES,
  applies: "have not ended",
  effect: "Within a queue, a lower number goes first.",
  input: { kind: "priority" },
  batchSize: 1000,
  async send({ ids }, input) {
    const reply = await batch.reprioritizeJobs({ jobs: { ids }, priority: Number(input) });
    return { changed: Number(reply.changed) };
  },
};

const preempt: Action = {
  verb: "Preempt",
  past: "Preempted",
  states: PLACED_STATES,
  applies: "are on a node",
  effect: "Only jobs of a preemptible class stop, each with its whole gang.",
  destructive: true,
  input: { kind: "reason", maxLength: 50 },
  batchSize: 1000,
  async send({ queue, jobSet, ids }, reason) {
    // Not loaded before it is needed, since it brings all of a pod's spec.
    const { Submit } = await import("@proto/armada/submit_pb");
    const request = { queue, jobSetId: jobSet, jobIds: ids, reason };
    const reply = await createClient(Submit, transport).preemptJobs(request);
    const refusals = Object.values(reply.preemptionResults).filter(Boolean);
    return { changed: ids.length - refusals.length, refusals };
  },
};

const rerun: Action = {
  verb: "Rerun",
  past: "Queued",
  states: ENDED_STATES,
  applies: "have ended and were not rerun before",
  effect:
    "New jobs supersede these. Their gangs, and jobs that were skipped for them, run again too.",
  skipsSuperseded: true,
  // Large, since a job and those that were skipped for it belong in one call.
  batchSize: 20_000,
  async send({ ids }) {
    // randomUUID needs HTTPS, which a daemon on a trusted network may lack.
    const submitId = `lookout-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
    let changed = 0;
    for await (const page of batch.rerunJobs({ jobs: { ids }, submitId, onlyOnce: true })) {
      changed += page.jobs.length;
    }
    return { changed };
  },
};

export const ACTIONS = { cancel, reprioritize, preempt, rerun };

export const RERUN_UNSUCCESSFUL: Action = {
  ...rerun,
  label: "Rerun unsuccessful",
  states: UNSUCCESSFUL_STATES,
  applies: "ended without success and were not rerun before",
};
