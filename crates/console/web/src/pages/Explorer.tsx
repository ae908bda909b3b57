// Databases, their schemas and what is in them, a level at a time.
import { Fragment, type VNode } from "preact";
import { ChooseFile } from "../actions/LoadDialog";
import type { Row } from "../api/result";
import { type Path, qualified } from "../api/sql";
import { Columns, Listing, Preview } from "../components/Grid";
import type { Field } from "../components/List";
import { Heading, Tabs, type Views } from "../components/parts";
import { bytes, count, words } from "../format";
import { address, type Route } from "../routes";

function isDynamic(row: Row): boolean {
  return row.text("is_dynamic") === "Y";
}

function nameIn(path: Path): Field<Row> {
  const show = (row: Row): VNode => (
    <a class="name" href={address(isDynamic(row) ? "table" : "explorer", [...path, row.text("name")])}>
      {row.text("name")}
    </a>
  );
  return { label: "Name", show };
}

const OBJECT: Field<Row>[] = [
  { label: "Kind", show: (row) => (isDynamic(row) ? "Dynamic table" : words(row.text("kind"))) },
  { label: "Rows", class: "number", show: (row) => count(row.number("rows")) },
  { label: "Size", class: "number", show: (row) => bytes(row.number("bytes")) },
];

const DEFINITION: Field<Row> = { label: "Definition", show: (row) => <code>{row.text("definition")}</code> };

function viewsOf(path: Path): Views {
  const name = qualified(path);
  const listing = (of: string, sql: string, fields: (string | Field<Row>)[]): Views[string] => [
    words(of),
    () => <Listing sql={sql} of={of} fields={fields} />,
  ];
  const containers = [nameIn(path), "owner", "comment"];
  const automation = (scope: string): Views => ({
    tasks: listing("tasks", `SHOW TASKS IN ${scope}`, [
      "name",
      "schema_name",
      "state",
      "schedule",
      "warehouse",
      DEFINITION,
    ]),
    pipes: listing("pipes", `SHOW PIPES IN ${scope}`, ["name", "schema_name", "owner", DEFINITION]),
  });
  switch (path.length) {
    case 0:
      return {
        databases: listing("databases", "SHOW DATABASES", containers),
        ...automation("ACCOUNT"),
        shares: listing("shares", "SHOW SHARES", ["name", "kind", "owner_account", "database_name", "to", "comment"]),
      };
    case 1:
      return {
        schemas: listing("schemas", `SHOW SCHEMAS IN DATABASE ${name}`, containers),
        ...automation(`DATABASE ${name}`),
      };
    case 2:
      return {
        tables: listing("tables and views", `SHOW OBJECTS IN SCHEMA ${name}`, [
          nameIn(path),
          ...OBJECT,
          "owner",
          "comment",
        ]),
        ...automation(`SCHEMA ${name}`),
      };
    default:
      return {
        columns: ["Columns", () => <Columns of={name} />],
        preview: ["Data preview", () => <Preview of={name} />],
      };
  }
}

export function Explorer({ route: { path, options } }: { route: Route }): VNode {
  const trail = path.map((_, depth) => (
    <Fragment key={depth}>
      {depth > 0 && " / "}
      <a href={address("explorer", path.slice(0, depth))}>{path[depth - 1] ?? "Explorer"}</a>
    </Fragment>
  ));
  return (
    <>
      <Heading title={path.at(-1) ?? "Explorer"} above={path.length > 0 && trail}>
        <ChooseFile />
      </Heading>
      <Tabs views={viewsOf(path)} tab={options.tab} />
    </>
  );
}
