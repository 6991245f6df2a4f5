// The addresses of pages, below /lookout.

import { useSearch } from "wouter/use-browser-location";

export const BASE = "/lookout";

export const jobPath = (id: string) => `/jobs/${encodeURIComponent(id)}`;

export const jobsPath = (filters: Record<string, string>) => `/?${new URLSearchParams(filters)}`;

// Not as parts of the path, since a job set may be called ".." or "a/b".
export const setPath = (queue: string, name: string) =>
  `/set?${new URLSearchParams({ queue, name })}`;

/** The address's query as it is. Wouter's own hook decodes it, which would spoil a "%". */
export function useQueryText(): string {
  return useSearch().replace(/^\?/, "");
}
