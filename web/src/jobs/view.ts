// All that the user has chosen of the jobs table, and how that is written in the address.

import type { Order } from "../ui/Table";
import { DEFAULT_COLUMNS, findColumn } from "./columns";
import { findField } from "./fields";
import { type Filter, kindOf, type Test, TESTS, withValues } from "./filters";

export interface View {
  search: string;
  filters: Filter[];
  /** Parameters that mean nothing, and so narrow nothing. */
  ignored: string[];
  order: Order;
  groups: string[];
  columns: string[];
  /** From 0. */
  page: number;
  size: number;
}

export const PAGE_SIZES = [25, 50, 100, 250, 500];
const OWN_KEYS = ["q", "sort", "columns", "size", "group", "page"];
const DEFAULT_SIZE = 50;
const DEFAULT_SORT = "-submitted";

function listOf(text: string | null): string[] {
  return [...new Set(text?.split(/[ ,]/))];
}

export function parsePage(text: string | null): number {
  return /^[1-9]\d{0,8}$/.test(text ?? "") ? Number(text) - 1 : 0;
}

export function parseView(query: string): View {
  const parameters = new URLSearchParams(query);
  let filters: Filter[] = [];
  const ignored: string[] = [];
  for (const [key, value] of parameters) {
    const [, field = key, test = "is"] = /^(.+)\.(is|has|starts|min|max)$/.exec(key) ?? [];
    if (findField(field) && test in TESTS[kindOf(field)]) {
      const values = [field === "state" ? value.toUpperCase() : value];
      filters = withValues(filters, { field, test: test as Test, values });
    } else if (!OWN_KEYS.includes(key)) {
      ignored.push(key);
    }
  }
  const asked = parameters.get("sort") ?? "";
  const sort = findField(asked.replace(/^-/, "")) ? asked : DEFAULT_SORT;
  const columns = listOf(parameters.get("columns")).filter(findColumn);
  const size = Number(parameters.get("size"));
  return {
    search: parameters.get("q") ?? "",
    filters,
    ignored,
    order: { id: sort.replace(/^-/, ""), desc: sort.startsWith("-") },
    groups: listOf(parameters.get("group")).filter((id) => findField(id)?.kind === "text"),
    columns: columns.length > 0 ? columns : DEFAULT_COLUMNS,
    page: parsePage(parameters.get("page")),
    size: PAGE_SIZES.includes(size) ? size : DEFAULT_SIZE,
  };
}

/** Defaults are left out. */
export function viewQuery(view: View): string {
  const parameters = new URLSearchParams();
  const add = (key: string, value: string, unless: string) => {
    if (value !== unless) parameters.append(key, value);
  };
  add("q", view.search, "");
  for (const { field, test, values } of view.filters) {
    const key = test === "is" && !field.startsWith("@") ? field : `${field}.${test}`;
    for (const value of values) parameters.append(key, value);
  }
  add("group", view.groups.join(" "), "");
  add("sort", `${view.order.desc ? "-" : ""}${view.order.id}`, DEFAULT_SORT);
  add("columns", view.columns.join(" "), DEFAULT_COLUMNS.join(" "));
  add("size", String(view.size), String(DEFAULT_SIZE));
  add("page", String(view.page + 1), "1");
  return parameters.toString();
}

export function viewPath(view: View): string {
  const query = viewQuery(view);
  return query ? `/?${query}` : "/";
}
