"""The main job beside an earlier release: python -m benchmarks.releases OLD_CHECKOUT

The two take turns, each as whole processes, and each figure is the best of its turns.
"""

import argparse
import compileall
import json
import os
import sys
from pathlib import Path

import lattice
from benchmarks.building import write_corpus
from benchmarks.measure import HEADER, LATTICE, input_path, row, scratch, whole_process

READ = """
import sys
from lattice import read_corpus
sum(1 for _ in read_corpus(sys.argv[1]))
"""
ONE_AT_A_TIME = """
import sys, time, lattice_train
tagger = lattice_train.Tagger.load(sys.argv[1], device="cpu")
texts = open(sys.argv[2], encoding="utf-8").read().splitlines()[:400]
tagger(texts[0])
start = time.perf_counter()
[tagger(text) for text in texts]
open(sys.argv[3], "w").write(str((time.perf_counter() - start) / len(texts)))
"""


def jobs(checkout: Path, inputs: Path, folder: Path) -> dict[str, float]:
    """Seconds for each job, with the code in `checkout`."""
    roots = [checkout / name for name in ("lattice", "train", "cli")]
    for root in roots:  # as installing a wheel does
        compileall.compile_dir(root, quiet=1)
    env = {"PYTHONPATH": os.pathsep.join(map(str, roots)), "LATTICE_CACHE": folder / "cache"}

    def timed(*command: object) -> float:
        return whole_process(command, env)[0]

    data, model, text = folder / "data", folder / "model", inputs / "text.txt"
    build = *LATTICE, "build", "--gaz", input_path("LATTICE_VECTORS"), "-o"
    resume = input_path("LATTICE_DATA") / "resume"
    seconds = {
        "Build Resume, cold": timed(*build, data, resume),
        "Build Resume, lexicon cached": timed(*build, data, resume),
        "Build 25 million characters": timed(*build, folder / "large", inputs / "train.bmes"),
        "Read those in Python": timed(sys.executable, "-c", READ, inputs / "train.bmes"),
    }
    timed(*LATTICE, "train", data, "-o", model, "--epochs=2", "--device=cpu")
    last = (model / "metrics.jsonl").read_bytes().splitlines()[-1]
    seconds["An epoch of flat"] = json.loads(last)["seconds"]
    seconds["Predict Resume's train text"] = timed(*LATTICE, "predict", model, text, "--device=cpu")
    timed(sys.executable, "-c", ONE_AT_A_TIME, model, text, folder / "warm")
    seconds["Predict one sentence, warm"] = float((folder / "warm").read_text())
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path)
    parser.add_argument("--turns", type=int, default=2)
    args = parser.parse_args()
    turns = {args.old.resolve(): [], Path(__file__).resolve().parents[1]: []}
    with scratch() as name:
        inputs = Path(name)
        write_corpus(inputs / "train.bmes", 25_000_000)
        documents = lattice.read_corpus(input_path("LATTICE_DATA") / "resume" / "train.char.bmes")
        (inputs / "text.txt").write_text("".join(f"{d.text}\n" for d in documents), "utf-8")
        for _ in range(args.turns):
            for checkout, results in turns.items():
                with scratch() as folder:
                    results.append(jobs(checkout, inputs, Path(folder)))
    theirs, ours = ({job: min(t[job] for t in side) for job in side[0]} for side in turns.values())
    print(HEADER)
    for job in ours:
        row(job, ours[job], "the earlier release", theirs[job])


if __name__ == "__main__":
    main()
