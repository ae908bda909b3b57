import type { VNode } from "preact";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5";

/** Each state has a shape of its own, so that colour is never the only signal. */
const SHAPES = {
  fresh: `${RING}M5.3 8.2l1.9 1.9 3.6-4`,
  failing: "M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65H5.4L1.75 10.6V5.4zM6 6l4 4M10 6l-4 4",
  blocked: `${RING}M3.6 3.6l8.8 8.8`,
  late: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
  suspended: "M5.5 3.5v9M10.5 3.5v9",
  waiting: "M4 2h8M4 14h8M5 2c0 5 6 7 6 12M11 2c0 5-6 7-6 12",
  manual: "M5 3l8 5-8 5z",
  unmonitored: `${RING}M5.5 8h5`,
  overview: "M2 4h12M2 8h12M2 12h12",
  graph: "M1.5 6h4v4h-4zM10.5 2h4v4h-4zM10.5 10h4v4h-4zM5.5 8H8M10.5 4H8v8h2.5",
  costs: "M3 14V8M8 14V2M13 14V6",
  explorer: "M2.5 4c0-3 11-3 11 0s-11 3-11 0v8c0 3 11 3 11 0V4M2.5 8c0 3 11 3 11 0",
  worksheet: "M2.5 4l4 4-4 4M8.5 12h5",
  source: "M2 3h12v10H2zM2 6.5h12M6 6.5V13",
  more: "M3 8h.5M7.75 8h.5M12.5 8h.5",
  theme: "M13.5 9.5A6 6 0 1 1 6.5 2.5a5 5 0 0 0 7 7",
  close: "M4 4l8 8M12 4l-8 8",
};

export function Icon({ shape }: { shape: keyof typeof SHAPES }): VNode {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={SHAPES[shape]} />
    </svg>
  );
}
