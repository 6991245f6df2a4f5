// What the tables of executors, nodes and remotes share.

import type { ResourceUse } from "@proto/armadad/fleet_pb";

import { amount, words } from "../format";
import { Meter } from "../ui/Meter";
import type { Column } from "../ui/Table";

const GOOD = ["CONNECTED", "READY", "HEALTHY"];
const BAD = ["EXPIRED", "UNREACHABLE", "UNAUTHENTICATED", "REMOVED"];

export function Health({
  state = "",
  notes,
}: {
  state?: string;
  notes: (string | false | undefined)[];
}) {
  const tone = GOOD.includes(state) ? "succeeded" : BAD.includes(state) ? "failed" : "pending";
  const detail = notes.filter(Boolean).join("; ");
  return (
    <>
      <span className={`badge ${tone}`}>{words(state)}</span>
      {detail && <p className="detail">{detail}</p>}
    </>
  );
}

/** A column for each resource that any row has. Disk, which few ask for, only if it is in use. */
export function resourceColumns<T extends { resources: ResourceUse[] }>(rows: T[]): Column<T>[] {
  const names = rows.flatMap((row) =>
    row.resources
      .filter((r) => (r.name === "ephemeral-storage" ? r.allocated + r.foreign : r.capacity))
      .map((r) => r.name),
  );
  return [...new Set(names)].map((name) => {
    const find = (row: T) => row.resources.find((r) => r.name === name && r.capacity > 0n);
    const part = (use: ResourceUse, of: bigint) => Number(of) / Number(use.capacity);
    return {
      id: `resource ${name}`,
      header: name,
      value: (row) => {
        const use = find(row);
        return use ? -part(use, use.allocated + use.foreign) : 1;
      },
      cell: (row) => {
        const use = find(row);
        return (
          use && (
            <Meter fraction={part(use, use.allocated)} foreign={part(use, use.foreign)}>
              {amount(name, use.allocated)} / {amount(name, use.capacity)}
              {use.foreign > 0n && (
                <span className="muted"> ({amount(name, use.foreign)} others)</span>
              )}
            </Meter>
          )
        );
      },
    };
  });
}
