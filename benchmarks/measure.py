"""What the benchmarks share: inputs, clocks, and the table that they print."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

HEADER = "| Job | Ours | Peer | Peer's figure | Ratio |\n|---|---|---|---|---|"
LATTICE = (sys.executable, "-m", "lattice_cli")


def input_path(variable: str) -> Path:
    """LATTICE_DATA, the folder of corpora, or LATTICE_VECTORS, the whole vector file."""
    if not os.environ.get(variable):
        sys.exit(f"Set {variable}: docs/performance.md says what the benchmarks read.")
    return Path(os.environ[variable])


def best_seconds(job: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


# A child inherits its parent's peak memory, so a small process in between starts and measures it.
_WATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - start, peak * (1 if sys.platform == "darwin" else 1024))
sys.exit(code)
"""


def whole_process(
    command: Sequence[object], env: Mapping[str, object] | None = None
) -> tuple[float, int]:
    """Run a command: its wall seconds, and the peak resident bytes of its largest process."""
    environment = os.environ | {name: str(value) for name, value in (env or {}).items()}
    watched = [sys.executable, "-S", "-c", _WATCH, *map(str, command)]
    done = subprocess.run(watched, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    seconds, peak = done.stdout.split()
    return float(seconds), int(peak)


def scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="lattice-bench-")


def row(job: str, ours: float, peer: str = "", theirs: float = 0, unit: str = "s") -> None:
    """Print one row. Less is better, so the ratio is the peer's figure over ours."""

    def shown(value: float) -> str:
        return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"

    ratio = theirs / ours if peer else 1
    verdict = f"{ratio:.3g}x" if ratio >= 1 else f"{1 / ratio:.3g}x worse"
    beside = f"{peer} | {shown(theirs)} | {verdict}" if peer else " | | "
    print(f"| {job} | {shown(ours)} | {beside} |", flush=True)
