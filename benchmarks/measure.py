"""Clocks, and the Markdown tables that the benchmarks print."""

import gc
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

LATTICE = (sys.executable, "-m", "lattice_cli")

# A child inherits its parent's peak memory, so a small process in between starts and measures it.
_WATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.run(sys.argv[1:]).returncode
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"\\n{[time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss]}", end="")
sys.exit(code)
"""
RSS_MEGABYTES = (1 if sys.platform == "darwin" else 1024) / 1e6  # the unit of ru_maxrss

_columns: list[str] = []  # of the table that is being printed


class Usage(NamedTuple):
    output: str
    seconds: float
    cpu_seconds: float
    megabytes: float  # the peak of the largest process


def run(*command: object, **variables: object) -> Usage:
    """Run and measure a whole process, with these environment variables added."""
    watched = [sys.executable, "-S", "-c", _WATCH, *map(str, command)]
    env = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(watched, env=env, capture_output=True, encoding="utf-8")
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    output, _, figures = done.stdout.rpartition("\n")
    seconds, cpu_seconds, peak = json.loads(figures)
    return Usage(output, seconds, cpu_seconds, peak * RSS_MEGABYTES)


def take_turns(jobs: Mapping[str, Callable[[], object]], turns: int) -> dict[str, float]:
    """Each job's best seconds. They alternate, so a slow spell of the machine hits them all."""
    best = dict.fromkeys(jobs, math.inf)
    gc.freeze()  # or the collector would charge each job for the others' objects
    for _ in range(turns):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def rounded(value: float, unit: str = "") -> str:
    return (f"{value:,.0f}" if value >= 100 else f"{value:.3g}") + unit


def row(cells: Mapping[str, object]) -> None:
    """Print a row. One with other columns than the last begins a new table."""
    if list(cells) != _columns:
        _columns[:] = cells
        print(f"\n| {' | '.join(cells)} |\n{'|---' * len(cells)}|")
    print(f"| {' | '.join(map(str, cells.values()))} |", flush=True)


def beside(job: str, ours: float, peer: str, theirs: float, unit: str = " s") -> None:
    """Print a cost of ours beside a peer's."""
    ratio = rounded(theirs / ours, "x") if theirs >= ours else rounded(ours / theirs, "x worse")
    figures = {"Ours": rounded(ours, unit), "Peer": peer, "Peer's figure": rounded(theirs, unit)}
    row({"Job": job, **figures, "Ratio": ratio})
