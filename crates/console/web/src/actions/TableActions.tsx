import type { VNode } from "preact";
import type { Session } from "../api/session";
import { useConsole } from "../context";
import { useLoad } from "../loading";
import type { DynamicTable } from "../model/pipeline";
import { actionsOn } from "./actions";

async function fetchPrivileges(session: Session, table: string): Promise<string[]> {
  const rows = await session.rows(`SHOW GRANTS ON DYNAMIC TABLE ${table} ->> SELECT "privilege" FROM $1
    WHERE IFF("granted_to" = 'USER', "grantee_name" = CURRENT_USER(), IS_ROLE_IN_SESSION("grantee_name"))`);
  return rows.map((row) => row.text("privilege"));
}

/** Buttons that the role could not use are disabled. That is a courtesy, for the server decides. */
export function TableActions({ table }: { table: DynamicTable }): VNode {
  const { propose } = useConsole();
  const { value: held, error } = useLoad(table.id, (session) => fetchPrivileges(session, table.id));
  const may = (privilege: string): boolean => held?.some((it) => it === privilege || it === "OWNERSHIP") ?? !!error;
  return (
    <div class="row actions">
      {actionsOn(table).map((action) => (
        <button
          key={action.label}
          type="button"
          disabled={!may(action.privilege)}
          title={may(action.privilege) ? undefined : `It takes ${action.privilege}`}
          onClick={() => propose(action)}
        >
          {action.label}
        </button>
      ))}
      {held && !may("OPERATE") && (
        <span class="muted small">This role may only look. Changes take OPERATE or OWNERSHIP.</span>
      )}
    </div>
  );
}
