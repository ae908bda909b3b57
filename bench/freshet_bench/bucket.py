"""Warm refreshes with the data on S3, beside the same on the local disk."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from statistics import geometric_mean, median

from . import compare, report
from .changes import SmallChanges
from .dataset import ORDER_TABLES
from .minio import Minio
from .settings import Settings
from .testbed import open_testbed


def run(settings: Settings) -> list[str]:
    problems: list[str] = []
    local = _measure(settings, [], problems)
    with tempfile.TemporaryDirectory() as folder, closing(Minio(Path(folder))) as minio:
        remote = _measure(settings, minio.flags(), problems)
    report.conditions(settings)
    report.table(["Step", "Local disk", "S3"], [[k, local[k], remote[k]] for k in local])
    return problems


def _measure(settings: Settings, flags: Sequence[str], problems: list[str]) -> dict[str, float]:
    changes = SmallChanges(settings, settings.rounds)
    refreshes: dict[str, list[float]] = {name: [] for name in settings.queries}
    with open_testbed(settings, flags) as bed:
        report.progress("on S3" if flags else "on the local disk")
        times = {"Load": bed.load(ORDER_TABLES).freshet}
        times["First build"] = sum(
            bed.freshet.create_dynamic(name, query, "INCREMENTAL")
            for name, query in settings.queries.items()
        )
        for number in range(settings.rounds):
            bed.apply(changes.orders(number))
            for name, each in refreshes.items():
                each.append(bed.freshet.refresh(name))
        for name, query in settings.queries.items():
            bed.duckdb.rebuild(name, query)
            if wrong := compare.exactly(bed, name):
                problems.append(f"{name}: {wrong}")
    medians = {name: median(each) for name, each in refreshes.items()}
    return {**times, **medians, "Refresh, geometric mean": geometric_mean(medians.values())}
