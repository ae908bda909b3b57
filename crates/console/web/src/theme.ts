// Light or dark: as the system has it, until the user chooses.

const KEY = "theme";

export function restoreTheme(): void {
  document.documentElement.style.colorScheme = localStorage.getItem(KEY) ?? "";
}

export function isDark(): boolean {
  const chosen = localStorage.getItem(KEY);
  return chosen === null ? matchMedia("(prefers-color-scheme: dark)").matches : chosen === "dark";
}

export function switchTheme(): void {
  localStorage.setItem(KEY, isDark() ? "light" : "dark");
  restoreTheme();
}

/** The value of a colour of the style sheet, for a canvas. */
export function colour(name: string): string {
  const probe = document.body.appendChild(document.createElement("span"));
  probe.style.color = `var(--${name})`;
  const value = getComputedStyle(probe).color;
  probe.remove();
  return value;
}
