// A table of things, shown a part at a time.
import { type ComponentChildren, Fragment, type VNode } from "preact";
import { useState } from "preact/hooks";
import { count } from "../format";
import { setOptions } from "../routes";

const PART = 100;

export interface Field<T> {
  label: string;
  show(item: T): ComponentChildren;
  /** `optional` fields give way on a narrow screen. */
  class?: string;
  /** With it, the heading sorts by this field. */
  order?(item: T): number | string;
}

interface Props<T> {
  label: string;
  items: T[];
  fields: Field<T>[];
  /** The label of a field, after a minus sign for descending order. */
  sort?: string;
  id?(item: T): string;
  /** What goes in a row of its own below an item. */
  below?(item: T): ComponentChildren;
}

function compare(a: number | string, b: number | string): number {
  return typeof a === "string" ? a.localeCompare(String(b), "en", { numeric: true }) : a - Number(b);
}

function Head<T>({ field: { label, order, class: kind }, sort }: { field: Field<T>; sort?: string }): VNode {
  const direction = sort === label ? "ascending" : sort === `-${label}` ? "descending" : undefined;
  return (
    <th scope="col" class={kind} aria-sort={direction}>
      {order ? (
        <button type="button" onClick={() => setOptions({ sort: sort === label ? `-${label}` : label })}>
          {label}
        </button>
      ) : (
        label
      )}
    </th>
  );
}

export function List<T>({ label, items, fields, sort, id, below }: Props<T>): VNode {
  const [shown, setShown] = useState(PART);
  const order = fields.find((field) => field.label === sort?.replace(/^-/, ""))?.order;
  const sign = sort?.startsWith("-") ? -1 : 1;
  const sorted = order ? items.toSorted((a, b) => sign * compare(order(a), order(b))) : items;
  return (
    <div class="list">
      <table aria-label={label}>
        <thead>
          <tr>
            {fields.map((field) => (
              <Head key={field.label} field={field} sort={sort} />
            ))}
          </tr>
        </thead>
        <tbody>
          {sorted.slice(0, shown).map((item, place) => {
            const extra = below?.(item);
            return (
              <Fragment key={id?.(item) ?? place}>
                <tr>
                  {fields.map((field) => (
                    <td key={field.label} class={field.class}>
                      {field.show(item)}
                    </td>
                  ))}
                </tr>
                {extra && (
                  <tr class="below">
                    <td colSpan={fields.length}>{extra}</td>
                  </tr>
                )}
              </Fragment>
            );
          })}
        </tbody>
      </table>
      {items.length > shown && (
        <button type="button" class="more" onClick={() => setShown(shown * 3)}>
          Show more ({count(shown)} of {count(items.length)})
        </button>
      )}
    </div>
  );
}
