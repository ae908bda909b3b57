// An action's SQL and its foreseen effects, before it runs.
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Dialog } from "../components/Dialog";
import { Choice } from "../components/parts";
import { Sql } from "../components/Sql";
import { useConsole } from "../context";
import { useLoad } from "../loading";
import type { Action } from "./actions";
import { ExplainedChanges, ExplainedCost } from "./Explanations";

const TYPING_PAUSE = 350;

interface FieldProps {
  field: NonNullable<Action["field"]>;
  value: string;
  set(value: string): void;
}

function Names({ field: { label, initial, choices = "" }, value, set }: FieldProps): VNode {
  const rows = useLoad(choices, (session) => session.rows(choices)).value ?? [];
  const names = new Set([initial, ...rows.map((row) => row.text("name"))]);
  return (
    <div class="field">
      {label}
      <Choice label={label} value={value} of={[...names].map((name) => [name, name])} choose={set} />
    </div>
  );
}

function Text({ field: { label, hint }, value, set }: FieldProps): VNode {
  return (
    <label>
      {label}
      <input value={value} onInput={(event) => set(event.currentTarget.value)} />
      <span class="muted small">{hint}</span>
    </label>
  );
}

export function ActionDialog({ action, close }: { action: Action; close(): void }): VNode {
  const { title, verb, note, danger, field, explanations, news } = action;
  const { visit, changed } = useConsole();
  const [value, setValue] = useState(field?.initial ?? "");
  const sql = action.sql(value);
  const ready = value !== field?.initial;
  const [explained, setExplained] = useState(field ? "" : sql);
  useEffect(() => {
    const timer = setTimeout(() => setExplained(sql), TYPING_PAUSE);
    return () => clearTimeout(timer);
  }, [sql]);
  const act = async (): Promise<void> => {
    await visit.pages.run(sql);
    close();
    changed(news);
  };
  const Input = field?.choices ? Names : Text;
  const explains = ready && explained === sql ? explanations : [];
  return (
    <Dialog title={title} close={close} confirm={{ verb, danger, ready, act }}>
      {note && <p class="muted">{note}</p>}
      {field && <Input field={field} value={value} set={setValue} />}
      <Sql text={sql} />
      {explains.includes("changes") && <ExplainedChanges sql={sql} />}
      {explains.includes("cost") && <ExplainedCost sql={sql} />}
    </Dialog>
  );
}
