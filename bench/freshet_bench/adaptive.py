"""ADAPTIVE against FULL when half of the rows change, and ADAPTIVE's next two refreshes."""

from dataclasses import dataclass, field
from statistics import median

from . import compare, report
from .changes import SmallChanges, half_of_the_rows
from .dataset import ORDER_TABLES
from .engines import Freshet
from .settings import Settings
from .testbed import open_testbed

# Two, to show work that a large refresh has only put off until the next one.
SMALL_ROUNDS = 2


@dataclass
class Twins:
    """One query as an ADAPTIVE table and as a FULL one."""

    name: str
    adaptive: list[float] = field(default_factory=list)
    full: list[float] = field(default_factory=list)
    actions: list[str] = field(default_factory=list)
    afterwards: list[str | float] = field(default_factory=list)

    def create(self, freshet: Freshet, query: str) -> None:
        freshet.create_dynamic(self.name, query, "ADAPTIVE")
        freshet.create_dynamic(f"{self.name}_full", query, "FULL")

    def refresh_both(self, freshet: Freshet, full_first: bool) -> None:
        turns = [(self.name, self.adaptive), (f"{self.name}_full", self.full)]
        for table, times in reversed(turns) if full_first else turns:
            times.append(freshet.refresh(table))
        self.actions.append(freshet.latest_action(self.name))

    def refresh_adaptive(self, freshet: Freshet) -> None:
        self.afterwards += [freshet.refresh(self.name), freshet.latest_action(self.name)]

    def row(self) -> list[str | float]:
        adaptive, full = median(self.adaptive), median(self.full)
        actions = ", ".join(dict.fromkeys(self.actions))
        return [f"`{self.name}`", adaptive, full, adaptive / full, actions, *self.afterwards]


def run(settings: Settings) -> list[str]:
    small = SmallChanges(settings, SMALL_ROUNDS)
    pipelines = [Twins(name) for name in settings.queries]
    problems = []

    with open_testbed(settings) as bed:
        report.progress("loading and building")
        bed.load(ORDER_TABLES)
        for twins in pipelines:
            twins.create(bed.freshet, settings.queries[twins.name])
        for number in range(settings.rounds):
            report.progress(f"round {number + 1} of {settings.rounds}")
            bed.apply(half_of_the_rows(number))
            for twins in pipelines:
                # The second to refresh finds the changed rows in the cache, so they take turns.
                twins.refresh_both(bed.freshet, full_first=number % 2 == 1)
        for number in range(SMALL_ROUNDS):
            report.progress(f"small change {number + 1} of {SMALL_ROUNDS}")
            bed.apply(small.orders(number))
            for twins in pipelines:
                twins.refresh_adaptive(bed.freshet)
        report.progress("comparing")
        for name, query in settings.queries.items():
            bed.duckdb.rebuild(name, query)
            if wrong := compare.exactly(bed, name):
                problems.append(f"{name}: {wrong}")

    report.conditions(settings)
    large = ["ADAPTIVE", "FULL", "ADAPTIVE / FULL", "Action"]
    afterwards = ["First small change", "Action", "Second small change", "Action"]
    report.table(["Pipeline", *large, *afterwards], (twins.row() for twins in pipelines))
    return problems
