import {
  type ExecutorSummary as Executor,
  ExecutorSummary_Kind as Kind,
  ExecutorSummary_State as State,
} from "@proto/armadad/fleet_pb";
import { Link } from "wouter";

import { cluster } from "../api/clients";
import { useLive } from "../api/live";
import { SLOW_REFRESH_MS } from "../api/overview";
import { number, timestamp, words } from "../format";
import { jobsPath } from "../paths";
import { Card } from "../ui/Card";
import { Empty, Loaded } from "../ui/notices";
import { PagedTable } from "../ui/PagedTable";
import { type Column, numberColumn, textColumn } from "../ui/Table";
import { Ago } from "../ui/Time";
import { Health, resourceColumns } from "./cells";

function columnsOf(executors: Executor[]): Column<Executor>[] {
  return [
    {
      ...textColumn<Executor>("Executor", (executor) => executor.name),
      cell: ({ name }) => (
        <Link data-row href={jobsPath({ executor: name })}>
          {name}
        </Link>
      ),
    },
    {
      ...textColumn<Executor>("Health", (executor) => State[executor.state]),
      cell: ({ state, cordon, leaseEndsUs }) => (
        <Health
          state={State[state]}
          notes={[
            cordon && ["cordoned", cordon.reason].filter(Boolean).join(": "),
            state === State.AWAY && `keeps its runs until ${timestamp(leaseEndsUs)}`,
          ]}
        />
      ),
    },
    textColumn("Kind", ({ kind }) => (kind ? words(Kind[kind]) : "")),
    textColumn("Pools", (executor) => executor.pools.join(", ")),
    {
      ...numberColumn<Executor>("Ready nodes", (executor) => executor.readyNodes),
      cell: ({ readyNodes, nodes }) => `${number(readyNodes)} / ${number(nodes)}`,
    },
    numberColumn("Runs", (executor) => executor.runs),
    ...resourceColumns(executors),
    textColumn("Version", (executor) => executor.version),
    { id: "heard", header: "Last heard", cell: (executor) => <Ago us={executor.lastHeardUs} /> },
  ];
}

async function listExecutors(signal: AbortSignal) {
  const executors: Executor[] = [];
  for await (const page of cluster.listExecutors({}, { signal })) executors.push(...page.executors);
  return executors;
}

export function Executors() {
  const query = useLive(["executors"], listExecutors, () => SLOW_REFRESH_MS);
  return (
    <Card title="Executors">
      <Loaded query={query}>
        {(rows) =>
          rows.length > 0 ? (
            <PagedTable
              label="Executors"
              rows={rows}
              columns={columnsOf(rows)}
              keyOf={(e) => e.name}
            />
          ) : (
            <Empty title="No executor has joined">
              <code>armadactl cluster join-command</code>
            </Empty>
          )
        }
      </Loaded>
    </Card>
  );
}
