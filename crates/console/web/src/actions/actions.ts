// What a user can do, each as the SQL that does it.
import { identifier, literal, type Path, qualified } from "../api/sql";
import { words } from "../format";
import type { Recommendation } from "../model/costs";
import { isSuspended } from "../model/health";
import type { DynamicTable } from "../model/pipeline";

export type Explanation = "changes" | "cost";

export interface Action {
  title: string;
  verb: string;
  note?: string;
  danger?: boolean;
  /** What the user fills in. `choices` is a SHOW whose names are offered. */
  field?: { label: string; initial: string; choices?: string; hint?: string };
  sql(value: string): string;
  explanations: Explanation[];
  /** What to say when it has run. */
  news: string;
}

export interface TableAction extends Action {
  label: string;
  privilege: "OPERATE" | "OWNERSHIP";
}

export function actionsOn(table: DynamicTable): TableAction[] {
  const { id, name } = table;
  const alter = `ALTER DYNAMIC TABLE ${id}`;
  const [turn, turned] = isSuspended(table) ? ["Resume", "resumed"] : ["Suspend", "suspended"];
  return [
    {
      label: "Refresh",
      privilege: "OPERATE",
      title: `Refresh ${name}`,
      verb: "Refresh",
      note: "The dynamic tables that it reads are refreshed first.",
      sql: () => `${alter} REFRESH`,
      explanations: ["changes"],
      news: `${name} is refreshed.`,
    },
    {
      label: turn,
      privilege: "OPERATE",
      title: `${turn} ${name}`,
      verb: turn,
      note: "The tables downstream follow it.",
      sql: () => `${alter} ${turn.toUpperCase()}`,
      explanations: ["changes", "cost"],
      news: `${name} is ${turned}.`,
    },
    {
      label: "Change lag",
      privilege: "OPERATE",
      title: `Change the target lag of ${name}`,
      verb: "Change lag",
      field: {
        label: "Target lag",
        initial: table.targetLag,
        hint: "Such as 30 seconds, 5 minutes, 1 hour or DOWNSTREAM",
      },
      sql: (lag) =>
        `${alter} SET TARGET_LAG = ${/^downstream$/i.test(lag.trim()) ? "DOWNSTREAM" : literal(lag.trim())}`,
      explanations: ["changes", "cost"],
      news: `${name} has its new target lag.`,
    },
    {
      label: "Change warehouse",
      privilege: "OPERATE",
      title: `Change the warehouse of ${name}`,
      verb: "Change warehouse",
      field: { label: "Warehouse", initial: table.warehouse, choices: "SHOW WAREHOUSES" },
      sql: (warehouse) => `${alter} SET WAREHOUSE = ${identifier(warehouse)}`,
      explanations: ["changes", "cost"],
      news: `${name} has its new warehouse.`,
    },
    {
      label: "Transfer ownership",
      privilege: "OWNERSHIP",
      title: `Transfer ${name}`,
      verb: "Transfer",
      note: "Refreshes then run as the new owner, which needs SELECT on the inputs and USAGE on the warehouse.",
      field: { label: "New owner", initial: table.owner, choices: "SHOW ROLES" },
      sql: (role) => `GRANT OWNERSHIP ON DYNAMIC TABLE ${id} TO ROLE ${identifier(role)} COPY CURRENT GRANTS`,
      explanations: [],
      news: `${name} has its new owner.`,
    },
    {
      label: "Drop",
      privilege: "OWNERSHIP",
      title: `Drop ${name}`,
      verb: "Drop",
      danger: true,
      note: "While Time Travel keeps it, you can bring it back from the overview's list of dropped tables.",
      sql: () => `DROP DYNAMIC TABLE ${id}`,
      explanations: ["changes", "cost"],
      news: `${name} is dropped.`,
    },
  ];
}

export function undrop(path: Path): Action {
  return {
    title: `Undrop ${path.at(-1)}`,
    verb: "Undrop",
    sql: () => `UNDROP DYNAMIC TABLE ${qualified(path)}`,
    explanations: ["changes", "cost"],
    news: `${path.at(-1)} is back.`,
  };
}

export function apply({ code, objectName, advice }: Recommendation, fix: string): Action {
  return {
    title: `${words(code)}: ${objectName}`,
    verb: "Apply",
    note: advice,
    sql: () => fix,
    // EXPLAIN CHANGES covers the first statement of a chain alone, and the rest would run.
    explanations: fix.includes("->>") ? ["cost"] : ["changes", "cost"],
    news: "The recommendation is applied.",
  };
}
