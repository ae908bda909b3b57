// All about one dynamic table.
import type { VNode } from "preact";
import { undrop } from "../actions/actions";
import { TableActions } from "../actions/TableActions";
import { literal, type Path, qualified } from "../api/sql";
import { Columns, Listing, Preview } from "../components/Grid";
import { Empty, Facts, Heading, Loaded, Section, Tabs, type Views } from "../components/parts";
import { Sql } from "../components/Sql";
import { Lag, Status, Trouble } from "../components/Status";
import { useConsole } from "../context";
import { bytes, count, duration, instant, money, percent, words } from "../format";
import { type Loading, SLOW, useLoad } from "../loading";
import { fetchTableCosts } from "../model/costs";
import { type Diagnosed, lineage, type Pipeline, readersOf } from "../model/pipeline";
import { useLags } from "../model/refreshes";
import { address, type Route } from "../routes";
import { Graph } from "./Graph";
import { History } from "./History";

function links(pipeline: Pipeline, objects: { id: string; path: Path }[]): VNode[] | false {
  const link = ({ id, path }: { id: string; path: Path }): VNode => (
    <div key={id}>
      <a href={address(pipeline.has(id) ? "table" : "explorer", path)}>{path.at(-1)}</a>
    </div>
  );
  return objects.length > 0 && objects.map(link);
}

function Details({ pipeline, table }: { pipeline: Pipeline; table: Diagnosed }): VNode {
  const { id } = table;
  const lags = useLags(id);
  const cost = useLoad("costs", (session) => fetchTableCosts(session, 30), SLOW).value?.get(id);
  const tags = useLoad(id, (session) =>
    session.rows(`SELECT tag_name, tag_value FROM TABLE(INFORMATION_SCHEMA.TAG_REFERENCES(${literal(id)}, 'TABLE'))`),
  ).value;
  return (
    <div class="halves">
      <Section title="Freshness">
        <Facts
          of={{
            Scheduling: words(table.scheduling?.state ?? ""),
            Lag: <Lag table={table} />,
            "Target lag": table.targetLag,
            "Mean lag": duration(lags.mean),
            "Longest lag": duration(lags.longest),
            "Time within target": percent(lags.withinTarget),
            "Data as of (UTC)": instant(table.dataTimestamp),
            "Last refresh": words(table.lastState),
            "Last error": table.lastMessage,
            "Cost, last 30 days": money(cost?.number("cost")),
          }}
        />
      </Section>
      <Section title="Table">
        <Facts
          of={{
            Mode: [words(table.mode), table.modeReason].filter(Boolean).join(". "),
            Warehouse: table.warehouse,
            Owner: table.owner,
            Rows: count(table.rows),
            Size: bytes(table.bytes),
            "Created (UTC)": instant(table.created),
            Reads: links(pipeline, table.inputs),
            "Read by": links(pipeline, readersOf(pipeline, id)),
            Tags: tags?.map((tag) => `${tag.text("tag_name")} = ${tag.text("tag_value")}`).join(", "),
            Comment: table.comment,
          }}
        />
      </Section>
    </div>
  );
}

function Definition({ id }: { id: string }): VNode {
  const ddl = useLoad(id, (session) => session.rows(`SELECT GET_DDL('dynamic_table', ${literal(id)}, TRUE) AS ddl`));
  return <Loaded from={ddl}>{([row]) => <Sql text={row?.text("ddl") ?? ""} />}</Loaded>;
}

function Missing({ path }: { path: Path }): VNode {
  const { propose } = useConsole();
  return (
    <Empty title="This role sees no such dynamic table">
      <p>It may have been dropped or renamed.</p>
      <div class="row">
        <button type="button" onClick={() => propose(undrop(path))}>
          Undrop
        </button>
        <a href={address("overview")}>Go to the overview</a>
      </div>
    </Empty>
  );
}

function Body({ pipeline, table, route }: { pipeline: Pipeline; table: Diagnosed; route: Route }): VNode {
  const { id } = table;
  const program = ["step", "operator", "inputs", "rule", "recomputed", "state", "indexes"];
  const grants = ["privilege", "granted_to", "grantee_name", "grant_option", "granted_by"];
  const views: Views = {
    details: ["Details", () => <Details pipeline={pipeline} table={table} />],
    history: ["Refresh history", () => <History table={table} route={route} />],
    graph: [
      "Graph",
      () => <Graph pipeline={pipeline} tables={lineage(pipeline, id)} chosen={route.options.node} centre={id} />,
    ],
    definition: ["Definition", () => <Definition id={id} />],
    columns: ["Columns", () => <Columns of={id} />],
    preview: ["Data preview", () => <Preview of={id} />],
    program: [
      "Program",
      () => <Listing sql={`EXPLAIN ALTER DYNAMIC TABLE ${id} REFRESH`} of="steps" fields={program} />,
    ],
    grants: ["Grants", () => <Listing sql={`SHOW GRANTS ON DYNAMIC TABLE ${id}`} of="grants" fields={grants} />],
  };
  return (
    <>
      <Trouble table={table} />
      <TableActions table={table} />
      <Tabs views={views} tab={route.options.tab} />
    </>
  );
}

export function TablePage({ pipeline, route }: { pipeline: Loading<Pipeline>; route: Route }): VNode {
  const { path } = route;
  const table = pipeline.value?.get(qualified(path));
  const schema = path.slice(0, 2);
  return (
    <>
      <Heading title={path.at(-1) ?? "Table"} above={<a href={address("explorer", schema)}>{schema.join(".")}</a>}>
        {table && <Status health={table.health} />}
      </Heading>
      <Loaded from={pipeline}>
        {(pipeline) =>
          table ? <Body key={table.id} pipeline={pipeline} table={table} route={route} /> : <Missing path={path} />
        }
      </Loaded>
    </>
  );
}
