"""Many clients read and write through the server, under a pipeline with a lag of 1 second."""

import os
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from random import Random
from statistics import median, quantiles
from threading import Event

from . import report
from .memory import ResidentSamples
from .protocol import Session
from .server import Server

ACCOUNTS = 10_000
OPENING_BALANCE = 1000
MONEY = ACCOUNTS * OPENING_BALANCE
SECONDS_ALONE = 3
PIPELINE = {
    "branches": "SELECT id % 97 AS branch, SUM(balance) AS total FROM accounts GROUP BY 1",
    "per_client": "SELECT client, COUNT(*) AS n, MAX(serial) AS latest FROM events GROUP BY client",
    "overall": (
        "SELECT 'money' AS measure, SUM(total) AS amount FROM branches "
        "UNION ALL SELECT 'events', SUM(n) FROM per_client"
    ),
}


class Client:
    """One session, with what the server has acknowledged to it and what it found wrong."""

    def __init__(self, session: Session, number: int) -> None:
        self.number = number
        self.inserted = 0
        self.moved: Counter[int] = Counter()
        self.milliseconds: defaultdict[str, list[float]] = defaultdict(list)
        self.problems: list[str] = []
        self._session = session
        self._random = Random(number)
        self._seen_downstream = 0

    def select_one(self) -> None:
        self._expect("SELECT 1", [(1,)])

    def point_query(self) -> None:
        account = self._random.randrange(ACCOUNTS)
        self._expect(f"SELECT id, owner FROM accounts WHERE id = {account}", [(account, -account)])

    def insert(self) -> None:
        self._expect(f"INSERT INTO events VALUES ({self.number}, {self.inserted + 1})", [(1,)])
        self.inserted += 1

    def transfer(self) -> None:
        payer, payee = self._random.sample(range(ACCOUNTS), 2)
        amount = self._random.randint(1, 100)
        changes = {payer: -amount, payee: amount}
        self._session.query("BEGIN")
        for account, change in changes.items():
            self._session.query(
                f"UPDATE accounts SET balance = balance + {change} WHERE id = {account}"
            )
        self._session.query("COMMIT")
        self.moved.update(changes)

    def read_own_writes(self) -> None:
        self._expect(
            f"SELECT COUNT(*), ZEROIFNULL(MAX(serial)) FROM events WHERE client = {self.number}",
            [(self.inserted, self.inserted)],
        )

    def read_base_sum(self) -> None:
        self._expect("SELECT COUNT(*), SUM(balance) FROM accounts", [(ACCOUNTS, MONEY)])

    def read_dynamic_sum(self) -> None:
        self._expect("SELECT amount FROM overall WHERE measure = 'money'", [(MONEY,)])

    def read_dynamic_count(self) -> None:
        """The table may lag, but it has no gaps, never goes back and never runs ahead."""
        sql = f"SELECT n, latest FROM per_client WHERE client = {self.number}"
        rows = self._session.integers(sql) or [(0, 0)]
        count = rows[0][0]
        if rows != [(count, count)] or not self._seen_downstream <= count <= self.inserted:
            bounds = f"{self._seen_downstream} to {self.inserted}"
            self.problems.append(f"{sql} gave {rows}, not twice one number from {bounds}")
        self._seen_downstream = count

    def work(self, steps: Sequence[str], seconds: float, pause: float, stop: Event) -> None:
        """Takes steps at random until the time is up. An error stops the other clients too."""
        weights = [STEPS[name][1] for name in steps]
        deadline = time.monotonic() + seconds
        try:
            # Pauses vary around their mean, so that the clients do not march in step.
            while not stop.wait(self._random.uniform(0, 2 * pause)) and time.monotonic() < deadline:
                [name] = self._random.choices(steps, weights)
                began = time.perf_counter_ns()
                STEPS[name][0](self)
                self.milliseconds[name].append((time.perf_counter_ns() - began) / 1e6)
        except Exception:
            stop.set()
            self._session.close()
            raise

    def _expect(self, sql: str, expected: list[tuple[int, ...]]) -> None:
        if (rows := self._session.integers(sql)) != expected:
            self.problems.append(f"{sql} gave {rows}, not {expected}")


# Each step, and its share of the mix in percent.
STEPS: dict[str, tuple[Callable[[Client], None], int]] = {
    "`SELECT 1`": (Client.select_one, 20),
    "Point query": (Client.point_query, 25),
    "One-row INSERT": (Client.insert, 25),
    "Transfer (four statements)": (Client.transfer, 5),
    "Count of own rows": (Client.read_own_writes, 10),
    "Sum of the base table": (Client.read_base_sum, 5),
    "Sum in a dynamic table": (Client.read_dynamic_sum, 5),
    "Own rows in a dynamic table": (Client.read_dynamic_count, 5),
}
STEPS_ALONE = list(STEPS)[:3]


def _create(session: Session) -> None:
    session.query(
        "CREATE TABLE accounts AS SELECT SEQ4() AS id, -SEQ4() AS owner, "
        f"{OPENING_BALANCE}::INT AS balance FROM TABLE(GENERATOR(ROWCOUNT => {ACCOUNTS}))"
    )
    session.query("CREATE TABLE events (client INT, serial INT)")
    options = "TARGET_LAG = '1 second' REFRESH_MODE = INCREMENTAL WAREHOUSE = compute_wh"
    for table, query in PIPELINE.items():
        session.query(f"CREATE DYNAMIC TABLE {table} {options} AS {query}")


@contextmanager
def _clients(url: str, numbers: range) -> Iterator[list[Client]]:
    with ExitStack() as sessions:
        yield [Client(sessions.enter_context(closing(Session(url))), n) for n in numbers]


def _work_together(clients: Sequence[Client], seconds: int, pause: float) -> float:
    """Returns how many seconds that took."""
    stop = Event()
    began = time.monotonic()
    with ThreadPoolExecutor(len(clients)) as pool:
        try:
            list(pool.map(lambda client: client.work(list(STEPS), seconds, pause, stop), clients))
        finally:
            stop.set()
    return time.monotonic() - began


def _audit(session: Session, clients: Sequence[Client]) -> list[str]:
    """Compares the tables with what the clients were told."""
    problems = []
    stored = Counter(session.integers("SELECT client, serial FROM events"))
    acknowledged: Counter[tuple[int, ...]] = Counter(
        (c.number, n + 1) for c in clients for n in range(c.inserted)
    )
    if stored != acknowledged:
        lost, extra = (acknowledged - stored).total(), (stored - acknowledged).total()
        problems.append(f"{lost:,} acknowledged rows are lost, and {extra:,} rows are extra")
    balances = [(n, OPENING_BALANCE + sum(c.moved[n] for c in clients)) for n in range(ACCOUNTS)]
    if session.integers("SELECT id, balance FROM accounts ORDER BY id") != balances:
        problems.append("the balances differ from the acknowledged transfers")
    for table, query in PIPELINE.items():
        session.query(f"ALTER DYNAMIC TABLE {table} REFRESH")
        actual, expected = (session.query(sql) for sql in (f"SELECT * FROM {table}", query))
        if Counter(map(tuple, actual)) != Counter(map(tuple, expected)):
            problems.append(f"{table} differs from its query")
    return problems


def _share_within_lag(session: Session) -> float:
    tables = "TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLES())"
    [[ratio]] = session.query(f"SELECT MIN(time_within_target_lag_ratio) FROM {tables}")
    return float(str(ratio))


def _line(step: str, clients: Sequence[Client], seconds: float) -> list[str | float]:
    times = [each for client in clients for each in client.milliseconds[step]]
    if len(times) < 2:
        return [step, len(clients), len(times), len(times) / seconds, "", ""]
    slow = quantiles(times, n=100, method="inclusive")[-1]
    return [step, len(clients), len(times), len(times) / seconds, median(times), slow]


def _report_memory(samples: ResidentSamples) -> None:
    report.table(
        ["Minute", "Median MB, anonymous", "File-backed", "Together", "Peak MB, together"],
        (
            [
                minute + 1,
                median(sample.anonymous for sample in taken),
                median(sample.file_backed for sample in taken),
                median(sample.total for sample in taken),
                max(sample.total for sample in taken),
            ]
            for minute, taken in samples.by_minute().items()
        ),
    )


def run(binary: str, clients: int, seconds: int, pause_ms: int, memory: str) -> list[str]:
    with (
        tempfile.TemporaryDirectory(prefix="freshet-bench-") as folder,
        closing(Server(binary, Path(folder), memory)) as server,
    ):
        with closing(Session(server.url)) as session:
            _create(session)
        report.progress("one client")
        with _clients(server.url, range(1)) as alone:
            for step in STEPS_ALONE:
                alone[0].work([step], SECONDS_ALONE, 0, Event())
        report.progress(f"{clients} clients")
        with (
            _clients(server.url, range(1, clients + 1)) as crowd,
            closing(ResidentSamples(server.pid, interval=0.5, seconds=seconds)) as samples,
        ):
            took = _work_together(crowd, seconds, pause_ms / 1000)
        report.progress("checking")
        with closing(Session(server.url)) as session:
            within_lag = _share_within_lag(session)
            problems = _audit(session, alone + crowd)

    wrong = [problem for client in alone + crowd for problem in client.problems]
    steps = sum(len(times) for client in crowd for times in client.milliseconds.values())
    print(
        f"{clients} clients for {seconds} seconds, each with a mean pause of {pause_ms} ms between "
        f"steps. One client alone does not pause. `--memory {memory}`, "
        f"{len(os.sched_getaffinity(0))} cores, which the clients and the server share."
    )
    report.table(
        ["Step", "Clients", "Count", "A second", "Median in ms", "99th percentile in ms"],
        [_line(step, alone, SECONDS_ALONE) for step in STEPS_ALONE]
        + [_line(step, crowd, took) for step in STEPS],
    )
    figures: list[list[str | float]] = [
        ["Steps a second", steps / took],
        ["Time within the lag, by DYNAMIC_TABLES", f"{within_lag:.2%}"],
        ["Inconsistent reads", len(wrong)],
        ["Tables that are wrong at the end", len(problems)],
    ]
    report.table(["Measure", "Value"], figures)
    _report_memory(samples)
    if wrong:
        problems.append(f"{len(wrong):,} answers were wrong, such as: {wrong[0]}")
    return problems
