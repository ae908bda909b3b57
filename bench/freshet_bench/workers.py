"""The benchmark of workers, each of which is held to one core."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from . import dataset, queries, report
from .engines import DuckDB
from .minio import Minio
from .protocol import Session
from .server import Process, Server
from .testbed import declare

MEMORY = "4GB"
BUILT = """SELECT l_orderkey, l_linenumber, o_custkey, o_orderdate, UPPER(l_comment) AS remark,
    l_extendedprice * (1 - l_discount) AS net
    FROM lineitem JOIN orders ON l_orderkey = o_orderkey"""


def run(binary: str, scale: int) -> list[str]:
    """A first build with no, one and two workers, and the 22 queries on three."""
    data = dataset.parquet_folder(scale)
    os.environ["FRESHET_CLUSTER_SECRET"] = secrets.token_hex()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="freshet-bench-")))
        minio = stack.enter_context(closing(Minio(folder)))
        with _held_to_core(0):
            server = Server(binary, folder, MEMORY, [*minio.flags(), f"--allow-dir={data}"])
        stack.enter_context(closing(server))
        session = stack.enter_context(closing(Session(server.url)))
        report.progress("loading")
        with closing(DuckDB(folder / "empty.duckdb")) as duckdb:
            session.timed(*declare(session, duckdb, data, dataset.ALL_TABLES))
        session.query("CREATE WAREHOUSE team")

        builds: list[list[str | float]] = []
        for count in range(4):
            if count:
                flags = [f"--url={server.url}", "--warehouse=team", f"--memory={MEMORY}"]
                with _held_to_core(count):
                    worker = Process([binary, "worker", *flags], folder / f"worker-{count}.log")
                stack.enter_context(closing(worker))
            if count < 3:
                report.progress(f"building with {count} workers")
                builds.append([count, *(_build(session) for _ in range(3))])
        report.table(["Workers", "First build", "Again", "A third time"], builds)
        return _compare(session, scale)


@contextmanager
def _held_to_core(place: int) -> Iterator[None]:
    """For the processes that are started meanwhile. Beyond the last core, they share."""
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[place % len(cores)]])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def _create(mode: str) -> str:
    return (
        f"CREATE OR REPLACE DYNAMIC TABLE built REFRESH_MODE = {mode} TARGET_LAG = DOWNSTREAM "
        f"WAREHOUSE = team INITIALIZE = ON_SCHEDULE AS {BUILT}"
    )


def _build(session: Session) -> float:
    return session.timed(_create("FULL"), "ALTER DYNAMIC TABLE built REFRESH")


def _shares(session: Session, statement: str) -> list[int]:
    """The rows that each worker has read."""
    explained = session.integers(
        f'EXPLAIN ANALYZE {statement} ->> SELECT "rows_read" FROM $1 '
        """WHERE "operator" LIKE 'WORKER%' ORDER BY "operator" """
    )
    return [rows for (rows,) in explained]


def _compare(session: Session, scale: int) -> list[str]:
    """The warehouse COMPUTE_WH has no workers."""

    def on(warehouse: str, query: str) -> list[str]:
        session.query(f"USE WAREHOUSE {warehouse}")
        return sorted(map(repr, session.query(query)))

    outcomes = {}
    for name, query in queries.read("tpch", scale).items():
        report.progress(name)
        outcomes[name] = (on("compute_wh", query) == on("team", query), _shares(session, query))
    session.query(_create("INCREMENTAL"))
    shares = _shares(session, "ALTER DYNAMIC TABLE built REFRESH")
    built, expected = (
        on("compute_wh", f"SELECT COUNT(*), HASH_AGG(*) FROM {rows}")
        for rows in ("built", f"({BUILT})")
    )
    outcomes["First build"] = (built == expected, shares)

    report.table(
        ["Query", "Same rows", "Rows read by each worker"],
        [[name, str(same), str(shares)] for name, (same, shares) in outcomes.items()],
    )
    return [f"{name} has other rows on workers" for name, (same, _) in outcomes.items() if not same]
