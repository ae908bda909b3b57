"""Both engines on disk in a throwaway folder, holding the same source tables."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from . import dataset
from .engines import DuckDB, Engine, Freshet
from .settings import Settings


class Times(NamedTuple):
    """Milliseconds that each engine took for the same step."""

    freshet: float
    duckdb: float


@dataclass(frozen=True)
class Testbed:
    freshet: Freshet
    duckdb: DuckDB
    folder: Path
    data: Path

    def load(self, tables: Sequence[str]) -> Times:
        copies = declare(self.freshet, self.duckdb, self.data, tables)
        creates = [f"CREATE TABLE {table} AS {_select(self.data, table)}" for table in tables]
        return Times(self.freshet.timed(*copies), self.duckdb.timed(*creates))

    def apply(self, statements: Sequence[str]) -> Times:
        return Times(self.freshet.timed(*statements), self.duckdb.timed(*statements))


def declare(freshet: Engine, duckdb: DuckDB, data: Path, tables: Sequence[str]) -> list[str]:
    """Creates Freshet's tables, and gives the statements that fill them."""
    freshet.query(f"CREATE STAGE generated URL = '{data.as_uri()}/'")
    for table in tables:
        described = duckdb.query(f"DESCRIBE {_select(data, table)}")
        columns = ", ".join(f"{name} {kind}" for name, kind, *_ in described)
        freshet.query(f"CREATE TABLE {table} ({columns})")
    options = "MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE FILE_FORMAT = (TYPE = PARQUET)"
    return [f"COPY INTO {table} FROM @generated/{table}.parquet {options}" for table in tables]


def _select(data: Path, table: str) -> str:
    return f"SELECT * FROM read_parquet('{data / table}.parquet')"


@contextmanager
def open_testbed(settings: Settings, flags: Sequence[str] = ()) -> Iterator[Testbed]:
    data = dataset.parquet_folder(settings.scale)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="freshet-bench-")))
        freshet = Freshet(settings.binary, folder / "freshet", settings.memory, flags)
        stack.enter_context(closing(freshet))
        duckdb = stack.enter_context(closing(DuckDB(folder / "tpch.duckdb")))
        yield Testbed(freshet, duckdb, folder, data)
