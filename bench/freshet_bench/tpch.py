"""The 22 TPC-H queries as incremental tables, checked against DuckDB after every round."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import geometric_mean, median

from . import compare, report
from .changes import SmallChanges
from .dataset import ALL_TABLES
from .engines import StatementError
from .settings import Settings
from .testbed import Testbed, open_testbed


@dataclass
class Trial:
    """One query's times and faults."""

    name: str
    query: str
    first_build: float = 0
    rebuild: float = 0
    rows: int = 0
    refreshes: list[float] = field(default_factory=list)
    duckdb_rebuilds: list[float] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    abandoned: bool = False

    def build(self, bed: Testbed) -> None:
        with self._step("first build"):
            self.first_build = bed.freshet.create_dynamic(self.name, self.query, "INCREMENTAL")

    def refresh(self, bed: Testbed, when: str) -> None:
        with self._step(when):
            self.refreshes.append(bed.freshet.refresh(self.name))
            self.duckdb_rebuilds.append(bed.duckdb.rebuild(self.name, self.query))
            action = bed.freshet.latest_action(self.name)
            if action not in ("INCREMENTAL", "NO_DATA"):
                self._fault(when, f"the refresh action was {action}")
            if wrong := compare.closely(bed, self.name):
                self._fault(when, wrong)

    def finish(self, bed: Testbed) -> None:
        with self._step("rebuild"):
            self.rows = len(bed.duckdb.query(f"FROM {self.name}"))
            # The first run may have to decode columns that no refresh has needed.
            self.rebuild = min(bed.freshet.rebuild("rebuilt", self.query) for _ in range(2))

    @contextmanager
    def _step(self, when: str) -> Iterator[None]:
        """A failed statement ends this query's trial, and no other's."""
        try:
            yield
        except StatementError as error:
            self.abandoned = True
            self._fault(when, str(error))

    def _fault(self, when: str, what: str) -> None:
        self.problems.append(f"{self.name}, {when}: {what}")
        # Said at once too, since a run is long and may not reach its end.
        report.progress(self.problems[-1])


def run(settings: Settings) -> list[str]:
    changes = SmallChanges(settings, settings.rounds)
    trials = [Trial(name, query) for name, query in settings.queries.items()]

    def remaining() -> list[Trial]:
        return [trial for trial in trials if not trial.abandoned]

    with open_testbed(settings) as bed:
        report.progress("loading and building")
        bed.load(ALL_TABLES)
        for trial in trials:
            trial.build(bed)
        for number in range(settings.rounds):
            report.progress(f"round {number + 1} of {settings.rounds}")
            bed.apply(changes.orders(number) + changes.catalogue(number))
            for trial in remaining():
                trial.refresh(bed, f"round {number + 1}")
        report.progress("rebuilding")
        for trial in remaining():
            trial.finish(bed)

    report.conditions(settings)
    _print(trials)
    return [problem for trial in trials for problem in trial.problems]


def _print(trials: list[Trial]) -> None:
    times = {
        t.name: [t.first_build, median(t.refreshes), t.rebuild, median(t.duckdb_rebuilds)]
        for t in trials
        if not t.abandoned
    }
    rows: list[list[str | float]] = [
        [t.name, "", "", "", "", "", "failed"]
        if t.abandoned
        else [t.name, t.rows, *times[t.name], "failed" if t.problems else "passed"]
        for t in trials
    ]
    if times:
        means = [geometric_mean(column) for column in zip(*times.values(), strict=True)]
        rows.append([f"Geometric mean of {len(times)}", "", *means, ""])
    report.table(
        ["Query", "Rows", "First build", "Refresh", "Freshet rebuild", "DuckDB rebuild", "Checks"],
        rows,
    )
    print("\nThe queries derive from TPC-H. These figures are not TPC results.")
