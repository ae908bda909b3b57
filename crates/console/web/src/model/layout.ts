// Where the graph's boxes and lines go.
import dagre from "@dagrejs/dagre";

export const NODE = { width: 208, height: 60 };
const GAP = 48;
/** Beyond so many tables, finding the ranks with the shortest lines takes seconds. */
const MOST_RANKED_EXACTLY = 100;

export interface Point {
  x: number;
  y: number;
}

export interface Link {
  from: string;
  to: string;
}

export interface Layout {
  width: number;
  height: number;
  /** The top left corner of each. */
  nodes: Map<string, Point>;
  edges: (Link & { points: Point[] })[];
}

function layOutConnected(ids: string[], links: Link[]): Layout {
  const ranker = ids.length > MOST_RANKED_EXACTLY ? "tight-tree" : "network-simplex";
  const graph = new dagre.graphlib.Graph().setGraph({ rankdir: "LR", nodesep: 20, ranksep: 56, edgesep: 10, ranker });
  for (const id of ids) graph.setNode(id, { ...NODE });
  for (const { from, to } of links) graph.setEdge(from, to, {});
  dagre.layout(graph);
  const corner = ({ x, y }: Point): Point => ({ x: x - NODE.width / 2, y: y - NODE.height / 2 });
  return {
    width: graph.graph().width,
    height: graph.graph().height,
    nodes: new Map(ids.map((id) => [id, corner(graph.node(id))])),
    edges: links.map((link) => ({ ...link, points: graph.edge(link.from, link.to).points })),
  };
}

/** Pipelines that share nothing are laid out apart, which is much faster, and then set in columns. */
export function layOut(ids: string[], links: Link[]): Layout {
  const whole = new dagre.graphlib.Graph();
  for (const id of ids) whole.setNode(id);
  for (const { from, to } of links) whole.setEdge(from, to);
  const linksTo = Map.groupBy(links, (link) => link.to);
  const parts = dagre.graphlib.alg.components(whole).map((part) =>
    layOutConnected(
      part,
      part.flatMap((id) => linksTo.get(id) ?? []),
    ),
  );
  const area = parts.reduce((sum, part) => sum + (part.width + GAP) * (part.height + GAP), 0);
  const columnHeight = Math.max(Math.sqrt(area), 800);

  const layout: Layout = { width: 0, height: 0, nodes: new Map(), edges: [] };
  let [left, top] = [0, 0];
  for (const part of parts) {
    if (top > 0 && top + part.height > columnHeight) [left, top] = [layout.width + 2 * GAP, 0];
    const moved = ({ x, y }: Point): Point => ({ x: x + left, y: y + top });
    for (const [id, point] of part.nodes) layout.nodes.set(id, moved(point));
    for (const edge of part.edges) layout.edges.push({ ...edge, points: edge.points.map(moved) });
    layout.width = Math.max(layout.width, left + part.width);
    layout.height = Math.max(layout.height, top + part.height);
    top += part.height + GAP;
  }
  return layout;
}
