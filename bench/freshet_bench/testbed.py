"""Both engines on disk in a throwaway folder, holding the same source tables."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from . import dataset
from .engines import DuckDB, Freshet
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
        self.freshet.query(f"CREATE STAGE generated URL = '{self.data.as_uri()}/'")
        copies, creates = [], []
        for table in tables:
            select = f"SELECT * FROM read_parquet('{self.data / table}.parquet')"
            described = self.duckdb.query(f"DESCRIBE {select}")
            columns = ", ".join(f"{name} {kind}" for name, kind, *_ in described)
            self.freshet.query(f"CREATE TABLE {table} ({columns})")
            copies.append(
                f"COPY INTO {table} FROM @generated/{table}.parquet "
                "MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE FILE_FORMAT = (TYPE = PARQUET)"
            )
            creates.append(f"CREATE TABLE {table} AS {select}")
        return Times(self.freshet.timed(*copies), self.duckdb.timed(*creates))

    def apply(self, statements: Sequence[str]) -> Times:
        return Times(self.freshet.timed(*statements), self.duckdb.timed(*statements))


@contextmanager
def open_testbed(settings: Settings) -> Iterator[Testbed]:
    data = dataset.parquet_folder(settings.scale)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="freshet-bench-")))
        freshet = Freshet(settings.binary, folder / "freshet", settings.memory)
        stack.enter_context(closing(freshet))
        duckdb = stack.enter_context(closing(DuckDB(folder / "tpch.duckdb")))
        yield Testbed(freshet, duckdb, folder, data)
