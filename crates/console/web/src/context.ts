import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Action } from "./actions/actions";
import type { Visit } from "./api/visit";

export interface Console {
  visit: Visit;
  /** Goes up whenever the user has changed something, so that pages ask again. */
  revision: number;
  dark: boolean;
  changed(news?: string): void;
  propose(action: Action): void;
  offerFile(file: File): void;
}

export const ConsoleContext = createContext<Console | null>(null);

export function useConsole(): Console {
  return useContext(ConsoleContext) as Console;
}
