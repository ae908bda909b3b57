// EXPLAIN CHANGES and EXPLAIN COST of a statement.
import type { VNode } from "preact";
import type { Row } from "../api/result";
import { parseName } from "../api/sql";
import { type Field, List } from "../components/List";
import { Loaded } from "../components/parts";
import { Status } from "../components/Status";
import { count, duration, money, words } from "../format";
import { useLoad } from "../loading";

interface Change {
  property: string;
  old_value: unknown;
  new_value: unknown;
}

interface NextRefresh {
  effective_refresh_action?: string;
  effective_refresh_action_reason?: string;
  is_expect_failure?: boolean;
  expect_failure_reason?: string;
}

function nameOf(row: Row): string | undefined {
  return parseName(row.text("name")).at(-1);
}

function changeOf(row: Row): VNode[] | string {
  const changes = row.json<Change[]>("changes") ?? [];
  if (changes.length === 0) return words(row.text("operation"));
  return changes.map(({ property, old_value, new_value }) => (
    <div key={property}>{`${words(property)}: ${old_value ?? "none"} → ${new_value ?? "none"}`}</div>
  ));
}

function nextRefreshOf(row: Row): VNode {
  const next = row.json<{ properties: NextRefresh }[]>("effects")?.[0]?.properties ?? {};
  return (
    <>
      {next.is_expect_failure ? <Status health="failing" label="Fails" /> : words(next.effective_refresh_action ?? "")}
      <div class="muted small">{next.expect_failure_reason ?? next.effective_refresh_action_reason}</div>
    </>
  );
}

const CHANGES: Field<Row>[] = [
  { label: "Object", show: (row) => nameOf(row) },
  { label: "Change", show: changeOf },
  { label: "Next refresh", show: nextRefreshOf },
];

function beforeAndAfter(label: string, column: string, format: (value: number | null) => string): Field<Row> {
  const show = (row: Row): VNode | string => {
    const [before, after] = ["before", "after"].map((when) => format(row.number(`${column}_${when}`)));
    if (before === after) return <span class="muted">{after}</span>;
    return (
      <>
        {before} → <b>{after}</b>
      </>
    );
  };
  return { label, class: "number", show };
}

const TOTALS_FIRST = `SELECT * FROM $1 ORDER BY DECODE("level", 'ACCOUNT', 1, 'PIPELINE', 2, 'WAREHOUSE', 3, 4), "name"`;

const COST: Field<Row>[] = [
  { label: "For", show: (row) => nameOf(row) ?? words(row.text("level")) },
  beforeAndAfter("Cost a month", "cost_per_month", money),
  beforeAndAfter("Refreshes a day", "refreshes_per_day", count),
  beforeAndAfter("Longest lag", "maximum_lag_sec", duration),
];

function Explained({ title, sql, fields }: { title: string; sql: string; fields: Field<Row>[] }): VNode {
  return (
    <section class="stack tight" aria-label={title}>
      <h3>{title}</h3>
      <Loaded from={useLoad(sql, (session) => session.rows(sql))}>
        {(rows) => <List label={title} items={rows} fields={fields} />}
      </Loaded>
    </section>
  );
}

export function ExplainedChanges({ sql }: { sql: string }): VNode {
  return <Explained title="What changes" sql={`EXPLAIN CHANGES CASCADE ${sql}`} fields={CHANGES} />;
}

export function ExplainedCost({ sql }: { sql: string }): VNode {
  return <Explained title="Estimated cost" sql={`EXPLAIN COST ${sql} ->> ${TOTALS_FIRST}`} fields={COST} />;
}
