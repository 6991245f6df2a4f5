import { JobState } from "@proto/armada/common_pb";

import { number } from "../format";
import { exactly, searchFilters, withFilter } from "./filters";
import { NEWEST_FIRST, useGroups } from "./queries";
import { stateLabel, STATES, toneOf } from "./states";
import type { View } from "./view";

const ALWAYS_SHOWN = [JobState.QUEUED, JobState.RUNNING, JobState.SUCCEEDED, JobState.FAILED];

/** A switch for each state, with the number of jobs in it that pass the other filters. */
export function StateFilter(props: { view: View; onChange: (change: Partial<View>) => void }) {
  const { view, onChange } = props;
  const others = withFilter(view.filters, exactly("state"));
  const chosen = view.filters.find((filter) => !others.includes(filter))?.values ?? [];
  const filters = [...others, ...searchFilters(view.search)];
  const { data } = useGroups("state", { filters, order: NEWEST_FIRST, page: 0, size: 20 });
  const choose = (states: string[]) =>
    onChange({ filters: withFilter(view.filters, exactly("state", ...states)), page: 0 });

  // Leased and pending come and go in a moment, so they stand last, where they move no other.
  const order = [...ALWAYS_SHOWN, ...STATES.filter((s) => !ALWAYS_SHOWN.includes(s)).reverse()];
  return (
    <div className="state-filter" role="group" aria-label="States">
      <button aria-pressed={chosen.length === 0} onClick={() => choose([])}>
        All <b>{data && number(data.groups.reduce((sum, group) => sum + group.jobs, 0n))}</b>
      </button>
      {order.map((state) => {
        const name = JobState[state];
        const jobs = data?.groups.find((group) => group.value === name)?.jobs ?? 0n;
        const on = chosen.includes(name);
        if (!on && jobs === 0n && !ALWAYS_SHOWN.includes(state)) return null;
        return (
          <button
            key={name}
            className={`dot ${toneOf(state)}`}
            aria-pressed={on}
            onClick={() =>
              choose(on ? chosen.filter((other) => other !== name) : [...chosen, name])
            }
          >
            {stateLabel(state)} <b>{data && number(jobs)}</b>
          </button>
        );
      })}
    </div>
  );
}
