import { JobState } from "@proto/armada/common_pb";
import type { JobGraph, JobGraph_Node as GraphNode } from "@proto/armadad/lookout_pb";
import { useMemo } from "react";
import { Link } from "wouter";

import { lookout } from "../api/clients";
import { asTheDaemonSays, useLive } from "../api/live";
import { number, words } from "../format";
import {
  inBarOrder,
  jobsIn,
  PLACED_STATES,
  StateBar,
  toneOf,
  UNSUCCESSFUL_STATES,
} from "../jobs/states";
import { jobPath, jobsPath } from "../paths";
import { Card } from "../ui/Card";
import { Loaded, Notice } from "../ui/notices";
import { layOut, NODE_HEIGHT, NODE_WIDTH, type Shape } from "./layout";

const TELLING_FIRST = [...PLACED_STATES, ...UNSUCCESSFUL_STATES, JobState.QUEUED];

interface Props {
  queue: string;
  jobSet: string;
}

/** Shows nothing for a job set without dependencies. */
export default function Graph({ queue, jobSet }: Props) {
  const query = useLive(
    ["graph", queue, jobSet],
    (signal) => lookout.getGraph({ queue, jobSet }, { signal }),
    asTheDaemonSays,
  );
  if (query.isPending) return null;
  return (
    <Loaded query={query}>
      {(graph) => graph.nodes.length > 0 && <Drawing graph={graph} queue={queue} jobSet={jobSet} />}
    </Loaded>
  );
}

function describeNode({ states, array }: GraphNode): string {
  return inBarOrder(states)
    .map(({ state, jobs }) => (array ? `${number(jobs)} ${toneOf(state)}` : toneOf(state)))
    .join(", ");
}

function Drawing({ graph, queue, jobSet }: Props & { graph: JobGraph }) {
  // States change with each reply, and the costly layout only with the shape.
  const shape = JSON.stringify([graph.nodes.length, graph.edges.map((e) => [e.parent, e.child])]);
  const layout = useMemo(() => layOut(JSON.parse(shape) as Shape), [shape]);
  const isPlain = (rule: string) => rule.endsWith("ALL_SUCCESS");
  const legend = graph.edges.some(({ rule }) => !isPlain(rule)) && (
    <span className="muted">Dashed: by another rule than success</span>
  );
  return (
    <Card title="Dependencies" aside={legend}>
      {graph.cutShort && (
        <Notice tone="info">Only the oldest {number(graph.nodes.length)} are shown.</Notice>
      )}
      <div className="graph">
        <div style={{ width: layout.width, height: layout.height }}>
          <svg width={layout.width} height={layout.height} aria-hidden>
            {graph.edges.map(({ rule }, index) => (
              <path key={index} d={layout.edges[index]} className={isPlain(rule) ? "" : "other"}>
                <title>{words(rule.replace(/^RULE_/, ""))}</title>
              </path>
            ))}
          </svg>
          {graph.nodes.map((node, index) => {
            const { x, y } = layout.nodes[index]!;
            const state = TELLING_FIRST.find((s) => jobsIn(node.states, [s]) > 0);
            const parents = graph.edges
              .filter((edge) => edge.child === index)
              .map((edge) => graph.nodes[edge.parent]?.name);
            if (node.hasOutsideParents) parents.push("jobs outside this set");
            const after = parents.length > 0 ? `\nAfter ${parents.slice(0, 10).join(", ")}` : "";
            return (
              <Link
                key={node.id}
                className={`node ${toneOf(state ?? JobState.SUCCEEDED)}`}
                href={node.array ? jobsPath({ queue, jobSet, name: node.name }) : jobPath(node.id)}
                title={`${node.name}: ${describeNode(node)}${after}`}
                style={{ left: x, top: y, width: NODE_WIDTH, height: NODE_HEIGHT }}
              >
                <b>
                  {node.hasOutsideParents && "… "}
                  {node.name}
                </b>
                <span className="muted small">{describeNode(node)}</span>
                {node.array && <StateBar counts={node.states} />}
              </Link>
            );
          })}
        </div>
      </div>
    </Card>
  );
}
