// Settles which jobs a change reaches, so that the user confirms just those.

import { lookout } from "../api/clients";
import { CURRENT, exactly, type Filter, inStates, wireFilters } from "../jobs/filters";
import type { Action, Batch } from "./actions";

const IDS_IN_A_FILTER = 500;

export type Target = { ids: string[] } | { filters: Filter[] };

export interface Plan {
  sets: Batch[];
  jobs: number;
  /** Jobs that match, but are more than the daemon lists at once. */
  leftOut: number;
}

export function chunks<T>(items: T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, index) =>
    items.slice(index * size, (index + 1) * size),
  );
}

export async function makePlan(action: Action, target: Target, signal: AbortSignal): Promise<Plan> {
  const questions =
    "ids" in target
      ? chunks(target.ids, IDS_IN_A_FILTER).map((ids) => [exactly("id", ...ids)])
      : [target.filters];
  const byName = new Map<string, Batch>();
  const suited = [inStates(action.states), ...(action.skipsSuperseded ? [CURRENT] : [])];
  let leftOut = 0;
  for (const filters of questions) {
    const request = { filters: wireFilters([...filters, ...suited]) };
    const found = await lookout.findJobIds(request, { signal });
    leftOut += Number(found.total);
    for (const { queue, jobSet, ids } of found.sets) {
      const name = JSON.stringify([queue, jobSet]);
      byName.set(name, { queue, jobSet, ids: (byName.get(name)?.ids ?? []).concat(ids) });
      leftOut -= ids.length;
    }
  }

  const sets = [...byName.values()];
  return { sets, leftOut, jobs: sets.reduce((sum, set) => sum + set.ids.length, 0) };
}
