// Every dynamic table, with trouble first.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { undrop } from "../actions/actions";
import { TableActions } from "../actions/TableActions";
import type { Row } from "../api/result";
import { Listing } from "../components/Grid";
import { Icon } from "../components/Icon";
import { type Field, List } from "../components/List";
import { Choice, Empty, Figure, Heading, Loaded, Tabs } from "../components/parts";
import { Sql } from "../components/Sql";
import { Lag, Reason, Status } from "../components/Status";
import { useConsole } from "../context";
import { count, instant, money, plural, words } from "../format";
import { type Loading, SLOW, useLoad } from "../loading";
import { fetchForecast, fetchRecommendations, fetchTableCosts, type Recommendation, totalOf } from "../model/costs";
import { HEALTH_LABELS, HEALTHS, isTrouble, rank } from "../model/health";
import { type Diagnosed, type Pipeline, pathOf } from "../model/pipeline";
import { address, addressWith, type Route, setOptions } from "../routes";

const DAYS = 30;
const EXAMPLE = `CREATE DYNAMIC TABLE revenue TARGET_LAG = '1 minute' WAREHOUSE = compute_wh AS
  SELECT customer_id, SUM(amount) AS total FROM orders GROUP BY customer_id`;

type Costs = Map<string, Row>;

export function NoTables(): VNode {
  return (
    <Empty title="No dynamic tables for this role">
      <p>
        Create one in the <a href={address("worksheet")}>worksheet</a>, or choose a role that has some.
      </p>
      <Sql text={EXAMPLE} />
    </Empty>
  );
}

function Summary({ tables, costs, advice }: { tables: Diagnosed[]; costs?: Costs; advice?: Recommendation[] }): VNode {
  const forecast = useLoad("forecast", fetchForecast, 5 * SLOW).value;
  const byHealth = Map.groupBy(tables, (table) => table.health);
  const troubled = tables.filter((table) => isTrouble(table.health)).length;
  const calm = byHealth.size === 1 && byHealth.has("fresh") ? "All fresh" : "No trouble seen";
  return (
    <div class="figures">
      <Figure
        label={plural(tables.length, "dynamic table")}
        value={troubled ? `${count(troubled)} need${troubled === 1 ? "s" : ""} attention` : calm}
      >
        {HEALTHS.filter((health) => byHealth.has(health)).map((health) => (
          <a key={health} href={addressWith({ state: health, tab: "" })}>
            <Status health={health} label={`${byHealth.get(health)?.length} ${HEALTH_LABELS[health].toLowerCase()}`} />
          </a>
        ))}
      </Figure>
      <Figure label={`Cost, last ${DAYS} days`} value={money(costs && totalOf(costs.values(), "cost"))}>
        By Snowflake's billing rules
      </Figure>
      <Figure label="Forecast for a month" value={money(forecast && totalOf(forecast, "cost_per_month"))}>
        <a href={address("costs")}>{advice?.length ? plural(advice.length, "recommendation") : "See the costs"}</a>
      </Figure>
    </div>
  );
}

function fieldsOf(costs: Costs | undefined): Field<Diagnosed>[] {
  const cost = (table: Diagnosed): number | null | undefined => costs?.get(table.id)?.number("cost");
  return [
    {
      label: "Table",
      order: (table) => table.name,
      show: (table) => (
        <>
          <a class="name" href={address("table", table.path)}>
            {table.name}
          </a>
          <div class="muted small">{[table.place, table.comment].filter(Boolean).join(" · ")}</div>
        </>
      ),
    },
    { label: "State", order: (table) => rank(table.health), show: (table) => <Status health={table.health} /> },
    {
      label: "Lag",
      order: ({ lag, target }) => (lag && target ? lag / target : 0),
      show: (table) => <Lag table={table} />,
    },
    { label: "Mode", class: "optional", order: (table) => table.mode, show: (table) => words(table.mode) },
    {
      label: "Last refresh (UTC)",
      class: "time",
      order: (table) => table.dataTimestamp ?? 0,
      show: (table) => instant(table.dataTimestamp),
    },
    { label: "Rows", class: "number optional", order: (table) => table.rows ?? 0, show: (table) => count(table.rows) },
    { label: "Cost", class: "number", order: (table) => cost(table) ?? 0, show: (table) => money(cost(table)) },
  ];
}

function Tables(props: { tables: Diagnosed[]; costs?: Costs; advice?: Recommendation[]; route: Route }): VNode {
  const { tables, costs, advice = [], route } = props;
  const { search = "", state = "", insight = "", sort = "State" } = route.options;
  const [opened, setOpened] = useState("");
  const wanted = search.trim().toLowerCase();
  const advised = new Set(advice.filter(({ code }) => code === insight).map(({ table }) => table));
  const found = tables.filter(
    (table) =>
      [`${table.place}.${table.name}`, table.comment, table.warehouse, table.owner]
        .join("\n")
        .toLowerCase()
        .includes(wanted) &&
      (state === "" || state === table.health || (state === "trouble" && isTrouble(table.health))) &&
      (insight === "" || advised.has(table.id)),
  );
  const insights = new Set([insight, ...advice.flatMap(({ code, table }) => (table ? [code] : []))].filter(Boolean));
  const opener: Field<Diagnosed> = {
    label: "Actions",
    class: "opener",
    show: ({ id, name }) => (
      <button
        type="button"
        aria-label={`Actions on ${name}`}
        aria-expanded={opened === id}
        onClick={() => setOpened(opened === id ? "" : id)}
      >
        <Icon shape="more" />
      </button>
    ),
  };
  const below = (table: Diagnosed): VNode | false =>
    (isTrouble(table.health) || opened === table.id) && (
      <div class="stack tight">
        {isTrouble(table.health) && (
          <p class="muted small">
            <Reason table={table} />
          </p>
        )}
        {opened === table.id && <TableActions table={table} />}
      </div>
    );
  return (
    <>
      <div class="row">
        <input
          type="search"
          class="grow"
          aria-label="Search"
          placeholder="Search by name, comment, warehouse or owner"
          value={search}
          onInput={(event) => setOptions({ search: event.currentTarget.value })}
        />
        <Choice
          label="State"
          value={state}
          of={[["", "Any state"], ["trouble", "Needs attention"], ...Object.entries(HEALTH_LABELS)]}
          choose={(state) => setOptions({ state })}
        />
        <Choice
          label="Insight"
          value={insight}
          of={[["", "Any insight"], ...[...insights].map((code): [string, string] => [code, words(code)])]}
          choose={(insight) => setOptions({ insight })}
        />
      </div>
      {found.length > 0 ? (
        <List
          label="Dynamic tables"
          items={found}
          fields={[...fieldsOf(costs), opener]}
          sort={sort}
          id={(table) => table.id}
          below={below}
        />
      ) : (
        <Empty title="No table matches">
          <a href={address("overview")}>Show them all</a>
        </Empty>
      )}
    </>
  );
}

function Dropped(): VNode {
  const { propose } = useConsole();
  const button = (row: Row): VNode => (
    <button type="button" onClick={() => propose(undrop(pathOf(row)))}>
      Undrop
    </button>
  );
  // UNDROP brings back the last table of a name.
  const sql = `SHOW DYNAMIC TABLES HISTORY IN ACCOUNT ->> SELECT * FROM $1 WHERE "dropped_on" IS NOT NULL
    QUALIFY ROW_NUMBER() OVER (PARTITION BY "database_name", "schema_name", "name" ORDER BY "dropped_on" DESC) = 1
    ORDER BY "dropped_on" DESC`;
  return (
    <Listing
      sql={sql}
      of="dropped tables"
      fields={["name", "database_name", "schema_name", "dropped_on", { label: "", show: button }]}
    />
  );
}

function Body({ pipeline, route }: { pipeline: Pipeline; route: Route }): VNode {
  const tables = [...pipeline.values()].sort((a, b) => a.id.localeCompare(b.id, "en", { numeric: true }));
  const costs = useLoad("costs", (session) => fetchTableCosts(session, DAYS), SLOW).value;
  const advice = useLoad("advice", fetchRecommendations, 5 * SLOW).value;
  const current = (): VNode =>
    tables.length > 0 ? <Tables tables={tables} costs={costs} advice={advice} route={route} /> : <NoTables />;
  return (
    <>
      {tables.length > 0 && <Summary tables={tables} costs={costs} advice={advice} />}
      <Tabs tab={route.options.tab} views={{ tables: ["Tables", current], dropped: ["Dropped", () => <Dropped />] }} />
    </>
  );
}

export function Overview({ pipeline, route }: { pipeline: Loading<Pipeline>; route: Route }): VNode {
  return (
    <>
      <Heading title="Overview" />
      <Loaded from={pipeline}>{(pipeline) => <Body pipeline={pipeline} route={route} />}</Loaded>
    </>
  );
}
