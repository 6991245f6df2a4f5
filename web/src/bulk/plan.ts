// Settles which jobs a change reaches, so that the user confirms just those.

import { lookout } from "../api/clients";
import { exactly, type Filter, inStates, wireFilters } from "../jobs/filters";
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

async function supersededAmong(ids: string[], signal: AbortSignal): Promise<Set<string>> {
  const superseded = new Set<string>();
  for (const some of chunks(ids, IDS_IN_A_FILTER)) {
    const request = { filters: wireFilters([exactly("id", ...some)]), take: some.length };
    for (const { summary } of (await lookout.findJobs(request, { signal })).jobs) {
      if (summary?.supersededBy) superseded.add(summary.id);
    }
  }
  return superseded;
}

export async function makePlan(action: Action, target: Target, signal: AbortSignal): Promise<Plan> {
  const questions =
    "ids" in target
      ? chunks(target.ids, IDS_IN_A_FILTER).map((ids) => [exactly("id", ...ids)])
      : [target.filters];
  const byName = new Map<string, Batch>();
  let leftOut = 0;
  for (const filters of questions) {
    const request = { filters: wireFilters([...filters, inStates(action.states)]) };
    const found = await lookout.findJobIds(request, { signal });
    leftOut += Number(found.total);
    for (const { queue, jobSet, ids } of found.sets) {
      const name = JSON.stringify([queue, jobSet]);
      byName.set(name, { queue, jobSet, ids: (byName.get(name)?.ids ?? []).concat(ids) });
      leftOut -= ids.length;
    }
  }

  let sets = [...byName.values()];
  if (action.skipsSuperseded) {
    const all = sets.flatMap((set) => set.ids);
    const superseded = await supersededAmong(all, signal);
    sets = sets
      .map((set) => ({ ...set, ids: set.ids.filter((id) => !superseded.has(id)) }))
      .filter((set) => set.ids.length > 0);
  }
  return { sets, leftOut, jobs: sets.reduce((sum, set) => sum + set.ids.length, 0) };
}
