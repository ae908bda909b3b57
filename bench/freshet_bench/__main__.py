"""The command line of bench/run."""

import argparse
import os
import shutil
import sys

from . import adaptive, changes, pipelines, queries, scheduler, tpch
from .engines import EngineStoppedError, StatementError
from .settings import Settings

# Each benchmark's module, its file of queries, and its default number of rounds.
BENCHMARKS = {
    "pipelines": (pipelines, "pipelines", 5),
    "tpch": (tpch, "tpch", 10),
    "adaptive": (adaptive, "pipelines", 4),
}
# Each with its default length in seconds.
ON_THE_CLOCK = {"lag": (scheduler.lag, 300), "idle": (scheduler.idle, 180)}


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bench/run", description="Runs Freshet beside DuckDB.")
    commands = parser.add_subparsers(dest="benchmark", required=True)
    for name, (module, file, rounds) in BENCHMARKS.items():
        names = list(queries.read(file, scale=1))
        add = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__
        ).add_argument
        add("--scale", type=float, default=1, help="size of the TPC-H data (%(default)s)")
        add("--memory", default="2GB", help="passed on to freshet sql (%(default)s)")
        add("--only", nargs="+", choices=names, default=names, metavar="NAME", help="%(choices)s")
        add("--rounds", type=int, default=rounds, help="rounds of changes (%(default)s)")
        add("--orders-changed", type=int, default=1500, help="in a small change (%(default)s)")
    for name, (run, seconds) in ON_THE_CLOCK.items():
        add = commands.add_parser(name, help=run.__doc__, description=run.__doc__).add_argument
        add("--seconds", type=int, default=seconds, help="length of the run (%(default)s)")
    return parser


def measure(args: argparse.Namespace, binary: str) -> list[str]:
    """Prints the figures, and returns what was wrong."""
    if args.benchmark in ON_THE_CLOCK:
        return ON_THE_CLOCK[args.benchmark][0](binary, args.seconds)
    module, file, _ = BENCHMARKS[args.benchmark]
    settings = Settings(
        binary=binary,
        scale=args.scale,
        memory=args.memory,
        rounds=args.rounds,
        orders_changed=args.orders_changed,
        queries={n: q for n, q in queries.read(file, args.scale).items() if n in args.only},
    )
    problems: list[str] = module.run(settings)
    return problems


def main() -> int:
    parser = command_line()
    args = parser.parse_args()
    for name, value in vars(args).items():
        if isinstance(value, int | float) and value <= 0:
            parser.error(f"--{name.replace('_', '-')} must be positive")
    binary = shutil.which(os.environ.get("FRESHET_BIN", ""))
    if binary is None:
        parser.error("FRESHET_BIN does not name a program")

    try:
        problems = measure(args, binary)
    except (StatementError, EngineStoppedError, changes.TooFewOrdersError) as error:
        problems = [str(error)]
    for problem in problems:
        print(f"FAILED: {problem}", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
