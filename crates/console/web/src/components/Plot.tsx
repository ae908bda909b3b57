// Figures over time, drawn by uPlot.
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { useConsole } from "../context";
import { bytes, credits, duration, instant } from "../format";
import { colour } from "../theme";

const HEIGHT = 220;
const DAY = 86_400_000;

function multiples(units: number[], factors: number[]): number[] {
  return units.flatMap((unit) => factors.map((factor) => unit * factor)).sort((a, b) => a - b);
}

/** Each with the steps between ticks that read as round numbers in it. */
const UNITS = {
  seconds: { format: duration, steps: multiples([0.001, 0.01, 1, 60, 3600, 86_400], [1, 2, 5, 10, 30]) },
  bytes: {
    format: bytes,
    steps: multiples([1, 2 ** 10, 2 ** 20, 2 ** 30, 2 ** 40], [1, 2, 5, 10, 20, 50, 100, 256, 512]),
  },
  credits: { format: credits, steps: multiples([0.001, 1, 1000, 1e6], [1, 2, 5, 10, 20, 50, 100, 200, 500]) },
};

export interface Series {
  name: string;
  values: (number | null)[];
  /** The name of a colour of the style sheet. */
  colour: string;
  dashed?: boolean;
}

interface Props {
  label: string;
  /** In milliseconds, ascending. */
  times: number[];
  series: Series[];
  unit: keyof typeof UNITS;
  /** With it, the series are stacked bars of so many milliseconds each. Otherwise they are lines. */
  barStep?: number;
  /** What the legend says of a series while nothing is pointed at. */
  summary(values: (number | null)[]): number | null | undefined;
}

/** The tallest first, so that each bar covers the lower part of the one before. */
function stacked(series: Series[]): Series[] {
  let below: number[] = [];
  return series
    .map((one) => {
      below = one.values.map((value, place) => (value ?? 0) + (below[place] ?? 0));
      return { ...one, values: below };
    })
    .reverse();
}

function draw(
  { times, series, unit, barStep }: Props,
  into: HTMLElement,
  point: (place: number | null) => void,
): uPlot {
  const { format, steps } = UNITS[unit];
  const drawn = barStep ? stacked(series) : series;
  const axis = { stroke: colour("muted"), font: "12px system-ui, sans-serif", ticks: { show: false } };
  const look = (one: Series): uPlot.Series =>
    barStep
      ? { fill: colour(one.colour), width: 0, paths: uPlot.paths.bars?.({ size: [0.7, 56] }), points: { show: false } }
      : {
          stroke: colour(one.colour),
          width: 1.5,
          dash: one.dashed ? [6, 4] : [],
          points: { show: !one.dashed && times.length < 60 },
        };
  const margin = barStep ? barStep / 2 : 1000;
  const options: uPlot.Options = {
    width: into.clientWidth,
    height: HEIGHT,
    ms: 1,
    tzDate: (time) => uPlot.tzDate(new Date(time), "UTC"),
    legend: { show: false },
    cursor: { y: false, points: { show: !barStep }, drag: { x: false } },
    hooks: { setCursor: [(plot) => point(plot.cursor.idx ?? null)] },
    scales: {
      x: { range: () => [(times[0] ?? 0) - margin, (times.at(-1) ?? 0) + margin] },
      y: { range: (_plot, _least, most) => [0, Math.max(most * 1.15, 0.004)] },
    },
    axes: [
      {
        ...axis,
        grid: { show: false },
        size: 28,
        space: 90,
        ...(barStep === DAY && { incrs: multiples([DAY], [1, 2, 4, 7, 14, 30]), space: 50 }),
        values: (_plot, ticks, _axis, _space, step) => ticks.map((tick) => tickLabel(tick, step)),
      },
      {
        ...axis,
        grid: { stroke: colour("line"), width: 1 },
        size: 64,
        incrs: steps,
        values: (_plot, ticks) => ticks.map(format),
      },
    ],
    series: [{}, ...drawn.map(look)],
  };
  return new uPlot(options, [times, ...drawn.map((one) => one.values)], into);
}

function tickLabel(time: number, step: number): string {
  const text = instant(time);
  if (text.endsWith("00:00:00"))
    return new Date(time).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });
  return text.slice(11, step < 60_000 ? 19 : 16);
}

export function Plot(props: Props): VNode {
  const { label, times, series, unit, summary } = props;
  const { format } = UNITS[unit];
  const { dark } = useConsole();
  const canvas = useRef<HTMLDivElement>(null);
  const [pointed, setPointed] = useState<number | null>(null);
  useEffect(() => {
    const into = canvas.current as HTMLElement;
    const plot = draw(props, into, setPointed);
    const resizing = new ResizeObserver(() => plot.setSize({ width: into.clientWidth, height: HEIGHT }));
    resizing.observe(into);
    return () => {
      resizing.disconnect();
      plot.destroy();
    };
  }, [props, dark]);
  return (
    <figure class="plot">
      <div ref={canvas} role="img" aria-label={label} />
      <figcaption class="legend">
        {series.map((one) => (
          <span key={one.name}>
            <i class={one.dashed ? "dashed" : ""} style={{ color: `var(--${one.colour})` }} />
            {one.name} <b>{format(pointed === null ? summary(one.values) : one.values[pointed])}</b>
          </span>
        ))}
        {pointed !== null && <span class="muted">{instant(times[pointed])} UTC</span>}
      </figcaption>
    </figure>
  );
}
