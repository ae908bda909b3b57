"""The two engines, behind one way to run and to time a statement."""

import json
import subprocess
import textwrap
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import duckdb

Rows = Sequence[Sequence[object]]


class StatementError(Exception):
    """Freshet answered with an error, and can take further statements."""


class EngineStoppedError(Exception):
    """Freshet's process is gone."""


class Engine(ABC):
    @abstractmethod
    def query(self, sql: str) -> Rows: ...

    def timed(self, *statements: str) -> float:
        """Milliseconds for all the statements, each committed on its own."""
        began = time.perf_counter_ns()
        for statement in statements:
            self.query(statement)
        return (time.perf_counter_ns() - began) / 1e6

    def rebuild(self, table: str, query: str) -> float:
        return self.timed(f"CREATE OR REPLACE TABLE {table} AS {query}")


class DuckDB(Engine):
    def __init__(self, file: Path) -> None:
        # A benchmark must not depend on a download. The wheel has all that is needed.
        self._connection = duckdb.connect(file, config={"autoinstall_known_extensions": False})
        self._connection.execute("SET enable_progress_bar = false")

    def query(self, sql: str) -> Rows:
        return self._connection.execute(sql).fetchall()

    def close(self) -> None:
        self._connection.close()


class Freshet(Engine):
    """One long-lived process, so that no time includes opening the store."""

    def __init__(self, binary: str, store: Path, memory: str, flags: Sequence[str] = ()) -> None:
        self._child = subprocess.Popen(
            [
                binary,
                "sql",
                f"--data={store}",
                f"--memory={memory}",
                "--format=jsonl",
                "--keep-going",
                *flags,
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.pid = self._child.pid

    def query(self, sql: str) -> Rows:
        requests, answers = self._child.stdin, self._child.stdout
        assert requests is not None and answers is not None
        # A broken pipe shows below, as a missing answer.
        with suppress(BrokenPipeError):
            requests.write(f"{sql};\n".encode())
            requests.flush()
        answer = answers.readline()
        if not answer:
            status = self._child.wait()
            raise EngineStoppedError(f"Freshet ended with status {status} in: {excerpt(sql)}")
        result = json.loads(answer)
        if error := result.get("error"):
            raise StatementError(f"{error['message']} (in: {excerpt(sql)})")
        rows: Rows = result["rows"]
        return rows

    def create_dynamic(self, table: str, query: str, mode: str) -> float:
        # With DOWNSTREAM and no reader, the scheduler never does a refresh's work ahead of time.
        return self.timed(
            f"CREATE DYNAMIC TABLE {table} REFRESH_MODE = {mode} "
            f"TARGET_LAG = DOWNSTREAM WAREHOUSE = compute_wh AS {query}"
        )

    def refresh(self, table: str) -> float:
        return self.timed(f"ALTER DYNAMIC TABLE {table} REFRESH")

    def latest_action(self, table: str) -> str:
        history = f"INFORMATION_SCHEMA.DYNAMIC_TABLE_REFRESH_HISTORY(NAME => '{table}')"
        actions = self.query(f"SELECT refresh_action FROM TABLE({history}) ORDER BY data_timestamp")
        return str(actions[-1][0])

    def close(self) -> None:
        # The store is about to be deleted, so there is nothing to wait for.
        self._child.kill()
        self._child.communicate()


def excerpt(sql: str) -> str:
    return textwrap.shorten(sql, 80, placeholder=" ...")
