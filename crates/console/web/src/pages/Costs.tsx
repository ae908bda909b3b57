// What has been used, what will be, and how to cut it.
import type { VNode } from "preact";
import { apply } from "../actions/actions";
import type { Row } from "../api/result";
import type { Session } from "../api/session";
import { parseName } from "../api/sql";
import { type Field, List } from "../components/List";
import { Plot } from "../components/Plot";
import { Choice, Figure, Heading, Loaded, Section } from "../components/parts";
import { useConsole } from "../context";
import { count, credits, duration, money, words } from "../format";
import { SLOW, useLoad } from "../loading";
import {
  fetchForecast,
  fetchRecommendations,
  fetchStorage,
  fetchTableCosts,
  fetchTableCredits,
  fetchWarehouseCredits,
  type Recommendation,
  sum,
  totalOf,
  type Usage,
} from "../model/costs";
import { address, type Route, setOptions } from "../routes";

const PERIODS = [2, 7, 30, 90];
const COLOURS = 6;

function figure(label: string, column: string, format: (value: number | null) => string, kind = ""): Field<Row> {
  return { label, class: `number ${kind}`, show: (row) => format(row.number(column)) };
}

function tableName(row: Row): VNode | string {
  const name = row.cell("qualified_name");
  return name === null ? "Other work" : <a href={address("table", parseName(name))}>{parseName(name).join(".")}</a>;
}

const BY_TABLE = [
  { label: "Table", show: tableName },
  figure("Refreshes", "refreshes", count),
  figure("Compute", "compute", credits),
  figure("Idle", "idle", credits),
  figure("Cloud services", "cloud", credits, "optional"),
  figure("Storage cost", "storage", money, "optional"),
  figure("Cost", "cost", money),
];

const FORECAST = [
  { label: "Service", show: (row: Row) => words(row.text("service_type")) },
  { label: "Name", show: (row: Row) => row.text("name") },
  figure("Credits a month", "credits_per_month", credits),
  figure("Cost a month", "cost_per_month", money),
  figure("Cost a year", "cost_per_year", money),
];

interface UsageProps {
  title: string;
  days: number;
  fetch(session: Session, days: number): Promise<Usage>;
  /** Bytes are a level, and credits add up. */
  unit: "bytes" | "credits";
}

function UsagePlot({ title, days, fetch, unit }: UsageProps): VNode {
  const plot = ({ times, step, series }: Usage): VNode => {
    if (series.length === 0) return <p class="muted">Nothing was used in this time.</p>;
    const rest = series.slice(COLOURS - 1);
    const others = {
      name: `${rest.length} others`,
      values: times.map((_, place) => sum(rest.map(({ values }) => values[place] ?? 0))),
    };
    const shown = series.length > COLOURS ? [...series.slice(0, COLOURS - 1), others] : series;
    return (
      <Plot
        label={title}
        times={times}
        barStep={step}
        series={shown.map((one, place) => ({ ...one, colour: `series-${place + 1}` }))}
        unit={unit}
        summary={unit === "bytes" ? (values) => values.at(-1) : sum}
      />
    );
  };
  return (
    <Section title={title}>
      <Loaded from={useLoad(`${days}`, (session) => fetch(session, days), SLOW)}>{plot}</Loaded>
    </Section>
  );
}

function Advice({ of: recommendation }: { of: Recommendation }): VNode {
  const { propose } = useConsole();
  const { code, objectName, table, evidence, advice, saving, fix } = recommendation;
  return (
    <li class="advice">
      <div class="stack tight">
        <h3>
          {words(code)}: {table ? <a href={address("table", parseName(table))}>{objectName}</a> : objectName}
        </h3>
        <p>{evidence}</p>
        <p class="muted">{advice}</p>
      </div>
      <div class="stack tight">
        {!!saving && (
          <span>
            {saving > 0 ? "Saves" : "Adds"} <b>{money(Math.abs(saving))}</b> a month
          </span>
        )}
        {fix === null ? (
          <span class="muted">No SQL can apply it</span>
        ) : (
          <button type="button" onClick={() => propose(apply(recommendation, fix))}>
            Apply…
          </button>
        )}
      </div>
    </li>
  );
}

export function Costs({ route }: { route: Route }): VNode {
  const days = PERIODS.find((days) => `${days}` === route.options.days) ?? 7;
  const byTable = useLoad(`${days}`, (session) => fetchTableCosts(session, days), SLOW);
  const forecast = useLoad("forecast", fetchForecast, 5 * SLOW);
  const advice = useLoad("advice", fetchRecommendations, 5 * SLOW);
  const observed = forecast.value?.[0]?.number("observed_hours");
  return (
    <>
      <Heading title="Costs">
        <Choice
          label="Period"
          value={`${days}`}
          of={PERIODS.map((days) => [`${days}`, `Last ${days} days`])}
          choose={(days) => setOptions({ days })}
        />
      </Heading>
      <div class="figures">
        <Figure
          label={`Cost, last ${days} days`}
          value={money(byTable.value && totalOf(byTable.value.values(), "cost"))}
        >
          At the account's prices. Nothing is charged.
        </Figure>
        <Figure label="Forecast for a month" value={money(forecast.value && totalOf(forecast.value, "cost_per_month"))}>
          {typeof observed === "number" && `An estimate from ${duration(observed * 3600)} of activity`}
        </Figure>
        <Figure label="Forecast for a year" value={money(forecast.value && totalOf(forecast.value, "cost_per_year"))} />
      </div>
      <Section title="Recommendations" note="Each saving is the forecast of that fix alone, so savings do not add up.">
        <Loaded from={advice}>
          {(all) =>
            all.length > 0 ? (
              <ul>
                {all.map((one) => (
                  <Advice key={one.code + one.objectName} of={one} />
                ))}
              </ul>
            ) : (
              <p class="muted">Freshet finds no waste in what this role may monitor.</p>
            )
          }
        </Loaded>
      </Section>
      <div class="halves">
        <UsagePlot title="Credits by warehouse" days={days} fetch={fetchWarehouseCredits} unit="credits" />
        <UsagePlot title="Credits by table" days={days} fetch={fetchTableCredits} unit="credits" />
      </div>
      <Section
        title="Cost by table"
        note="Compute, idle time and cloud services are in credits. Durations are this machine's, and cloud services are a model."
      >
        <Loaded from={byTable}>
          {(rows) => <List label="Cost by table" items={[...rows.values()]} fields={BY_TABLE} />}
        </Loaded>
      </Section>
      <Section title="Forecast" note="The scheduler and the meter, run forward as if the observed activity repeated.">
        <Loaded from={forecast}>{(rows) => <List label="Forecast" items={rows} fields={FORECAST} />}</Loaded>
      </Section>
      <UsagePlot title="Storage" days={days} fetch={fetchStorage} unit="bytes" />
    </>
  );
}
