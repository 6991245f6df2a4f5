import type { ShareHistory, ShareHistory_Series as Series } from "@proto/armadad/lookout_pb";

import { lookout } from "../api/clients";
import { noteTime, nowUs } from "../api/clock";
import { useLive } from "../api/live";
import { SLOW_REFRESH_MS } from "../api/overview";
import { parseDuration } from "../quantities";
import { Card } from "../ui/Card";
import { Choice } from "../ui/Choice";
import { Empty, Loaded } from "../ui/notices";
import { useParameters } from "../ui/useParameters";
import { type Samples, ShareChart } from "./ShareChart";

const MOST_CHARTS = 12;
const PERIODS = { "15m": "15m", "1h": "1h", "6h": "6h", "24h": "24h" };

/** The first sample may be older than the period, and the last holds until now. */
function samplesOf(history: ShareHistory, { actual, fair }: Series, periodUs: number): Samples {
  const sinceUs = Number(history.timeUs) - periodUs;
  return [
    [...history.timesUs, history.timeUs].map((us) => Math.max(Number(us), sinceUs) / 1e6),
    [...actual, actual.at(-1) ?? 0],
    [...fair, fair.at(-1) ?? 0],
  ];
}

const weightOf = ({ actual, fair }: Series) => [...actual, ...fair].reduce((a, b) => a + b, 0);

/** A chart for each queue and pool, of the queues whose name passes `matches`. */
export function Shares({ matches }: { matches: (queue: string) => boolean }) {
  const [parameters, change] = useParameters();
  const period = Object.keys(PERIODS).find((p) => p === parameters.get("period")) ?? "1h";
  const periodUs = parseDuration(period)!;
  const query = useLive(
    ["shares", period],
    async (signal) => {
      const sinceUs = BigInt(Math.round(nowUs() - periodUs));
      return noteTime(await lookout.getShareHistory({ sinceUs }, { signal }));
    },
    () => SLOW_REFRESH_MS,
  );
  return (
    <>
      <div className="toolbar">
        <h2>Actual against fair share</h2>
        <span className="spacer" />
        <Choice<string>
          label="Period"
          value={period}
          options={PERIODS}
          onChange={(next) => change({ period: next })}
        />
      </div>
      <Loaded query={query}>
        {(history) => {
          const all = history.series.filter((series) => matches(series.queue));
          if (all.length === 0) return <Empty title="No queue had a share in this period" />;
          const shown = all
            .map((series) => ({ series, weight: weightOf(series) }))
            .sort((a, b) => b.weight - a.weight)
            .slice(0, MOST_CHARTS)
            .map(({ series }) => series)
            .sort((a, b) => a.queue.localeCompare(b.queue) || a.pool.localeCompare(b.pool));
          return (
            <>
              <div className="tiles">
                {shown.map((series) => (
                  <Card
                    key={JSON.stringify([series.queue, series.pool])}
                    title={series.queue}
                    aside={<span className="muted">pool {series.pool}</span>}
                  >
                    <ShareChart samples={samplesOf(history, series, periodUs)} />
                  </Card>
                ))}
              </div>
              {all.length > shown.length && (
                <p className="muted">These are the {MOST_CHARTS} busiest. Search for others.</p>
              )}
            </>
          );
        }}
      </Loaded>
    </>
  );
}
