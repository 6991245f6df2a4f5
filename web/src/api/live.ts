import { Code, ConnectError } from "@connectrpc/connect";
import { keepPreviousData, QueryClient, useQuery } from "@tanstack/react-query";

import { lookout } from "./clients";

const RETRY_MS = 2000;
const LEAST_REFRESH_MS = 500;
const LASTING_FAULTS = [Code.InvalidArgument, Code.PermissionDenied, Code.Unimplemented];

export const queries = new QueryClient({
  defaultOptions: {
    // A daemon on loopback answers a browser that thinks itself offline.
    queries: { retry: false, networkMode: "always", gcTime: 60_000 },
    mutations: { networkMode: "always" },
  },
});

/**
 * Asks again and again while the tab is visible, waiting `refreshMs` after each reply. What was
 * shown stays while a call fails, and until a new `key` has its first reply.
 */
export function useLive<T>(
  key: unknown[],
  ask: (signal: AbortSignal) => Promise<T>,
  refreshMs: (reply: T) => number,
) {
  return useQuery({
    queryKey: key,
    queryFn: ({ signal }) => ask(signal),
    placeholderData: keepPreviousData,
    // Coming back to a page or a tab asks no sooner than staying there would.
    staleTime: ({ state: { data } }) => (data === undefined ? 0 : refreshMs(data)),
    refetchInterval: ({ state: { data, error } }) => {
      if (error && LASTING_FAULTS.includes(ConnectError.from(error).code)) return false;
      if (data === undefined) return RETRY_MS;
      return Math.max(refreshMs(data), error ? RETRY_MS : LEAST_REFRESH_MS);
    },
  });
}

export const asTheDaemonSays = (reply: { refreshMs: number }) => reply.refreshMs;

export function useViewer() {
  return useLive(
    ["viewer"],
    (signal) => lookout.getViewer({}, { signal }),
    () => 60_000,
  );
}
