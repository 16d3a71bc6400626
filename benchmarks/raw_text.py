"""The tables of docs/raw-text.md: what raw text adds, teacher beside student, and memory.

Runs are kept in the work folder, as in `benchmarks.accuracy`. On one core, the Weibo rows take
about two hours, most of it the teacher's pass.
"""

import argparse
import gzip
import time
from pathlib import Path

import torch

from benchmarks import accuracy
from benchmarks.accuracy import Row, lattice
from benchmarks.dictionaries import written
from benchmarks.measure import LATTICE, input_path, scratch, whole_process
from lattice import Dataset
from lattice.tagging.scoring import Scorer
from lattice_train import Tagger

CORPORA = ("weibo", "queries")
FEW = 6000  # posts
TEACHER = Row("bert-flat", "--recipe bert-flat", CORPORA, 1)
STUDENT = "flat taught"
TINY = "width=16 heads=1 feed_forward=16 recurrent=false pool=false batch_size=128 gold_share=0"


def raw_file(corpus: str) -> Path:
    return input_path("LATTICE_DATA") / "raw" / f"{corpus}.txt.gz"


def raw_lines(corpus: str) -> list[str]:
    return gzip.decompress(raw_file(corpus).read_bytes()).decode().removesuffix("\n").split("\n")


def gains(work: Path, corpus: str, seeds: int) -> None:
    """The first student's minutes include the teacher's pass, so the table gives the median."""
    taught = f"--teacher {accuracy.model_folder(work, TEACHER.name, corpus, 0)} --unlabelled"
    rows = [Row("flat", ""), TEACHER]
    if corpus == "weibo":
        few, bigrams = written(work / "few.txt", raw_lines(corpus)[:FEW]), work / "bigrams.vec"
        lattice("vectors", raw_file(corpus), "--unit", "bigram", "-o", bigrams)
        rows.append(Row("flat, own bigrams", "", seeds=1, build=("--bigram-vectors", bigrams)))
        rows.append(Row(f"{STUDENT}, {FEW} posts", f"{taught} {few}"))
    for row in (*rows, Row(STUDENT, f"{taught} {raw_file(corpus)}")):
        results = [accuracy.result(work, row, corpus, n) for n in range(min(row.seeds, seeds))]
        print(f"| {row.name} | {corpus} | {accuracy.summary(results)} |", flush=True)


def side_by_side(data: Path, teacher: Path, student: Path) -> None:
    """Test F1, the folder's size, and the characters that one thread tags in a CPU second."""
    torch.set_num_threads(1)
    test = list(Dataset(data).documents("test"))
    texts = [document.text for document in test]
    print("| Model | Test F1 | Size | Characters a second |\n|---|---|---|---|")
    with scratch() as folder:
        whole, small = Path(folder, "whole"), Path(folder, "small")
        lattice("export", student, "-o", whole)
        lattice("export", student, "-o", small, "--max-words", 100_000, "--int8")
        models = {"teacher": teacher, "student": student, "exported": whole, "small": small}
        for name, model in models.items():
            size = sum(path.stat().st_size for path in model.rglob("*") if path.is_file())
            tagger, rounds, scorer = Tagger.load(model, device="cpu"), [], Scorer()
            tagger(texts[:5])
            while sum(rounds) < 3:
                start = time.process_time()
                predictions = tagger(texts)
                rounds.append(time.process_time() - start)
            for document, prediction in zip(test, predictions, strict=True):
                scorer.add(document.entities, prediction.entities)
            f1, speed = scorer.scores()["f1"], sum(map(len, texts)) / min(rounds)
            print(f"| {name} | {100 * f1:.2f} | {size / 1e6:,.0f} MB | {speed:,.0f} |", flush=True)


def memory(data: Path) -> None:
    """A tiny teacher and student, so that the raw text's share of the memory shows."""
    options = ["--epochs=1", "--device=cpu", *(f"--set={each}" for each in TINY.split())]
    lines = raw_lines("weibo")[: 2 * FEW]
    print("| Raw characters | Peak memory |\n|---|---|")
    with scratch() as name:
        folder = Path(name)
        lattice("train", data, "-o", folder / "teacher", *options)
        for times in (1, 10):
            # Each copy is rotated, or the cache would know it.
            texts = [line[turn:] + line[:turn] for turn in range(times) for line in lines]
            raw = written(folder / "raw.txt", texts)
            command = *LATTICE, "train", data, "-o", folder / "student", *options
            _, peak = whole_process(
                (*command, "--teacher", folder / "teacher", "--unlabelled", raw),
                {"LATTICE_CACHE": folder / f"cache-{times}", "OMP_NUM_THREADS": 1},
            )
            print(f"| {sum(map(len, texts)):,} | {peak / 1e6:,.0f} MB |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=("gains", "side-by-side", "memory"))
    parser.add_argument("--work", type=Path, default=accuracy.WORK)
    parser.add_argument("--corpus", action="append", choices=CORPORA)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--models", type=Path, nargs=2, help="a teacher and a student of Weibo")
    args = parser.parse_args()
    work = accuracy.current(args.work, CORPORA)
    if args.table == "gains":
        print("| Model | Corpus | Seeds | Dev F1 | Test F1 | CPU minutes |\n" + "|---" * 6 + "|")
        for corpus in args.corpus or CORPORA:
            gains(work, corpus, args.seeds)
    elif args.table == "memory":
        memory(accuracy.dataset(work, "weibo"))
    else:
        trained = (accuracy.model_folder(work, n, "weibo", 0) for n in (TEACHER.name, STUDENT))
        side_by_side(accuracy.dataset(work, "weibo"), *(args.models or trained))


if __name__ == "__main__":
    main()
