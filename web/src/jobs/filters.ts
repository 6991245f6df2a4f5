import { JobState } from "@proto/armada/common_pb";
import { FieldFilter_Match as Match } from "@proto/armadad/lookout_pb";

import { nowUs } from "../api/clock";
import { parseDuration, parseQuantity, parseTime } from "../quantities";
import { inUtc } from "../settings";
import { type FieldKind, findField, labelOf, wireField } from "./fields";

export type Test = "is" | "has" | "starts" | "min" | "max";

/** A job must pass every filter, by matching any of its values. They are kept as typed. */
export interface Filter {
  field: string;
  test: Test;
  values: string[];
}

const AMOUNT_TESTS = { min: "is at least", max: "is at most" };

/** The tests that suit each kind of field, with their words. */
export const TESTS: Record<FieldKind, Partial<Record<Test, string>>> = {
  text: { is: "is", has: "contains", starts: "starts with" },
  id: { is: "is" },
  number: { is: "is", ...AMOUNT_TESTS },
  duration: AMOUNT_TESTS,
  bytes: AMOUNT_TESTS,
  time: { min: "after", max: "before" },
};

export const EXAMPLES: Partial<Record<FieldKind, string>> = {
  number: "a whole number",
  duration: "90s or 1h 30m",
  bytes: "512Mi or 2Gi",
  time: "2h or 2026-03-01 14:00",
};

export const kindOf = (field: string) => findField(field)?.kind ?? "text";
const isText = (field: string) => ["text", "id"].includes(kindOf(field));

export const exactly = (field: string, ...values: string[]): Filter => ({
  field,
  test: "is",
  values,
});

/** The jobs by which a set is judged: those that were not rerun. */
export const CURRENT = exactly("superseded", "0");

export const inStates = (states: JobState[]) =>
  exactly("state", ...states.map((state) => JobState[state]));

/** Undefined if the text is no amount of that kind. */
export function parseAmount(kind: FieldKind, text: string): bigint | undefined {
  let value: number | undefined;
  if (kind === "time") value = parseTime(text, nowUs(), inUtc.get());
  else if (kind === "duration") value = parseDuration(text);
  else if (kind === "bytes") value = parseQuantity(text);
  else if (/^-?\d+$/.test(text)) value = Number(text);
  return value !== undefined && Math.abs(value) < 2 ** 62 ? BigInt(Math.round(value)) : undefined;
}

/** For a request. Call it anew for each, since "2h" ago moves on. */
export function wireFilters(filters: Filter[]) {
  return filters.map(({ field, test, values }) => {
    if (isText(field)) {
      const match = test === "has" ? Match.CONTAINS : test === "starts" ? Match.STARTS_WITH : 0;
      return { field: wireField(field), anyOf: values, match };
    }
    const [text = ""] = values;
    const amount = parseAmount(kindOf(field), text);
    // Dropping it would widen the view, and with that a change in bulk.
    if (amount === undefined) {
      throw new Error(`${labelOf(field)} cannot be '${text}'; write ${EXAMPLES[kindOf(field)]}`);
    }
    return {
      field: wireField(field),
      atLeast: test === "max" ? undefined : amount,
      atMost: test === "min" ? undefined : amount,
    };
  });
}

export function describeFilter({ field, test, values }: Filter): string {
  const kind = kindOf(field);
  const shown = values.map((value) =>
    kind === "time" && parseDuration(value) !== undefined ? `${value} ago` : value || "empty",
  );
  return `${labelOf(field)} ${TESTS[kind][test]} ${shown.join(" or ")}`;
}

const isAlike = (a: Filter, b: Filter) => a.field === b.field && a.test === b.test;

/** Takes the place of a filter with the same field and test. One without values removes that. */
export function withFilter(filters: Filter[], filter: Filter): Filter[] {
  const others = filters.filter((other) => !isAlike(other, filter));
  return filter.values.length > 0 ? [...others, filter] : others;
}

/** As withFilter, but a text joins those that are there. */
export function withValues(filters: Filter[], filter: Filter): Filter[] {
  const had = isText(filter.field) ? filters.find((other) => isAlike(other, filter)) : undefined;
  const values = [...new Set([...(had?.values ?? []), ...filter.values])];
  return withFilter(filters, { ...filter, values });
}

/** What the search box stands for: job ids, or else a part of a name. */
export function searchFilters(search: string): Filter[] {
  const text = search.trim();
  if (!text) return [];
  const parts = text.split(/[\s,]+/);
  if (parts.every((part) => /^[0-7][0-9a-hjkmnp-tv-z]{25}$/i.test(part))) {
    return [exactly("id", ...parts.map((part) => part.toLowerCase()))];
  }
  return [{ field: "name", test: "has", values: [text] }];
}
