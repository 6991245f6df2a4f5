import "uplot/dist/uPlot.min.css";

import { useEffect, useRef } from "react";
import uPlot from "uplot";

import { percent, timestamp } from "../format";

const HEIGHT = 170;
// Among many queues each has a small share, which a scale to 100% would flatten.
const CEILINGS = [0.02, 0.1, 0.2, 0.5, 1];
// A canvas cannot follow the theme, so these suit both.
const ACTUAL = "#3f7fe8";
const FAIR = "#d98a16";
const AXIS = { stroke: "#808996", grid: { stroke: "#80899626", width: 1 }, ticks: { show: false } };

/** Seconds, then the actual and the fair share at each. */
export type Samples = [number[], number[], number[]];

const clock = (seconds: number, end: number) => timestamp(seconds * 1e6).slice(11, end);

function options(width: number): uPlot.Options {
  const share = {
    paths: uPlot.paths.stepped!({ align: 1 }),
    points: { show: false },
    // Away from the pointer, the legend gives the latest.
    value: (plot: uPlot, value: number | null, series: number) =>
      percent(value ?? plot.data[series]?.at(-1) ?? 0),
  };
  return {
    width,
    height: HEIGHT,
    cursor: { y: false, drag: { x: false }, sync: { key: "shares" } },
    scales: { y: { range: (_, _least, most) => [0, CEILINGS.find((top) => top >= most) ?? 1] } },
    axes: [
      {
        ...AXIS,
        size: 26,
        space: 80,
        values: (_, ticks, _axis, _space, step) => ticks.map((s) => clock(s, step < 60 ? 19 : 16)),
      },
      {
        ...AXIS,
        size: 46,
        splits: (_, _axis, _least, top) => [0, top / 2, top],
        values: (_, ticks) => ticks.map(percent),
      },
    ],
    series: [
      { label: "At", value: (_, seconds: number | null) => (seconds ? clock(seconds, 19) : "now") },
      { ...share, label: "Actual", stroke: ACTUAL, fill: `${ACTUAL}30`, width: 1.5 },
      { ...share, label: "Fair", stroke: FAIR, dash: [5, 4], width: 1.5 },
    ],
  };
}

export function ShareChart({ samples }: { samples: Samples }) {
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(undefined);
  useEffect(() => {
    const element = box.current!;
    const chart = (plot.current = new uPlot(options(element.clientWidth), [[], [], []], element));
    const observer = new ResizeObserver(() =>
      chart.setSize({ width: element.clientWidth, height: HEIGHT }),
    );
    observer.observe(element);
    return () => {
      observer.disconnect();
      chart.destroy();
    };
  }, []);
  useEffect(() => plot.current?.setData(samples), [samples]);
  return <div className="chart" ref={box} />;
}
