"""Markdown on standard output and progress on standard error, so the first can be redirected."""

import os
import sys
from collections.abc import Iterable, Sequence

import duckdb

from .settings import Settings


def progress(message: str) -> None:
    print(f"... {message}", file=sys.stderr)


def conditions(settings: Settings) -> None:
    print(
        f"Scale {settings.scale:g}, `--memory {settings.memory}`, "
        f"{len(os.sched_getaffinity(0))} cores, DuckDB {duckdb.__version__}. "
        f"Rounds: {settings.rounds}. A small change has about {settings.orders_changed:,} orders. "
        "Times are in milliseconds, and those of repeated steps are medians."
    )


def table(header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    """Columns that hold numbers are aligned to the right."""
    body = list(rows)
    numeric = [any(not isinstance(row[i], str) for row in body) for i in range(len(header))]
    print(f"\n| {' | '.join(header)} |")
    print(f"|{'|'.join('--:' if right else '---' for right in numeric)}|")
    for row in body:
        print(f"| {' | '.join(map(_cell, row))} |")


def _cell(value: str | float) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int) or value >= 10:
        return f"{value:,.0f}"
    return f"{value:.2f}"
