// The pipeline as a graph, with a pane for the chosen table.
import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { TableActions } from "../actions/TableActions";
import { literal, qualified } from "../api/sql";
import { Canvas } from "../components/Canvas";
import { Icon } from "../components/Icon";
import { Facts, Heading, Loaded } from "../components/parts";
import { lagAgainstTarget, Status, Trouble } from "../components/Status";
import { bytes, count, duration, words } from "../format";
import { type Loading, useLoad } from "../loading";
import { isTrouble, rank } from "../model/health";
import { layOut, NODE, type Point } from "../model/layout";
import type { Diagnosed, Input, Pipeline } from "../model/pipeline";
import { useLags } from "../model/refreshes";
import { address, addressWith, type Route } from "../routes";
import { NoTables } from "./Overview";

/** Leaves `from` on the right and reaches `to` on the left, through the layout's points between. */
function curve(from: Point, between: Point[], to: Point): string {
  let last = { x: from.x + NODE.width, y: from.y + NODE.height / 2 };
  let path = `M${last.x},${last.y}`;
  for (const next of [
    ...(between.length > 1 ? between.slice(1, -1) : []),
    { x: to.x - 7, y: to.y + NODE.height / 2 },
  ]) {
    const middle = (last.x + next.x) / 2;
    path += `C${middle},${last.y} ${middle},${next.y} ${next.x},${next.y}`;
    last = next;
  }
  return `${path}m0,-3l5,3l-5,3z`;
}

function TablePane({ table }: { table: Diagnosed }): VNode {
  const lags = useLags(table.id);
  return (
    <>
      <h2>
        <a href={address("table", table.path)}>{table.name}</a>
      </h2>
      <Status health={table.health} />
      <Trouble table={table} />
      <Facts
        of={{
          Schema: table.place,
          Lag: duration(table.lag),
          "Target lag": table.targetLag,
          "Mean lag": duration(lags.mean),
          "Longest lag": duration(lags.longest),
          Mode: words(table.mode),
          Warehouse: table.warehouse,
          Owner: table.owner,
          Rows: count(table.rows),
          Comment: table.comment,
        }}
      />
      <TableActions table={table} />
    </>
  );
}

function SourcePane({ source: { id, path, kind } }: { source: Input }): VNode {
  const name = path.at(-1) ?? "";
  const sql = `SHOW OBJECTS IN SCHEMA ${qualified(path.slice(0, 2))} ->> SELECT * FROM $1 WHERE "name" = ${literal(name)}`;
  return (
    <>
      <h2>
        <a href={address("explorer", path)}>{name}</a>
      </h2>
      <Loaded from={useLoad(id, (session) => session.rows(sql))}>
        {([row]) => (
          <Facts
            of={{
              Kind: words(kind),
              Schema: path.slice(0, 2).join("."),
              Owner: row?.text("owner"),
              Rows: count(row?.number("rows")),
              Size: bytes(row?.number("bytes")),
              Comment: row?.text("comment"),
            }}
          />
        )}
      </Loaded>
    </>
  );
}

interface Props {
  pipeline: Pipeline;
  /** The part of it to draw. Their inputs are drawn too. */
  tables: Diagnosed[];
  chosen?: string;
  /** What to look at while nothing is chosen. */
  centre?: string;
}

export function Graph({ pipeline, tables, chosen = "", centre }: Props): VNode {
  const inputs = new Map(tables.flatMap((table) => table.inputs).map((input) => [input.id, input]));
  const links = tables.flatMap((table) =>
    [...new Set(table.inputs.map(({ id }) => id))].map((from) => ({ from, to: table.id })),
  );
  const ids = [...new Set([...inputs.keys(), ...tables.map(({ id }) => id)])].sort();
  const shape = JSON.stringify([ids, links.map(({ from, to }) => from + to).sort()]);
  const layout = useMemo(() => layOut(ids, links), [shape]);
  const corner = (id: string): Point => layout.nodes.get(id) ?? { x: 0, y: 0 };
  // The worst table is looked for once, so that the view does not jump while it is watched.
  const worst = useMemo(() => tables.toSorted((a, b) => rank(a.health) - rank(b.health))[0]?.id ?? "", [shape]);
  const focus = corner(layout.nodes.has(chosen) ? chosen : (centre ?? worst));

  const carriesTrouble = (from: string, to: string): boolean => {
    const [input, cause] = [pipeline.get(from), pipeline.get(to)?.cause];
    return !!cause && (input === cause || input?.cause === cause);
  };
  const node = (id: string): VNode => {
    const [table, source] = [pipeline.get(id), inputs.get(id)];
    const name = table?.name ?? source?.path.at(-1);
    return (
      <a
        key={id}
        class={`node ${table?.health ?? "source"} ${table && isTrouble(table.health) ? "troubled" : ""}`}
        href={addressWith({ node: id })}
        title={name}
        aria-current={id === chosen || id === centre ? "true" : undefined}
        style={{
          left: `${corner(id).x}px`,
          top: `${corner(id).y}px`,
          width: `${NODE.width}px`,
          height: `${NODE.height}px`,
        }}
      >
        <b>{name}</b>
        {table ? (
          <span class="row small">
            <Status health={table.health} />
            <span class="muted">{table.cause ? `by ${table.cause.name}` : lagAgainstTarget(table)}</span>
          </span>
        ) : (
          <span class="status muted small">
            <Icon shape="source" />
            {words(source?.kind ?? "")}
          </span>
        )}
      </a>
    );
  };
  const [table, source] = [pipeline.get(chosen), inputs.get(chosen)];
  return (
    <div class="graph">
      <Canvas
        width={layout.width}
        height={layout.height}
        focus={{ x: focus.x + NODE.width / 2, y: focus.y + NODE.height / 2 }}
      >
        <svg width={layout.width} height={layout.height} aria-hidden="true">
          {layout.edges.map(({ from, to, points }) => (
            <path
              key={from + to}
              class={carriesTrouble(from, to) ? "troubled" : from === chosen || to === chosen ? "chosen" : ""}
              d={curve(corner(from), points.slice(1, -1), corner(to))}
            />
          ))}
        </svg>
        {[...layout.nodes.keys()].map(node)}
      </Canvas>
      {(table || source) && (
        <aside class="card stack" aria-label="Chosen table">
          <a class="close" href={addressWith({ node: "" })} aria-label="Close">
            <Icon shape="close" />
          </a>
          {table ? <TablePane table={table} /> : source && <SourcePane source={source} />}
        </aside>
      )}
    </div>
  );
}

export function GraphPage({ pipeline, route }: { pipeline: Loading<Pipeline>; route: Route }): VNode {
  return (
    <>
      <Heading title="Graph" />
      <Loaded from={pipeline}>
        {(pipeline) =>
          pipeline.size > 0 ? (
            <Graph pipeline={pipeline} tables={[...pipeline.values()]} chosen={route.options.node} />
          ) : (
            <NoTables />
          )
        }
      </Loaded>
    </>
  );
}
