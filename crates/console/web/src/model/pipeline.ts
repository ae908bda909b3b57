// Every dynamic table that the role sees, as of one moment.
import type { Row } from "../api/result";
import type { Session } from "../api/session";
import { millis, type Path, parseName, qualified } from "../api/sql";
import { type Diagnosis, diagnose } from "./health";

export interface Input {
  /** Its quoted name, as for a table. */
  id: string;
  path: Path;
  kind: string;
  /** Behind a boundary it is read as it is, so its trouble holds nothing up. */
  refreshedWith: boolean;
}

export interface DynamicTable {
  /** Its name, quoted for SQL. */
  id: string;
  path: Path;
  name: string;
  place: string;
  owner: string;
  comment: string;
  warehouse: string;
  mode: string;
  modeReason: string;
  rows: number | null;
  bytes: number | null;
  created: number | null;
  dataTimestamp: number | null;
  /** As it was declared. */
  targetLag: string;
  /** In seconds, like `lag`. For DOWNSTREAM it is what the readers need. */
  target: number | null;
  lag: number | null;
  /** Null without MONITOR. */
  scheduling: { state: string; reason_code?: string; reason_message?: string } | null;
  lastState: string;
  lastMessage: string;
  inputs: Input[];
}

export type Diagnosed = DynamicTable & Diagnosis;
export type Pipeline = Map<string, Diagnosed>;

// Starting the history now spares the server from reading it for every table at each poll.
const QUERY = `SHOW DYNAMIC TABLES IN ACCOUNT ->>
SELECT "database_name", "schema_name", "name", "owner", "comment", "warehouse", "refresh_mode", "refresh_mode_reason",
  "rows", "bytes", "target_lag", ${millis('"created_on"')} AS created, ${millis('"data_timestamp"')} AS fresh_at,
  ${millis("CURRENT_TIMESTAMP()")} AS now, t.target_lag_sec, 
  t.scheduling_state, t.last_completed_refresh_state, t.last_completed_refresh_state_message, g.inputs
FROM $1 s
LEFT JOIN TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLES(
    RESULT_LIMIT => 10000, REFRESH_DATA_TIMESTAMP_START => CURRENT_TIMESTAMP())) t
  ON t.database_name = s."database_name" AND t.schema_name = s."schema_name" AND t.name = s."name"
LEFT JOIN TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLE_GRAPH_HISTORY()) g ON g.qualified_name = t.qualified_name`;

export function pathOf(row: Row): Path {
  return ["database_name", "schema_name", "name"].map((column) => row.text(column));
}

function tableOf(row: Row): DynamicTable {
  const path = pathOf(row);
  const dataTimestamp = row.number("fresh_at");
  const inputs = row.json<{ kind: string; name: string; insideRefreshBoundary?: boolean }[]>("inputs") ?? [];
  return {
    id: qualified(path),
    path,
    name: row.text("name"),
    place: path.slice(0, 2).join("."),
    owner: row.text("owner"),
    comment: row.text("comment"),
    warehouse: row.text("warehouse"),
    mode: row.text("refresh_mode"),
    modeReason: row.text("refresh_mode_reason"),
    rows: row.number("rows"),
    bytes: row.number("bytes"),
    created: row.number("created"),
    dataTimestamp,
    targetLag: row.text("target_lag"),
    target: row.number("target_lag_sec"),
    lag: dataTimestamp === null ? null : Math.max(0, (row.number("now") ?? 0) - dataTimestamp) / 1000,
    scheduling: row.json("scheduling_state"),
    lastState: row.text("last_completed_refresh_state"),
    lastMessage: row.text("last_completed_refresh_state_message"),
    inputs: inputs.map(({ kind, name, insideRefreshBoundary }) => {
      const path = parseName(name);
      return { id: qualified(path), path, kind, refreshedWith: !insideRefreshBoundary };
    }),
  };
}

export async function fetchPipeline(session: Session): Promise<Pipeline> {
  return diagnose((await session.rows(QUERY)).map(tableOf));
}

/** The tables that `id` reads or is read by, however indirectly, and itself. */
export function lineage(pipeline: Pipeline, id: string): Diagnosed[] {
  const tables = [...pipeline.values()];
  const reach = (next: (id: string) => string[]): Set<string> => {
    const found = new Set([id]);
    for (const one of found) for (const other of next(one)) found.add(other);
    return found;
  };
  const upstream = reach((one) => pipeline.get(one)?.inputs.map((input) => input.id) ?? []);
  const downstream = reach((one) => readersOf(pipeline, one).map((table) => table.id));
  return tables.filter((table) => upstream.has(table.id) || downstream.has(table.id));
}

export function readersOf(pipeline: Pipeline, id: string): Diagnosed[] {
  return [...pipeline.values()].filter((table) => table.inputs.some((input) => input.id === id));
}
