// The rows of a statement, as the server gave them.
import type { ComponentChildren, VNode } from "preact";
import type { Cell, Result, Row } from "../api/result";
import { words } from "../format";
import { useLoad } from "../loading";
import { type Field, List } from "./List";
import { Empty, Loaded } from "./parts";

const LONGEST_CELL = 2000;

function shown(cell: Cell): ComponentChildren {
  if (cell === null) return <span class="null">NULL</span>;
  return <div class="value">{cell.length > LONGEST_CELL ? `${cell.slice(0, LONGEST_CELL)}…` : cell}</div>;
}

export function Grid({ result, label }: { result: Result; label: string }): VNode {
  const fields = result.columns.map(({ name, type }, place) => ({
    label: name,
    class: type === "fixed" || type === "real" ? "number" : undefined,
    show: (row: Cell[]) => shown(row[place] ?? null),
  }));
  return (
    <div class="grid">
      <List label={label} items={result.rows} fields={fields} />
    </div>
  );
}

export function Preview({ of }: { of: string }): VNode {
  const sql = `SELECT * FROM ${of} LIMIT 100`;
  return (
    <Loaded from={useLoad(sql, (session) => session.run(sql))}>
      {(result) =>
        result.total > 0 ? <Grid result={result} label="Data preview" /> : <Empty title="It has no rows" />
      }
    </Loaded>
  );
}

interface ListingProps {
  sql: string;
  /** What it lists, in the plural. */
  of: string;
  /** A plain name stands for that column as text. */
  fields: (string | Field<Row>)[];
  keep?(row: Row): boolean;
}

/** Chosen columns of a SHOW, a DESCRIBE or a query. */
export function Listing({ sql, of, fields, keep = () => true }: ListingProps): VNode {
  const all = fields.map((field) =>
    typeof field === "string" ? { label: words(field), show: (row: Row) => row.text(field) } : field,
  );
  return (
    <Loaded from={useLoad(sql, async (session) => (await session.rows(sql)).filter(keep))}>
      {(rows) =>
        rows.length > 0 ? (
          <List label={words(of)} items={rows} fields={all} />
        ) : (
          <Empty title={`No ${of} for this role`} />
        )
      }
    </Loaded>
  );
}

export function Columns({ of }: { of: string }): VNode {
  const nullable = { label: "Nullable", show: (row: Row) => (row.text("null?") === "N" ? "No" : "Yes") };
  return <Listing sql={`DESCRIBE TABLE ${of}`} of="columns" fields={["name", "type", nullable, "comment"]} />;
}
