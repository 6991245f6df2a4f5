import { type NodeSummary as Node, NodeSummary_State as State } from "@proto/armadad/fleet_pb";
import { Link } from "wouter";

import { cluster } from "../api/clients";
import { useLive } from "../api/live";
import { SLOW_REFRESH_MS } from "../api/overview";
import { count, timestamp } from "../format";
import { jobsPath } from "../paths";
import { Card } from "../ui/Card";
import { Empty, Loaded } from "../ui/notices";
import { PagedTable } from "../ui/PagedTable";
import { SearchBox } from "../ui/SearchBox";
import { type Column, numberColumn, textColumn } from "../ui/Table";
import { useParameters } from "../ui/useParameters";
import { Health, resourceColumns } from "./cells";

// A list of 10,000 nodes is asked for twice a minute.
const REFRESH_MS_A_NODE = 3;

const SHOWN_AS_COLUMNS = ["kubernetes.io/hostname", "armadaproject.io/pool"];

const labelsOf = ({ labels, taints }: Node) =>
  [
    ...taints.map(({ key, value, effect }) => `${key}=${value}:${effect}`),
    ...labels
      .filter(({ key }) => !SHOWN_AS_COLUMNS.includes(key))
      .map(({ key, value }) => `${key}=${value}`),
  ].join(", ");

function columnsOf(nodes: Node[]): Column<Node>[] {
  return [
    {
      ...textColumn<Node>("Node", (node) => node.name),
      cell: ({ name, executor }) => (
        <Link data-row href={jobsPath({ executor, node: name })}>
          {name}
        </Link>
      ),
    },
    {
      ...textColumn<Node>("Health", (node) => State[node.state]),
      cell: ({ state, cordon, failures, setAsideUntilUs }) => (
        <Health
          state={State[state]}
          notes={[
            cordon?.reason,
            state === State.SET_ASIDE &&
              `after ${count(failures, "failure")}, until ${timestamp(setAsideUntilUs)}`,
          ]}
        />
      ),
    },
    textColumn("Executor", (node) => node.executor),
    textColumn("Pool", (node) => node.pool),
    numberColumn("Runs", (node) => node.runs),
    ...resourceColumns(nodes),
    {
      id: "labels",
      header: "Taints and labels",
      cell: (node) => (
        <span className="clip muted" title={labelsOf(node)}>
          {labelsOf(node)}
        </span>
      ),
    },
  ];
}

async function listNodes(signal: AbortSignal) {
  const nodes: Node[] = [];
  for await (const page of cluster.listNodes({}, { signal })) nodes.push(...page.nodes);
  return nodes;
}

export function Nodes() {
  const [parameters, change] = useParameters();
  const search = parameters.get("q") ?? "";
  const query = useLive(["nodes"], listNodes, (nodes) =>
    Math.max(SLOW_REFRESH_MS, nodes.length * REFRESH_MS_A_NODE),
  );
  const matches = (node: Node) =>
    [node.name, node.executor, node.pool, State[node.state], labelsOf(node)]
      .join(" ")
      .toLowerCase()
      .includes(search.trim().toLowerCase());
  return (
    <Card
      title="Nodes"
      aside={<SearchBox label="Search nodes" value={search} onChange={(q) => change({ q })} />}
    >
      <Loaded query={query}>
        {(nodes) => {
          const rows = search ? nodes.filter(matches) : nodes;
          if (rows.length === 0) return <Empty title={search ? "No such node" : "No nodes"} />;
          const keyOf = (node: Node) => String(node.id);
          return <PagedTable label="Nodes" rows={rows} columns={columnsOf(nodes)} keyOf={keyOf} />;
        }}
      </Loaded>
    </Card>
  );
}
