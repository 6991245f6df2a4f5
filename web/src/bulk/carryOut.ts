import { isDisconnection, messageOf } from "../api/clients";
import type { Action } from "./actions";
import { chunks, type Plan } from "./plan";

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
  for (const jobs of batches) {
    if (stop.aborted) break;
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
      fail(messageOf(error), jobs.ids.length);
    }
  }
  report({ ...progress, done: true });
}
