"""Exported models: their speed beside release 0.1.0, and what exporting costs in F1.

    python -m benchmarks.exported speed OLD_CHECKOUT [--model MODEL]
    python -m benchmarks.exported accuracy MODEL DATA [MODEL DATA ...]

For speed, both sides have one thread and take turns, each as whole processes. The model is one
that the old release trained on Resume; without --model, it trains one for an epoch.
"""

import argparse
import compileall
import os
import resource
import sys
import time
from pathlib import Path

import lattice
import lattice_train
from benchmarks.measure import HEADER, LATTICE, input_path, row, scratch, whole_process
from lattice.corpus.options import ReadOptions
from lattice.tagging.evaluation import labelled_documents
from lattice.tagging.scoring import Scorer

WARM = """
import sys, time, lattice_train
model, text, result, clock = sys.argv[1:]
tagger, clock = lattice_train.Tagger.load(model, device="cpu"), getattr(time, clock)
texts = open(text, encoding="utf-8").read().splitlines()[::10]
tagger(texts[0])
start = clock()
[tagger(text) for text in texts]
open(result, "w").write(str((clock() - start) / len(texts)))
"""
COPIES = 4  # of Resume's train text make the large file
VARIANTS = {
    "exported": {},
    "`--int8`": {"int8": True},
    "`--max-words 100000`": {"max_words": 100_000},
    "`--max-words 20000 --int8`": {"max_words": 20_000, "int8": True},
}


def environment(checkout: Path, folder: Path) -> dict[str, object]:
    roots = [checkout / name for name in ("lattice", "train", "cli")]
    for root in roots:  # as installing a wheel does
        compileall.compile_dir(root, quiet=1)
    paths = os.pathsep.join(map(str, roots))
    return {"PYTHONPATH": paths, "LATTICE_CACHE": folder / "cache", "OMP_NUM_THREADS": 1}


def speed(folder: Path, args: argparse.Namespace) -> None:
    old, new = (environment(each, folder) for each in (args.old, Path(__file__).parents[1]))
    resume, model = input_path("LATTICE_DATA") / "resume", args.model or folder / "model"
    if not args.model:
        data = folder / "data"
        gaz = input_path("LATTICE_VECTORS")
        whole_process([*LATTICE, "build", resume, "--gaz", gaz, "-o", data], old)
        whole_process([*LATTICE, "train", data, "-o", model, "--epochs=1", "--device=cpu"], old)
    whole_process([*LATTICE, "export", model, "-o", folder / "exported"], new)
    lines = [f"{each.text}\n" for each in lattice.read_corpus(resume / "train.char.bmes")]
    for name, text in (("line", lines[1:2]), ("sentences", lines), ("large", lines * COPIES)):
        (folder / f"{name}.txt").write_text("".join(text), "utf-8")

    def predict(model: Path, env: dict[str, object], name: str) -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        wall, _ = whole_process([*LATTICE, "predict", model, folder / name, "--device=cpu"], env)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before if args.cpu else wall

    def warm(model: Path, env: dict[str, object], name: str) -> float:
        clock = "process_time" if args.cpu else "perf_counter"
        whole_process([sys.executable, "-c", WARM, model, folder / name, folder / "s", clock], env)
        return 1000 * float((folder / "s").read_text())

    characters = COPIES * sum(len(line) - 1 for line in lines)
    print(HEADER)
    for job, run, name, turns, unit in (
        (
            "One sentence, warm",
            warm,
            "sentences.txt",
            2,
            "ms",
        ),  # first, so that numba's cache is full
        ("A cold `lattice predict` of one line", predict, "line.txt", 2, "s"),
        (f"`lattice predict` of {characters:,} characters", predict, "large.txt", 1, "s"),
    ):
        if args.only not in (None, name.removesuffix(".txt")):
            continue
        sides = (model, old), (folder / "exported", new)
        times = [[run(*side, name) for side in sides] for _ in range(turns)]
        theirs, ours = map(min, zip(*times, strict=True))
        row(job, ours, "0.1.0", theirs, unit)


def accuracy(folder: Path, args: argparse.Namespace) -> None:
    print(
        "| Model | Form | Size | F1 | Entities that differ | Mean change of score | Characters/s |"
    )
    print("|---" * 7 + "|")
    for model, data in zip(args.pairs[::2], args.pairs[1::2], strict=True):
        documents = list(labelled_documents(data, None, ReadOptions()))
        texts, trained = [each.text for each in documents], {}
        for form, options in ({"trained": None} | VARIANTS).items():
            path = model if options is None else folder / "exported"
            if options is not None:
                lattice_train.export(model, path, **options)
            tagger, scorer = lattice_train.Tagger.load(path, device="cpu"), Scorer()
            tagger(texts[:2])
            start, predictions = time.process_time(), tagger(texts)
            pace, found = sum(map(len, texts)) / (time.process_time() - start), {}
            for i, (document, prediction) in enumerate(zip(documents, predictions, strict=True)):
                scorer.add(document.entities, prediction.entities)
                found |= {(i, e.start, e.end, e.label): e.score for e in prediction.entities}
            trained = trained or found
            changes = [abs(found[key] - trained[key]) for key in found.keys() & trained.keys()]
            size = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
            print(
                f"| {model.name} | {form} | {size / 1e6:.1f} MB | {100 * scorer.scores()['f1']:.2f}"
                f" | {len(found.keys() ^ trained.keys())} of {len(trained):,}"
                f" | {sum(changes) / len(changes):.4f} | {pace:,.0f} |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    timing, scoring = commands.add_parser("speed"), commands.add_parser("accuracy")
    timing.add_argument("old", type=Path)
    timing.add_argument("--model", type=Path)
    timing.add_argument(
        "--only", choices=["sentences", "line", "large"], help="run one of the jobs"
    )
    timing.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    timing.set_defaults(job=speed)
    scoring.add_argument("pairs", type=Path, nargs="+", metavar="MODEL DATA")
    scoring.set_defaults(job=accuracy)
    args = parser.parse_args()
    with scratch() as folder:
        args.job(Path(folder), args)


if __name__ == "__main__":
    main()
