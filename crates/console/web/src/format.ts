// Figures as people read them. What is not known is a dash.

const UNKNOWN = "–";

type Figure = number | null | undefined;

function known(format: (value: number) => string): (value: Figure) => string {
  return (value) => (value === null || value === undefined ? UNKNOWN : format(value));
}

function digits(least: number, most: number): (value: number) => string {
  return new Intl.NumberFormat("en", { minimumFractionDigits: least, maximumFractionDigits: most }).format;
}

const tenths = digits(0, 1);
const hundredths = digits(2, 2);

export const count = known(digits(0, 0));
export const credits = known(digits(0, 3));
export const percent = known((ratio) => `${tenths(ratio * 100)}%`);
/** Prices are settings in any currency, so there is no symbol. */
export const money = known((amount) => (amount > 0 && amount < 0.005 ? "<0.01" : hundredths(amount)));
export const instant = known((millis) => new Date(millis).toISOString().slice(0, 19).replace("T", " "));

export const duration = known((seconds) => {
  if (seconds === 0) return "0 s";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${tenths(seconds)} s`;
  if (seconds < 3600) return `${tenths(seconds / 60)} min`;
  return seconds < 172_800 ? `${tenths(seconds / 3600)} h` : `${tenths(seconds / 86_400)} d`;
});

export const bytes = known((size) => {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  return `${tenths(size / 1024 ** power)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
});

export function plural(amount: number, noun: string): string {
  return `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/** NO_DATA becomes "No data". */
export function words(code: string): string {
  return code === "" ? UNKNOWN : code.charAt(0).toUpperCase() + code.slice(1).toLowerCase().replaceAll("_", " ");
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
