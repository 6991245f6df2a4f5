import type { JobGroups_Group as Group } from "@proto/armadad/lookout_pb";

import { nowUs } from "../api/clock";
import { duration, percent } from "../format";
import { ENDED_STATES, jobsIn, LIVE_STATES } from "../jobs/states";

/** Rounded down, so that 100% means all. */
export const percentEnded = (set: Group) =>
  percent(Math.floor((100 * jobsIn(set.states, ENDED_STATES)) / Number(set.jobs)) / 100);

/** From its first submit to its last end, or to now. */
export function elapsed(set: Group): string {
  const endUs = jobsIn(set.states, LIVE_STATES) > 0 ? nowUs() : Number(set.lastChangedUs);
  return duration(endUs - Number(set.firstSubmittedUs));
}
