// A table's refreshes, and its lag against the target.
import type { VNode } from "preact";
import { type Field, List } from "../components/List";
import { Plot } from "../components/Plot";
import { Choice, Empty, Figure, Loaded, Section } from "../components/parts";
import { Status } from "../components/Status";
import { count, duration, instant, words } from "../format";
import { LIVE, useLoad } from "../loading";
import type { Health } from "../model/health";
import type { Diagnosed } from "../model/pipeline";
import { fetchRefreshes, MOST_REFRESHES, type Refresh, useLags } from "../model/refreshes";
import { type Route, setOptions } from "../routes";

/** More would merge into a band. */
const PLOTTED = 120;

const LOOKS: Record<string, Health> = {
  SUCCEEDED: "fresh",
  FAILED: "failing",
  UPSTREAM_FAILED: "blocked",
  SCHEDULED: "waiting",
  EXECUTING: "waiting",
};

const FIELDS: Field<Refresh>[] = [
  {
    label: "Data as of (UTC)",
    class: "time",
    show: (it) => <span title={it.queryId}>{instant(it.dataTimestamp)}</span>,
  },
  { label: "State", show: ({ state }) => <Status health={LOOKS[state] ?? "suspended"} label={words(state)} /> },
  { label: "Action", show: (it) => words(it.action) },
  { label: "Trigger", class: "optional", show: (it) => words(it.trigger) },
  {
    label: "Rows changed",
    class: "number",
    show: ({ inserted, deleted }) => (inserted || deleted ? `+${count(inserted)} −${count(deleted)}` : count(inserted)),
  },
  { label: "Rows read", class: "number optional", show: (it) => count(it.read) },
  {
    label: "Duration",
    class: "number",
    show: ({ start, end }) => duration(start && end ? (end - start) / 1000 : null),
  },
  { label: "Peak lag", class: "number", show: (it) => duration(it.peakLag) },
];

/** Lag rises until a refresh succeeds, and then falls to the age of that refresh's data. */
function LagPlot({ table, refreshes }: { table: Diagnosed; refreshes: Refresh[] }): VNode | null {
  const points: { time: number; lag: number; target: number | null }[] = [];
  let freshAt: number | undefined;
  for (const { state, end, dataTimestamp, target } of refreshes.slice(0, PLOTTED).toReversed()) {
    if (state !== "SUCCEEDED" || end === null) continue;
    if (freshAt !== undefined) points.push({ time: end, lag: (end - freshAt) / 1000, target });
    points.push({ time: end, lag: (end - dataTimestamp) / 1000, target });
    freshAt = dataTimestamp;
  }
  const { lag, dataTimestamp, target } = table;
  const now = (dataTimestamp ?? 0) + (lag ?? 0) * 1000;
  if (lag !== null && now > (points.at(-1)?.time ?? now)) points.push({ time: now, lag, target });
  if (points.length < 2) return null;
  const series = [
    { name: "Lag", colour: "series-1", values: points.map((point) => point.lag) },
    { name: "Target", colour: "late", dashed: true, values: points.map((point) => point.target) },
  ];
  const times = points.map((point) => point.time);
  return (
    <Section title="Lag against target">
      <Plot
        label="Lag against target"
        times={times}
        series={series}
        unit="seconds"
        summary={(values) => values.at(-1)}
      />
    </Section>
  );
}

export function History({ table, route }: { table: Diagnosed; route: Route }): VNode {
  const { show = "" } = route.options;
  const lags = useLags(table.id);
  const errorsOnly = show === "errors";
  const history = useLoad(table.id + show, (session) => fetchRefreshes(session, table.id, errorsOnly), LIVE);
  const below = ({ error, reason }: Refresh): VNode | "" =>
    (error || reason) && <p class="muted small">{error || reason}</p>;
  return (
    <>
      <div class="figures">
        <Figure label="Data as of (UTC)" value={instant(table.dataTimestamp)} />
        <Figure label="Target lag" value={duration(table.target)} />
        <Figure label="Longest lag" value={duration(lags.longest)} />
      </div>
      {history.value && !errorsOnly && <LagPlot table={table} refreshes={history.value} />}
      <div class="row">
        <Choice
          label="Refreshes to show"
          value={show}
          of={[
            ["", "All refreshes"],
            ["errors", "Errors only"],
          ]}
          choose={(show) => setOptions({ show })}
        />
        <span class="muted small">The latest {count(MOST_REFRESHES)} of the past week</span>
      </div>
      <Loaded from={history}>
        {(refreshes) =>
          refreshes.length > 0 ? (
            <List label="Refreshes" items={refreshes} fields={FIELDS} below={below} />
          ) : (
            <Empty title={table.scheduling ? "No such refreshes" : "The history takes the MONITOR privilege"} />
          )
        }
      </Loaded>
    </>
  );
}
