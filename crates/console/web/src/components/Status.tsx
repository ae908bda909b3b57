// A table's state, lag and trouble, the same on every page.
import type { VNode } from "preact";
import { duration } from "../format";
import { HEALTH_LABELS, type Health } from "../model/health";
import type { Diagnosed } from "../model/pipeline";
import { address } from "../routes";
import { Icon } from "./Icon";

export function Status({ health, label }: { health: Health; label?: string }): VNode {
  return (
    <span class={`status ${health}`}>
      <Icon shape={health} />
      {label ?? HEALTH_LABELS[health]}
    </span>
  );
}

export function lagAgainstTarget({ lag, target }: Diagnosed): string {
  return target === null ? duration(lag) : `${duration(lag)} of ${duration(target)}`;
}

export function Lag({ table }: { table: Diagnosed }): VNode {
  const { lag, target } = table;
  return (
    <span class="lag">
      {lagAgainstTarget(table)}
      {lag !== null && target !== null && (
        <span class={`bar ${lag > target ? "late" : "fresh"}`}>
          <span style={{ width: `${Math.min(100, (100 * lag) / target)}%` }} />
        </span>
      )}
    </span>
  );
}

export function Reason({ table: { cause, reason } }: { table: Diagnosed }): VNode {
  if (!cause) return <>{reason}</>;
  return (
    <>
      Held up by <a href={address("table", cause.path)}>{cause.name}</a>, which is{" "}
      {HEALTH_LABELS[cause.health].toLowerCase()}. {cause.reason}
    </>
  );
}

export function Trouble({ table }: { table: Diagnosed }): VNode | null {
  if (table.health === "fresh") return null;
  return (
    <p class={`notice ${table.health}`}>
      <Reason table={table} />
    </p>
  );
}
