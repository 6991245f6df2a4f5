import { GroupJobsRequest_Order as GroupOrder } from "@proto/armadad/lookout_pb";

import { lookout } from "../api/clients";
import { noteTime } from "../api/clock";
import { asTheDaemonSays, useLive } from "../api/live";
import type { Order } from "../ui/Table";
import { wireField } from "./fields";
import { type Filter, wireFilters } from "./filters";

interface Paging {
  filters: Filter[];
  order: Order;
  page: number;
  size: number;
}

function wirePaging({ filters, order, page, size }: Paging) {
  const skip = BigInt(page * size);
  return { filters: wireFilters(filters), descending: order.desc, skip, take: size };
}

export function useJobs(paging: Paging, annotations: string[] = []) {
  return useLive(
    ["jobs", paging, annotations],
    async (signal) => {
      const request = { ...wirePaging(paging), orderBy: wireField(paging.order.id), annotations };
      return noteTime(await lookout.findJobs(request, { signal }));
    },
    asTheDaemonSays,
  );
}

/** The order's id is "value", "jobs" or "submitted". */
export function useGroups(by: string, paging: Paging) {
  const order = { value: GroupOrder.VALUE, jobs: GroupOrder.JOBS }[paging.order.id];
  return useLive(
    ["groups", by, paging],
    async (signal) => {
      const request = { ...wirePaging(paging), by: wireField(by), order };
      return noteTime(await lookout.groupJobs(request, { signal }));
    },
    asTheDaemonSays,
  );
}

export const NEWEST_FIRST: Order = { id: "submitted", desc: true };
