// Reads the amounts that users type and Kubernetes writes. Each gives undefined for what is none.

const DURATION_US: Record<string, number> = {
  ms: 1e3,
  s: 1e6,
  m: 60e6,
  h: 3600e6,
  d: 86400e6,
  w: 604800e6,
};

/** As in "90s" or "1h 30m", in microseconds. */
export function parseDuration(text: string): number | undefined {
  if (!/^(\d+(\.\d+)?(ms|[smhdw]) ?)+$/.test(text)) return undefined;
  let total = 0;
  for (const [, value, unit = ""] of text.matchAll(/([\d.]+)([a-z]+)/g)) {
    total += Number(value) * (DURATION_US[unit] ?? 0);
  }
  return total;
}

/** As in "250m", "1.5Gi" or "2 GB", in ones. */
export function parseQuantity(text: string): number | undefined {
  const match = /^(\d+(?:\.\d+)?(?:e\d+)?) ?(?:([num])|([kKMGTP])(i?))?B?$/.exec(text);
  if (!match) return undefined;
  const [, value, small, large, binary] = match;
  if (small) return Number(value) / 1000 ** ("mun".indexOf(small) + 1);
  const power = large ? "KMGTP".indexOf(large.toUpperCase()) + 1 : 0;
  return Number(value) * (binary ? 1024 : 1000) ** power;
}

/** A date, with or without a time, or a duration that stands for so long ago. In microseconds. */
export function parseTime(text: string, nowUs: number, utc: boolean): number | undefined {
  const past = parseDuration(text);
  if (past !== undefined) return nowUs - past;
  const match = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d)?))?(Z| UTC)?$/.exec(text);
  if (!match) return undefined;
  const ms = Date.parse(`${match[1]}T${match[2] ?? "00:00"}${utc || match[3] ? "Z" : ""}`);
  return Number.isNaN(ms) ? undefined : ms * 1000;
}
