// Whether a table is fresh, and if not, which table is to blame.
import { duration } from "../format";
import type { Diagnosed, DynamicTable, Pipeline } from "./pipeline";

/** The worst comes first. */
export const HEALTHS = [
  "failing",
  "blocked",
  "late",
  "suspended",
  "waiting",
  "manual",
  "unmonitored",
  "fresh",
] as const;
export type Health = (typeof HEALTHS)[number];

export const HEALTH_LABELS: Record<Health, string> = {
  failing: "Failing",
  blocked: "Blocked",
  late: "Late",
  suspended: "Suspended",
  waiting: "Not built yet",
  manual: "On demand",
  unmonitored: "Not monitored",
  fresh: "Fresh",
};

export interface Diagnosis {
  health: Health;
  reason: string;
  /** The upstream table at which its trouble starts. */
  cause: Diagnosed | null;
}

export function rank(health: Health): number {
  return HEALTHS.indexOf(health);
}

export function isTrouble(health: Health): boolean {
  return rank(health) <= rank("suspended");
}

export function isSuspended(table: DynamicTable): boolean {
  return table.scheduling?.state === "SUSPENDED";
}

function examine(table: DynamicTable): [Health, string] {
  const { scheduling, lastState, lastMessage, lag, target } = table;
  if (!scheduling) return ["unmonitored", "Its state takes the MONITOR privilege."];
  const { reason_code: code = "", reason_message: message = "" } = scheduling;
  if (code === "SUSPENDED_DUE_TO_ERRORS") return ["failing", `Suspended after repeated errors. ${lastMessage}`];
  if (code.startsWith("UPSTREAM")) return ["blocked", message];
  if (isSuspended(table)) return ["suspended", message];
  if (lastState === "FAILED") return ["failing", lastMessage];
  if (lastState === "UPSTREAM_FAILED") return ["blocked", lastMessage];
  if (lag === null) return ["waiting", "It has not had its first refresh."];
  if (target === null) return ["manual", "No lag applies to it, so only a statement or a task refreshes it."];
  return lag > target ? ["late", `It is ${duration(lag - target)} over its target lag.`] : ["fresh", ""];
}

function holdsUp(input: Diagnosed, table: DynamicTable): boolean {
  const isBehind = (input.lag ?? Infinity) > (table.target ?? Infinity);
  return isTrouble(input.health) && (input.health !== "late" || isBehind);
}

export function diagnose(tables: DynamicTable[]): Pipeline {
  const pipeline: Pipeline = new Map();
  for (const table of tables) {
    const [health, reason] = examine(table);
    pipeline.set(table.id, { ...table, health, reason, cause: null });
  }
  const traced = new Set<Diagnosed>();
  const trace = (table: Diagnosed): Diagnosed => {
    if (!traced.has(table) && (table.health === "blocked" || table.health === "late")) {
      traced.add(table);
      const inputs = table.inputs.flatMap(({ id, refreshedWith }) => (refreshedWith && pipeline.get(id)) || []);
      const causes = inputs.filter((input) => holdsUp(input, table)).map(trace);
      table.cause = causes.sort((a, b) => rank(a.health) - rank(b.health))[0] ?? null;
    }
    return table.cause ?? table;
  };
  for (const table of pipeline.values()) trace(table);
  return pipeline;
}
