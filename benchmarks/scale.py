"""How a build's time and memory grow: tenfold the corpus, and a lexicon of ten million words."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import lattice
from benchmarks.building import vector_file, write_corpus
from benchmarks.measure import HEADER, LATTICE, row, scratch
from lattice.io.folders import remove

DIM = 10  # at a real width of 200 the generated file would take 16 GB


def report(job: str, folder: Path, arguments: Sequence[object]) -> None:
    """Time `lattice build`, and sample the resident memory of it and its workers together."""
    command = [*LATTICE, "build", *map(str, arguments)]
    start, peak = time.perf_counter(), 0
    build = psutil.Popen(command, cwd=folder / "empty", stdout=subprocess.DEVNULL)
    while build.poll() is None:
        with suppress(psutil.Error):  # one of them ended meanwhile
            peak = max(peak, sum(p.memory_info().rss for p in [build, *build.children()]))
        time.sleep(0.02)
    if build.returncode:
        sys.exit(f"{' '.join(command)} failed")
    row(job, time.perf_counter() - start)
    row(f"{job}: peak memory", peak / 1e6, unit="MB")


def write_lexicon(path: Path, words: int) -> None:
    """Distinct words of 2 to 7 characters, some characters far commoner than others."""
    random = np.random.default_rng(0)
    values = "".join(f" {value:.4f}" for value in random.normal(size=DIM))
    seen: set[str] = set()
    with path.open("w", encoding="utf-8") as file:
        file.write(f"{words} {DIM}\n")
        while len(seen) < words:
            ends = random.integers(2, 8, min(100_000, words - len(seen))).cumsum().tolist()
            codes = 0x4E00 + (8000 * random.random(ends[-1]) ** 3).astype("<u4")
            text = codes.tobytes().decode("utf-32-le")
            drawn = dict.fromkeys(text[a:b] for a, b in zip([0, *ends], ends, strict=False))
            file.writelines(f"{word}{values}\n" for word in drawn if word not in seen)
            seen.update(drawn)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run on small inputs")
    quick = parser.parse_args().quick
    small, words = (100_000, 100_000) if quick else (10_000_000, 10_000_000)
    print(HEADER)
    with scratch() as name:
        folder = Path(name)
        os.environ["LATTICE_CACHE"] = str(folder / "cache")
        (folder / "empty").mkdir()  # where a build that names no corpus only compiles
        vectors, corpus = vector_file(folder, quick).resolve(), folder / "train.bmes"
        report("Compile the vector file", folder, ["--gaz", vectors])
        for characters in (small, 10 * small):
            write_corpus(corpus, characters)
            job = f"Build {characters / 1e6:g} million characters"
            report(job, folder, ["--gaz", vectors, corpus, "-o", folder / "data"])
            built = lattice.Dataset(folder / "data").manifest["splits"]["train"]
            assert built["characters"] >= characters
            remove(folder / "data")

        generated = folder / "generated.vec"
        write_lexicon(generated, words)
        report(f"Compile {words / 1e6:g} million words x {DIM}", folder, ["--gaz", generated])
        assert len(lattice.Lexicon.open(generated)) == words


if __name__ == "__main__":
    main()
