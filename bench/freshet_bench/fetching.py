"""Fetches one large result from the server, as JSON and as Arrow, and follows its memory."""

import os
import tempfile
import time
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import arrow_stream, report
from .engines import StatementError
from .memory import ResidentSamples
from .protocol import Connection, Session
from .server import Server

THREADS = 4
TARGET_MEGABYTES = 500
FORMATS = {"json": "JSON", "arrow": "Arrow"}
COLUMNS = (
    "SEQ8() AS id, (SEQ8() * 7919 % 10000019 / 100)::NUMBER(12, 2) AS amount, "
    "SQRT(SEQ8()) AS score, MD5(SEQ8()) AS label, "
    "DATEADD(second, SEQ8(), '2026-01-05'::TIMESTAMP_NTZ) AS created"
)


@dataclass(frozen=True)
class Fetched:
    rows: int
    chunk_bytes: int
    seconds_to_reply: float
    seconds: float


def _count_json_rows(chunk: bytes) -> int:
    # No value holds a bracket. Parsing would make this a benchmark of Python.
    return chunk.count(b"]")


def _download(url: str, result: dict[str, Any], thread: int) -> tuple[int, int]:
    """The rows and the bytes in one thread's share of the chunks."""
    count = arrow_stream.count_rows if result["queryResultFormat"] == "arrow" else _count_json_rows
    rows = size = 0
    with closing(Connection(url)) as connection:
        for chunk in result.get("chunks", [])[thread::THREADS]:
            content = connection.request(chunk["url"], result["chunkHeaders"])
            if (found := count(content)) != chunk["rowCount"]:
                raise StatementError(f"a chunk has {found:,} rows, not {chunk['rowCount']:,}")
            rows += found
            size += len(content)
    return rows, size


def _fetch(url: str, session: Session, result_format: str) -> Fetched:
    began = time.monotonic()
    result = session.execute("SELECT * FROM wide")
    seconds_to_reply = time.monotonic() - began
    if result["queryResultFormat"] != result_format:
        raise StatementError(f"the rows came as {result['queryResultFormat']}, not {result_format}")
    if result_format == "arrow":
        first_rows = arrow_stream.count_rows(b64decode(result["rowsetBase64"]))
    else:
        first_rows = len(result["rowset"])
    with ThreadPoolExecutor(THREADS) as pool:
        shares = list(pool.map(lambda thread: _download(url, result, thread), range(THREADS)))
    return Fetched(
        rows=first_rows + sum(rows for rows, _ in shares),
        chunk_bytes=sum(size for _, size in shares),
        seconds_to_reply=seconds_to_reply,
        seconds=time.monotonic() - began,
    )


def _figures(fetched: Fetched, samples: ResidentSamples) -> dict[str, float]:
    before, peak = samples.first(), samples.peak()
    return {
        "Rows": fetched.rows,
        "Chunks in MB": fetched.chunk_bytes / 2**20,
        "Time to the first reply in ms": fetched.seconds_to_reply * 1000,
        "Time to the last row in ms": fetched.seconds * 1000,
        "Memory before in MB (VmRSS)": before.total,
        "Rise in MB, anonymous (RssAnon)": peak.anonymous - before.anonymous,
        "Rise in MB, file-backed (RssFile, RssShmem)": peak.file_backed - before.file_backed,
        "Rise in MB, together (VmRSS)": peak.total - before.total,
    }


def run(binary: str, rows: int, memory: str) -> list[str]:
    problems = []
    columns = []
    with tempfile.TemporaryDirectory(prefix="freshet-bench-") as folder:
        report.progress("filling")
        with (
            closing(Server(binary, Path(folder), memory)) as server,
            closing(Session(server.url)) as session,
        ):
            source = f"TABLE(GENERATOR(ROWCOUNT => {rows}))"
            session.query(f"CREATE TABLE wide AS SELECT {COLUMNS} FROM {source}")
        for result_format, name in FORMATS.items():
            report.progress(f"fetching {name}")
            with (
                closing(Server(binary, Path(folder), memory)) as server,
                closing(Session(server.url, result_format)) as session,
                closing(ResidentSamples(server.pid, interval=0.01)) as samples,
            ):
                fetched = _fetch(server.url, session, result_format)
            columns.append(_figures(fetched, samples))
            if fetched.rows != rows:
                problems.append(f"{name}: {fetched.rows:,} rows came, not {rows:,}")
            if (rise := samples.peak().total - samples.first().total) >= TARGET_MEGABYTES:
                problems.append(f"{name}: the server's memory rose by {rise:,.0f} MB")

    print(
        f"{rows:,} rows, {THREADS} threads, `--memory {memory}`, "
        f"{len(os.sched_getaffinity(0))} cores. The target is a rise under {TARGET_MEGABYTES} MB."
    )
    report.table(
        ["Measure", *FORMATS.values()],
        ([measure, *(column[measure] for column in columns)] for measure in columns[0]),
    )
    return problems
