export type Cell = string | null;

export interface Column {
  name: string;
  type: string;
}

export interface Result {
  columns: Column[];
  /** The first rows. A large result has more, in chunks. */
  rows: Cell[][];
  total: number;
  chunks: (() => Promise<Cell[][]>)[];
}

/** A row whose cells are found by the lower-case names of their columns. */
export class Row {
  constructor(
    private readonly places: Map<string, number>,
    private readonly cells: Cell[],
  ) {}

  cell(column: string): Cell {
    return this.cells[this.places.get(column) ?? -1] ?? null;
  }

  text(column: string): string {
    return this.cell(column) ?? "";
  }

  number(column: string): number | null {
    const cell = this.cell(column);
    return cell === null ? null : Number(cell);
  }

  json<T>(column: string): T | null {
    return JSON.parse(this.cell(column) ?? "null");
  }
}

export async function* parts(result: Result): AsyncGenerator<Cell[][]> {
  yield result.rows;
  for (const chunk of result.chunks) yield await chunk();
}

export async function allRows(result: Result): Promise<Row[]> {
  const places = new Map(result.columns.map(({ name }, place) => [name.toLowerCase(), place]));
  const rows: Row[] = [];
  for await (const part of parts(result)) for (const cells of part) rows.push(new Row(places, cells));
  return rows;
}
