import { type Cell, parts, type Result } from "../api/result";

const NUMBER = /^[+-]?\d+(\.\d+)?(e[+-]?\d+)?$/i;
const FORMULA = /^\s*[=+\-@＝＋－＠]|^[\t\r\n]/;

/** What a spreadsheet would run as a formula gets a leading apostrophe. Only NULL is an empty field. */
function field(cell: Cell): string {
  if (cell === null || NUMBER.test(cell)) return cell ?? "";
  // Always quoted, for a spreadsheet may also split at a semicolon or a tab.
  return `"${FORMULA.test(cell) ? "'" : ""}${cell.replaceAll('"', '""')}"`;
}

function line(cells: Cell[]): string {
  return `${cells.map(field).join(",")}\r\n`;
}

export async function toCsv(result: Result): Promise<Blob> {
  const pieces = [new Blob([line(result.columns.map(({ name }) => name))])];
  for await (const rows of parts(result)) pieces.push(new Blob([rows.map(line).join("")]));
  return new Blob(pieces, { type: "text/csv" });
}
