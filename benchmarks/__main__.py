"""python -m benchmarks NAME [PART]... prints Markdown tables, with each figure beside a peer's.

The benchmarks read the corpora in LATTICE_DATA and the vector file LATTICE_VECTORS, which
docs/results.md describes. `python -m benchmarks NAME --help` lists the parts and options.
"""

import argparse
import os
import sys
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path

NAMES = ("building", "training", "tagging", "serving", "scale", "accuracy")


def main(arguments: list[str]) -> None:
    first = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    first.add_argument("name", choices=NAMES)
    name = first.parse_args(arguments[:1]).name
    os.environ["OMP_NUM_THREADS"] = "1"  # before numpy and torch read it; commands inherit it
    from benchmarks.work import Work

    benchmark = import_module(f"benchmarks.{name}")
    parser = argparse.ArgumentParser(f"{first.prog} {name}", description=benchmark.__doc__)
    add, parts = parser.add_argument, benchmark.PARTS
    add("parts", nargs="*", metavar="PART", help=f"a name, or a pattern with *: {', '.join(parts)}")
    add("--quick", action="store_true", help="a smoke run on small inputs; its figures mean little")
    add("--work", type=Path, default=Path(__file__).with_name("work"), help="keeps finished runs")
    if hasattr(benchmark, "add_options"):
        benchmark.add_options(parser)
    options = parser.parse_intermixed_args(arguments[1:])

    chosen = {}
    for pattern in options.parts or ["*"]:
        if not (matching := {n: part for n, part in parts.items() if fnmatchcase(n, pattern)}):
            parser.error(f"no part is named {pattern}. The parts are {', '.join(parts)}")
        chosen |= matching
    work = Work(options)
    for part in chosen.values():
        part(work)


if __name__ == "__main__":
    main(sys.argv[1:])
