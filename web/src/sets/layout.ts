import dagre from "@dagrejs/dagre";

export const NODE_WIDTH = 168;
export const NODE_HEIGHT = 48;

interface Point {
  x: number;
  y: number;
}

/** The number of nodes, and each edge's parent and child. */
export type Shape = [number, [number, number][]];

export interface Layout {
  width: number;
  height: number;
  /** Top left corners. */
  nodes: Point[];
  /** SVG paths. */
  edges: string[];
}

function curve(points: Point[]): string {
  return points
    .map(({ x, y }, index) => {
      const before = points[index - 1];
      if (!before) return `M${x},${y}`;
      const middle = (before.x + x) / 2;
      return `C${middle},${before.y} ${middle},${y} ${x},${y}`;
    })
    .join(" ");
}

/** From left to right. */
export function layOut([nodeCount, edges]: Shape): Layout {
  const graph = new dagre.graphlib.Graph();
  graph.setGraph({ rankdir: "LR", nodesep: 14, ranksep: 56, marginx: 4, marginy: 4 });
  const names = Array.from({ length: nodeCount }, (_, index) => String(index));
  for (const name of names) graph.setNode(name, { width: NODE_WIDTH, height: NODE_HEIGHT });
  for (const [parent, child] of edges) graph.setEdge(String(parent), String(child), {});
  dagre.layout(graph);

  const side = (index: number, direction: number) => {
    const { x, y } = graph.node(String(index));
    return { x: x + (direction * NODE_WIDTH) / 2, y };
  };
  return {
    width: graph.graph().width ?? 0,
    height: graph.graph().height ?? 0,
    nodes: names.map((_, index) => {
      const { x, y } = side(index, -1);
      return { x, y: y - NODE_HEIGHT / 2 };
    }),
    edges: edges.map(([parent, child]) => {
      // Of dagre's points, every other one lies in a column that the edge passes.
      const { points } = graph.edge(String(parent), String(child));
      const passes = points
        .slice(1, -1)
        .filter((_, index) => index % 2 === 1)
        .flatMap(({ x, y }) => [-1, 1].map((d) => ({ x: x + (d * NODE_WIDTH) / 2, y })));
      return curve([side(parent, 1), ...passes, side(child, -1)]);
    }),
  };
}
