import type { Session } from "../api/session";
import { literal, millis } from "../api/sql";
import { SLOW, useLoad } from "../loading";

export interface Refresh {
  dataTimestamp: number;
  start: number | null;
  end: number | null;
  state: string;
  error: string;
  action: string;
  trigger: string;
  reason: string;
  queryId: string;
  warehouse: string;
  inserted?: number;
  deleted?: number;
  read?: number;
  target: number | null;
  /** How stale the table had become when the refresh ended, in seconds. */
  peakLag: number | null;
}

export const MOST_REFRESHES = 1000;

/** The latest first. */
export async function fetchRefreshes(session: Session, table: string, errorsOnly: boolean): Promise<Refresh[]> {
  const rows =
    await session.rows(`SELECT state, state_message, refresh_action, refresh_trigger, reinit_reason, query_id, warehouse,
      statistics, target_lag_sec, ${millis("data_timestamp")} AS fresh_at, ${millis("refresh_start_time")} AS started,
      ${millis("refresh_end_time")} AS ended, target_lag_sec + DATEDIFF(ms, completion_target, refresh_end_time) / 1000 AS peak_lag
    FROM TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLE_REFRESH_HISTORY(NAME => ${literal(table)}, ERROR_ONLY => ${errorsOnly},
      DATA_TIMESTAMP_START => DATEADD(day, -7, CURRENT_TIMESTAMP()), RESULT_LIMIT => ${MOST_REFRESHES}))
    ORDER BY data_timestamp DESC, refresh_start_time DESC`);
  return rows.map((row) => {
    const statistics = row.json<Record<string, number>>("statistics");
    return {
      dataTimestamp: row.number("fresh_at") ?? 0,
      start: row.number("started"),
      end: row.number("ended"),
      state: row.text("state"),
      error: row.text("state_message"),
      action: row.text("refresh_action"),
      trigger: row.text("refresh_trigger"),
      reason: row.text("reinit_reason"),
      queryId: row.text("query_id"),
      warehouse: row.text("warehouse"),
      inserted: statistics?.numInsertedRows,
      deleted: statistics?.numDeletedRows,
      read: statistics?.numReadRows,
      target: row.number("target_lag_sec"),
      peakLag: row.number("peak_lag"),
    };
  });
}

/** How a table has kept to its target. Lags are in seconds. */
export interface Lags {
  mean?: number | null;
  longest?: number | null;
  withinTarget?: number | null;
}

export function useLags(table: string): Lags {
  const sql = `SELECT * FROM TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLES(NAME => ${literal(table)}))`;
  const [row] = useLoad(sql, (session) => session.rows(sql), SLOW).value ?? [];
  return {
    mean: row?.number("mean_lag_sec"),
    longest: row?.number("maximum_lag_sec"),
    withinTarget: row?.number("time_within_target_lag_ratio"),
  };
}
