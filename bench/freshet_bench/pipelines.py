"""Refreshes of eight pipelines after small changes, against DuckDB's rebuilds."""

from contextlib import closing
from statistics import geometric_mean, median

from . import compare, report
from .changes import SmallChanges
from .dataset import ORDER_TABLES
from .memory import PeakMemory
from .settings import Settings
from .testbed import Times, open_testbed


def run(settings: Settings) -> list[str]:
    changes = SmallChanges(settings, settings.rounds)
    queries = settings.queries
    applied: list[Times] = []
    refreshes: dict[str, list[Times]] = {name: [] for name in queries}

    with open_testbed(settings) as bed:
        # The comparison at the end is no part of the workload, so its memory is left out.
        with closing(PeakMemory(bed.freshet.pid)) as peak:
            report.progress("loading and building")
            load = bed.load(ORDER_TABLES)
            build = Times(
                sum(bed.freshet.create_dynamic(n, q, "INCREMENTAL") for n, q in queries.items()),
                sum(bed.duckdb.rebuild(n, q) for n, q in queries.items()),
            )
            for number in range(settings.rounds):
                report.progress(f"round {number + 1} of {settings.rounds}")
                applied.append(bed.apply(changes.orders(number)))
                for name, query in queries.items():
                    times = Times(bed.freshet.refresh(name), bed.duckdb.rebuild(name, query))
                    refreshes[name].append(times)
        report.progress("comparing")
        problems = [f"{name}: {wrong}" for name in queries if (wrong := compare.exactly(bed, name))]

    medians = {f"Refresh `{name}`": _medians(times) for name, times in refreshes.items()}
    steps = {
        "Load the tables": load,
        "First build of all pipelines": build,
        "Apply a round of changes": _medians(applied),
        **medians,
    }
    speed_up = geometric_mean(t.duckdb / t.freshet for t in medians.values())
    report.conditions(settings)
    report.table(
        ["Step", "Freshet", "DuckDB", "Speed-up"],
        ([step, t.freshet, t.duckdb, t.duckdb / t.freshet] for step, t in steps.items()),
    )
    report.table(
        ["Summary", "Value"],
        [
            ["Refresh speed-up, geometric mean", speed_up],
            ["Freshet's peak memory in MB (RssAnon)", peak.megabytes],
        ],
    )
    return problems


def _medians(times: list[Times]) -> Times:
    return Times(median(t.freshet for t in times), median(t.duckdb for t in times))
