// The small pieces that pages are made of.
import type { ComponentChildren, VNode } from "preact";
import { useEffect } from "preact/hooks";
import type { Loading } from "../loading";
import { addressWith } from "../routes";

interface Parent {
  children?: ComponentChildren;
}

export function Heading({ title, above, children }: Parent & { title: string; above?: ComponentChildren }): VNode {
  useEffect(() => {
    document.title = `${title} · Freshet`;
  }, [title]);
  return (
    <header class="heading">
      <div>
        {above && <div class="muted small">{above}</div>}
        <h1>{title}</h1>
      </div>
      {children}
    </header>
  );
}

export function Section({ title, note, children }: Parent & { title: string; note?: string }): VNode {
  return (
    <section class="card stack" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {note && <p class="muted small">{note}</p>}
      </header>
      {children}
    </section>
  );
}

export function Problem({ children }: Parent): VNode {
  return (
    <p class="notice bad" role="alert">
      {children}
    </p>
  );
}

export function Empty({ title, children }: Parent & { title: string }): VNode {
  return (
    <div class="empty">
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Loaded<T>({ from, children }: { from: Loading<T>; children: (value: T) => ComponentChildren }): VNode {
  const { value, error } = from;
  if (value === undefined) {
    return error ? <Problem>{error}</Problem> : <output class="loading">Loading…</output>;
  }
  return (
    <>
      {error && <Problem>{error} What follows may be out of date.</Problem>}
      {children(value)}
    </>
  );
}

export function Facts({ of }: { of: Record<string, ComponentChildren> }): VNode {
  return (
    <dl class="facts">
      {Object.entries(of).map(
        ([name, value]) =>
          value && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

export function Figure({ label, value, children }: Parent & { label: string; value: ComponentChildren }): VNode {
  return (
    <div class="card figure">
      <span class="muted">{label}</span>
      <strong>{value}</strong>
      <span class="muted small">{children}</span>
    </div>
  );
}

export type Views = Record<string, [label: string, show: () => ComponentChildren]>;

/** Shows the view that the address names as `tab`, or else the first. */
export function Tabs({ views, tab }: { views: Views; tab: string | undefined }): VNode {
  const all = Object.entries(views);
  const shown = all.find(([name]) => name === tab) ?? all[0];
  return (
    <>
      <nav class="tabs" aria-label="Views">
        {all.map(([name, [label]]) => (
          <a key={name} href={addressWith({ tab: name })} aria-current={name === shown?.[0] ? "page" : undefined}>
            {label}
          </a>
        ))}
      </nav>
      <div class="stack" key={shown?.[0]}>
        {shown?.[1][1]()}
      </div>
    </>
  );
}

export function Choice(props: {
  label: string;
  value: string;
  of: [string, string][];
  choose(value: string): void;
}): VNode {
  return (
    <select aria-label={props.label} value={props.value} onChange={(event) => props.choose(event.currentTarget.value)}>
      {props.of.map(([value, label]) => (
        <option key={value} value={value}>
          {label}
        </option>
      ))}
    </select>
  );
}
