// Asking the server from a component.
import { useEffect, useState } from "preact/hooks";
import type { Session } from "./api/session";
import { useConsole } from "./context";
import { messageOf } from "./format";

/** Neither field while it first loads. Both if it has loaded once and now fails. */
export interface Loading<T> {
  value?: T;
  error?: string;
}

export const LIVE = 5000;
export const SLOW = 60_000;

/** `fetch` depends on nothing but `key`. It runs again after a change, and every `period` ms while the page is seen. */
export function useLoad<T>(key: string, fetch: (session: Session) => Promise<T>, period?: number): Loading<T> {
  const { visit, revision } = useConsole();
  const [state, setState] = useState<Loading<T> & { key?: string }>({});
  useEffect(() => {
    let wanted = true;
    let timer: number | undefined;
    const tick = (): void => {
      if (document.hidden) document.addEventListener("visibilitychange", ask, { once: true });
      else void ask();
    };
    const ask = async (): Promise<void> => {
      try {
        const value = await fetch(visit.pages);
        if (wanted) setState({ key, value });
      } catch (error) {
        if (wanted)
          setState((last) => ({ key, value: last.key === key ? last.value : undefined, error: messageOf(error) }));
      }
      if (wanted && period) timer = setTimeout(tick, period);
    };
    void ask();
    return () => {
      wanted = false;
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", ask);
    };
  }, [key, revision, visit, period]);
  return state.key === key ? state : {};
}
