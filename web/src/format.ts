import { inUtc } from "./settings";

type Integer = number | bigint;

export const SECOND_US = 1e6;

export function number(value: Integer): string {
  return value.toLocaleString("en-US");
}

export function count(value: Integer, noun: string): string {
  return `${number(value)} ${noun}${Number(value) === 1 ? "" : "s"}`;
}

export function duration(us: Integer): string {
  const exact = Math.max(0, Number(us)) / SECOND_US;
  if (exact === 0) return "0s";
  if (exact < 0.9995) return `${Math.round(exact * 1000)}ms`;
  if (exact < 9.95) return `${Number(exact.toFixed(1))}s`;
  const seconds = Math.round(exact);
  const pair = (large: number, unit: string, small: number, smallUnit: string) =>
    `${Math.floor(large)}${unit}${small >= 1 ? ` ${Math.floor(small)}${smallUnit}` : ""}`;
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return pair(seconds / 60, "m", seconds % 60, "s");
  if (seconds < 86400) return pair(seconds / 3600, "h", (seconds % 3600) / 60, "m");
  return pair(seconds / 86400, "d", (seconds % 86400) / 3600, "h");
}

export function ago(us: Integer, nowUs: number): string {
  const seconds = Math.floor((nowUs - Number(us)) / SECOND_US);
  return seconds < 1 ? "now" : `${duration(seconds * SECOND_US).split(" ")[0]} ago`;
}

/** As in 2026-03-01 14:05:09, in the time zone that the user chose. */
export function timestamp(us: Integer): string {
  const ms = Number(us) / 1000;
  const shift = inUtc.get() ? 0 : new Date(ms).getTimezoneOffset() * 60_000;
  const text = new Date(ms - shift).toISOString().slice(0, 19).replace("T", " ");
  return inUtc.get() ? `${text} UTC` : text;
}

export function bytes(value: Integer): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let amount = Number(value);
  let unit = 0;
  for (; amount >= 1024 && unit < units.length - 1; unit++) amount /= 1024;
  return `${Number(amount.toFixed(amount < 100 ? 1 : 0))} ${units[unit]}`;
}

/** An amount as the daemon gives it: thousandths for cpu, and ones for all else. */
export function amount(resource: string, value: Integer): string {
  if (resource === "cpu") return number(Number(value) / 1000);
  return /memory|storage|hugepages/.test(resource) ? bytes(value) : number(value);
}

export function percent(fraction: number): string {
  return `${Math.round(fraction * 100)}%`;
}

/** SET_ASIDE becomes "Set aside". */
export function words(name: string | undefined): string {
  if (!name) return "Unknown";
  return name.charAt(0) + name.slice(1).toLowerCase().replaceAll("_", " ");
}

export function sentence(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
