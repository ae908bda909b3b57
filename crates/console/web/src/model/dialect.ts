// Enough of Snowflake's SQL to colour it and to tell its statements apart.
import { SQLDialect, StandardSQL } from "@codemirror/lang-sql";

const KEYWORDS = `all alter and any as asc at before begin between by call cascade case cast changes clone commit copy cost create
  cross current database delete desc describe distinct downstream drop dynamic else end except exists explain false file first
  flatten format from frozen full function grant grants group having if ilike in incremental initialize inner insert intersect
  interval into is join last lateral left like limit matched merge minus not null nulls offset on or order outer over overwrite
  ownership partition pipe pivot policy qualify recursive refresh refresh_mode rename replace resume revoke right role rollback
  rows schedule schema secure select set share show stage stream suspend swap table tables target_lag task temporary then to
  transient true truncate undrop union unpivot unset update use user using values view warehouse when where with`;
const TYPES = `array bigint binary boolean date decimal double float int integer number object string text time timestamp
  timestamp_ltz timestamp_ntz timestamp_tz varchar variant`;

const list = (words: string): string => words.replace(/\s+/g, " ");

export const { language } = SQLDialect.define({
  ...StandardSQL.spec,
  keywords: list(KEYWORDS),
  types: list(TYPES),
  backslashEscapes: true,
  slashComments: true,
  doubleDollarQuotedStrings: true,
});

export interface Statement {
  /** Where it starts in the editor. */
  from: number;
  sql: string;
}

/** Comments between statements belong to none. */
export function statementsOf(text: string, offset = 0): Statement[] {
  const nodes = language.parser.parse(text).topNode.getChildren("Statement");
  const statements = nodes.map(({ from, to }) => ({ from: offset + from, sql: text.slice(from, to) }));
  return statements.filter(({ sql }) => sql !== ";");
}

/** Where in the editor an error of `statement` is: at its start, unless the message says otherwise. */
export function positionOf(message: string, { from, sql }: Statement): number {
  const [, line = "1", column = "0"] = message.match(/line (\d+) at position (\d+)/) ?? [];
  const lines = sql.split("\n");
  const before = lines.slice(0, Number(line) - 1).reduce((length, text) => length + text.length + 1, 0);
  // The server counts characters, and the editor UTF-16 units.
  return (
    from + Math.min(sql.length, before + [...(lines[Number(line) - 1] ?? "")].slice(0, Number(column)).join("").length)
  );
}
