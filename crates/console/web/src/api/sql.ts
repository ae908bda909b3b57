// Names and values enter SQL through these functions alone.

export type Path = readonly string[];

export function identifier(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

export function qualified(path: Path): string {
  return path.map(identifier).join(".");
}

export function literal(text: string): string {
  return `'${text.replaceAll("\\", "\\\\").replaceAll("'", "''")}'`;
}

/** The parts of a name that the server has qualified. */
export function parseName(name: string): Path {
  return [...name.matchAll(/"((?:[^"]|"")*)"|[^."]+/g)].map(([bare, quoted]) => quoted?.replaceAll('""', '"') ?? bare);
}

export function millis(timestamp: string): string {
  return `DATE_PART(epoch_millisecond, ${timestamp})`;
}
