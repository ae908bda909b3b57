import type { Row } from "../api/result";
import type { Session } from "../api/session";
import { millis, parseName, qualified } from "../api/sql";

export const HOUR = 3_600_000;
export const DAY = 24 * HOUR;

/** An amount for each name and step of time. */
export interface Usage {
  /** The start of each step, in milliseconds. */
  times: number[];
  step: number;
  /** The largest first. */
  series: { name: string; values: number[] }[];
}

export interface Recommendation {
  code: string;
  objectName: string;
  /** The id of the dynamic table that it is about, if any. */
  table: string | null;
  evidence: string;
  advice: string;
  saving: number | null;
  fix: string | null;
}

export function sum(values: Iterable<number | null>): number {
  return [...values].reduce<number>((total, value) => total + (value ?? 0), 0);
}

/** `source` has the columns `moment`, `name` and `amount`. Steps without usage are zero. */
async function fetchUsage(session: Session, source: string, days: number, step: number): Promise<Usage> {
  const [clock] = await session.rows(`SELECT ${millis("CURRENT_TIMESTAMP()")} AS now`);
  const steps = (days * DAY) / step;
  const first = (Math.floor((clock?.number("now") ?? 0) / step) - steps + 1) * step;
  const rows =
    await session.rows(`SELECT FLOOR((${millis("moment::TIMESTAMP_NTZ")} - ${first}) / ${step}::FLOAT) AS place, name,
    SUM(amount) AS amount FROM (${source}) GROUP BY 1, 2 HAVING place BETWEEN 0 AND ${steps - 1} AND SUM(amount) > 0`);
  const series = [...Map.groupBy(rows, (row) => row.text("name"))].map(([name, rows]) => {
    const values: number[] = Array(steps).fill(0);
    for (const row of rows) values[row.number("place") ?? 0] = row.number("amount") ?? 0;
    return { name, values };
  });
  const times = Array.from({ length: steps }, (_, place) => first + place * step);
  return { times, step, series: series.sort((a, b) => sum(b.values) - sum(a.values)) };
}

export function fetchWarehouseCredits(session: Session, days: number): Promise<Usage> {
  const source = `SELECT start_time AS moment, warehouse_name AS name, credits_used AS amount
    FROM SNOWFLAKE.ACCOUNT_USAGE.WAREHOUSE_METERING_HISTORY`;
  return fetchUsage(session, source, days, days > 2 ? DAY : HOUR);
}

export function fetchTableCredits(session: Session, days: number): Promise<Usage> {
  const source = `SELECT usage_date AS moment, NVL(qualified_name, 'Other work') AS name, credits_billed AS amount
    FROM FRESHET.COSTS.BY_DYNAMIC_TABLE`;
  return fetchUsage(session, source, days, DAY);
}

export function fetchStorage(session: Session, days: number): Promise<Usage> {
  const kinds = { Tables: "storage_bytes", Stages: "stage_bytes", "Fail-safe": "failsafe_bytes" };
  const selects = Object.entries(kinds).map(
    ([name, column]) =>
      `SELECT usage_date AS moment, '${name}' AS name, ${column} AS amount FROM SNOWFLAKE.ACCOUNT_USAGE.STORAGE_USAGE`,
  );
  return fetchUsage(session, selects.join(" UNION ALL "), days, DAY);
}

/** By the id of each table. All other work is under the empty one. */
export async function fetchTableCosts(session: Session, days: number): Promise<Map<string, Row>> {
  const rows = await session.rows(`SELECT qualified_name, SUM(refreshes) AS refreshes, SUM(compute_credits) AS compute,
      SUM(idle_credits) AS idle, SUM(cloud_services_credits) AS cloud, SUM(storage_cost) AS storage, SUM(cost) AS cost
    FROM FRESHET.COSTS.BY_DYNAMIC_TABLE WHERE usage_date > DATEADD(day, -${days}, CURRENT_DATE()) GROUP BY 1 ORDER BY cost DESC`);
  return new Map(rows.map((row) => [qualified(parseName(row.text("qualified_name"))), row]));
}

export function totalOf(rows: Iterable<Row>, column: string): number {
  return sum([...rows].map((row) => row.number(column)));
}

export function fetchForecast(session: Session): Promise<Row[]> {
  return session.rows("SELECT * FROM FRESHET.COSTS.FORECAST ORDER BY cost_per_month DESC");
}

export async function fetchRecommendations(session: Session): Promise<Recommendation[]> {
  const rows = await session.rows(
    "SELECT * FROM FRESHET.COSTS.RECOMMENDATIONS ORDER BY monthly_saving DESC NULLS LAST, object_name, code",
  );
  return rows.map((row) => ({
    code: row.text("code"),
    objectName: row.text("object_name"),
    table: /DYNAMIC/.test(row.text("object_type")) ? qualified(parseName(row.text("object_name"))) : null,
    evidence: row.text("evidence"),
    advice: row.text("advice"),
    saving: row.number("monthly_saving"),
    fix: row.cell("fix_sql"),
  }));
}
