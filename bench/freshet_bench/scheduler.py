"""The scheduler on the real clock. These benchmarks need neither DuckDB nor generated data."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median, quantiles

from . import memory, report
from .engines import Freshet

BATCHES_PER_SECOND = 20
BATCH_ROWS = 50
CHAIN = {
    "tidy": "SELECT batch, device, reading / 10 AS celsius FROM readings WHERE reading >= 0",
    "per_device": "SELECT device, COUNT(*) AS n, AVG(celsius) AS mean FROM tidy GROUP BY device",
    "overall": "SELECT SUM(n) AS n, MAX(mean) AS hottest FROM per_device",
}
IDLE_TABLES = 1000


@contextmanager
def _store(binary: str) -> Iterator[Freshet]:
    with (
        tempfile.TemporaryDirectory(prefix="freshet-bench-") as folder,
        closing(Freshet(binary, Path(folder), "2GB")) as freshet,
    ):
        yield freshet


def _create(freshet: Freshet, table: str, lag: str, query: str) -> None:
    options = f"TARGET_LAG = '{lag}' WAREHOUSE = compute_wh"
    freshet.query(f"CREATE DYNAMIC TABLE {table} {options} AS {query}")


def lag(binary: str, seconds: int) -> list[str]:
    """A chain of three tables with a lag of 1 second, under 1,000 new rows a second."""
    committed: list[float] = []
    staleness, megabytes = [], []
    with _store(binary) as freshet:
        freshet.query("CREATE TABLE readings (batch INT, device INT, reading INT)")
        for table, query in CHAIN.items():
            _create(freshet, table, "1 second", query)
        began = time.monotonic()
        for batch in range(seconds * BATCHES_PER_SECOND):
            time.sleep(max(0, began + batch / BATCHES_PER_SECOND - time.monotonic()))
            numbers = range(batch * BATCH_ROWS, (batch + 1) * BATCH_ROWS)
            rows = ", ".join(f"({batch}, {n % 997}, {n % 400})" for n in numbers)
            freshet.query(f"INSERT INTO readings VALUES {rows}")
            committed.append(time.monotonic())
            seen = int(str(freshet.query("SELECT ZEROIFNULL(n) FROM overall")[0][0])) // BATCH_ROWS
            # The age of the oldest batch that a reader of the last table does not see yet.
            staleness.append(time.monotonic() - committed[seen] if seen <= batch else 0)
            megabytes.append(memory.anonymous_megabytes(freshet.pid))
        rate = len(committed) * BATCH_ROWS / (time.monotonic() - began)
        tables = "TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLES())"
        ratio = freshet.query(f"SELECT MIN(time_within_target_lag_ratio) FROM {tables}")[0][0]

    within = sum(age <= 1 for age in staleness) / len(staleness)
    fifth = len(megabytes) // 5
    fifths = [f"{median(megabytes[i * fifth : (i + 1) * fifth]):.0f}" for i in range(5)]
    figures: list[list[str | float]] = [
        ["Rows a second", rate],
        ["Reads within the lag", f"{within:.2%}"],
        ["Time within the lag, by DYNAMIC_TABLES", f"{float(str(ratio)):.2%}"],
        ["Staleness in ms, 99th percentile", quantiles(staleness, n=100)[-1] * 1000],
        ["Staleness in ms, maximum", max(staleness) * 1000],
        ["Memory in MB (RssAnon), median of each fifth of the run", ", ".join(fifths)],
    ]
    report.table(["Measure", "Value"], figures)
    return []


def _processor_seconds(pid: int) -> float:
    fields = Path("/proc", str(pid), "stat").read_text().rpartition(")")[2].split()
    user, system = fields[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def idle(binary: str, seconds: int) -> list[str]:
    """1,000 tables with a lag of 1 minute, whose sources do not change."""
    with _store(binary) as freshet:
        report.progress("creating")
        for number in range(IDLE_TABLES):
            freshet.query(f"CREATE TABLE t{number} AS SELECT 1 AS k, 2 AS n")
            _create(
                freshet,
                f"d{number}",
                "1 minute",
                f"SELECT k, SUM(n) AS n FROM t{number} GROUP BY k",
            )
        report.progress("waiting")
        before = _processor_seconds(freshet.pid)
        time.sleep(seconds)
        share = (_processor_seconds(freshet.pid) - before) / seconds
        tables = f"TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLES(RESULT_LIMIT => {IDLE_TABLES}))"
        longest = freshet.query(f"SELECT MAX(maximum_lag_sec) FROM {tables}")[0][0]
        figures: list[list[str | float]] = [
            ["Share of one core", f"{share:.2%}"],
            ["Longest lag in seconds", str(longest)],
            ["Memory in MB (RssAnon)", memory.anonymous_megabytes(freshet.pid)],
        ]
    report.table(["Measure", "Value"], figures)
    return []
