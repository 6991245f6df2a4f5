import { Code, ConnectError } from "@connectrpc/connect";

import { isDisconnection, messageOf } from "../api/clients";
import type { Action } from "./actions";
import { chunks, type Plan } from "./plan";

/** Refusals that one job can bring on its whole batch, which is then halved to find it. */
const OF_ONE_JOB = [Code.NotFound, Code.PermissionDenied, Code.FailedPrecondition];
const MOST_HALVINGS = 100;

export interface Progress {
  /** Jobs that were sent, whatever came of it. */
  sent: number;
  changed: number;
  /** How many jobs each reason held back. */
  failures: Map<string, number>;
  done: boolean;
}

/** Sends batch after batch, until the last, a stop, or the loss of the connection. */
export async function carryOut(
  action: Action,
  plan: Plan,
  input: string,
  stop: AbortSignal,
  report: (progress: Progress) => void,
) {
  const progress: Progress = { sent: 0, changed: 0, failures: new Map(), done: false };
  const fail = (reason: string, jobs: number) =>
    progress.failures.set(reason, (progress.failures.get(reason) ?? 0) + jobs);
  const batches = plan.sets.flatMap((set) =>
    chunks(set.ids, action.batchSize).map((ids) => ({ ...set, ids })),
  );
  let halvings = 0;
  for (let jobs = batches.shift(); jobs && !stop.aborted; jobs = batches.shift()) {
    report({ ...progress });
    progress.sent += jobs.ids.length;
    try {
      const { changed, refusals = [] } = await action.send(jobs, input);
      progress.changed += changed;
      for (const reason of refusals) fail(reason, 1);
    } catch (error) {
      if (isDisconnection(error)) {
        fail(`${messageOf(error)}, so the change may or may not have been made`, jobs.ids.length);
        break;
      }
      const { length } = jobs.ids;
      const narrow = length > 1 && OF_ONE_JOB.includes(ConnectError.from(error).code);
      if (narrow && halvings++ < MOST_HALVINGS) {
        const set = jobs;
        batches.unshift(...chunks(set.ids, Math.ceil(length / 2)).map((ids) => ({ ...set, ids })));
        progress.sent -= length;
      } else {
        fail(`${messageOf(error)}${narrow ? " (for some of them)" : ""}`, length);
      }
    }
  }
  report({ ...progress, done: true });
}
