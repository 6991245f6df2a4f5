import dagre from "@dagrejs/dagre";

export const NODE_WIDTH = 168;
export const NODE_HEIGHT = 48;
const ROW_GAP = 14;
const COLUMN_GAP = 56;
const MARGIN = 4;
// Dagre's time grows steeply with the columns that all edges cross, and it holds up the page.
const MOST_SPAN_TO_UNTANGLE = 400;

interface Point {
  x: number;
  y: number;
}

/** The number of nodes, and each edge's parent and child. */
export type Shape = [number, [number, number][]];

interface Layout {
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

/** Each node stands a column after its last parent, which always comes before it in order. */
function inColumns([nodeCount, edges]: Shape): { corners: Point[]; span: number } {
  const columns = Array<number>(nodeCount).fill(0);
  for (const [parent, child] of edges.toSorted(([a], [b]) => a - b)) {
    columns[child] = Math.max(columns[child]!, columns[parent]! + 1);
  }
  const heights = Array<number>(nodeCount + 1).fill(0);
  return {
    corners: columns.map((column) => ({
      x: MARGIN + column * (NODE_WIDTH + COLUMN_GAP),
      y: MARGIN + heights[column]!++ * (NODE_HEIGHT + ROW_GAP),
    })),
    span: edges.reduce((sum, [parent, child]) => sum + columns[child]! - columns[parent]!, 0),
  };
}

/** From left to right. */
export function layOut(shape: Shape): Layout {
  const { corners, span } = inColumns(shape);
  if (span <= MOST_SPAN_TO_UNTANGLE) return untangle(shape);
  const side = (index: number, x: number) => ({
    x: corners[index]!.x + x,
    y: corners[index]!.y + NODE_HEIGHT / 2,
  });
  return {
    width: Math.max(...corners.map(({ x }) => x)) + NODE_WIDTH + MARGIN,
    height: Math.max(...corners.map(({ y }) => y)) + NODE_HEIGHT + MARGIN,
    nodes: corners,
    edges: shape[1].map(([parent, child]) => curve([side(parent, NODE_WIDTH), side(child, 0)])),
  };
}

function untangle([nodeCount, edges]: Shape): Layout {
  const graph = new dagre.graphlib.Graph();
  graph.setGraph({
    rankdir: "LR",
    nodesep: ROW_GAP,
    ranksep: COLUMN_GAP,
    marginx: MARGIN,
    marginy: MARGIN,
  });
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
