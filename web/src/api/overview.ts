import { monitor } from "./clients";
import { noteTime } from "./clock";
import { useLive } from "./live";

/** For what is read on the scheduler's own thread. */
export const SLOW_REFRESH_MS = 5000;

export function useOverview() {
  return useLive(
    ["overview"],
    async (signal) => noteTime(await monitor.getOverview({}, { signal })),
    () => SLOW_REFRESH_MS,
  );
}
