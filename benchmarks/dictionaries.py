"""Two tables of docs/results.md: what a dictionary adds, and what `--labels-per-file` does."""

import argparse
import json
import random
import statistics
from pathlib import Path

import lattice
from benchmarks import accuracy
from benchmarks.accuracy import Row
from benchmarks.measure import input_path

NEW_LABEL = "pp"  # brands


def written(path: Path, lines: list[str]) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def dictionary_rows(data: Path, work: Path) -> list[Row]:
    queries, medical = data / "dictionaries" / "queries.tsv", data / "dictionaries" / "medical.csv"
    terms = [line.split("\t")[0] for line in queries.read_text("utf-8").splitlines()]
    words = written(work / "queries-words.txt", terms)
    # CMeEE's dev stands in as test, so other texts of its train choose the epoch.
    texts = (data / "cmeee" / "train.txt").read_text("utf-8").removesuffix("\n").split("\n")
    random.Random(0).shuffle(texts)
    sample = (
        *("--train", written(work / "cmeee-train.txt", texts[:1000])),
        *("--dev", written(work / "cmeee-held-out.txt", texts[1000:1300])),
        *("--test", data / "cmeee" / "dev.txt"),
    )
    return [
        Row("no dictionary", "", ("queries",)),
        Row("dictionary", "", ("queries",), build=("--gaz", queries)),
        Row("word list", "", ("queries",), build=("--gaz", words)),
        Row("not hidden", "--set hide_terms=false", ("queries",), 1, ("--gaz", queries)),
        Row("no dictionary", "", ("cmeee",), files=sample),
        Row("dictionary", "", ("cmeee",), build=("--gaz", medical), files=sample),
    ]


def label_rows(data: Path, work: Path) -> list[Row]:
    """Every third text of train is new. The others lose their entities of one label."""
    lines: dict[str, list[str]] = {"old": [], "new": []}
    for number, document in enumerate(lattice.read_corpus(data / "queries" / "train.bio")):
        age = "old" if number % 3 else "new"
        kept = [e for e in document.entities if age == "new" or e.label != NEW_LABEL]
        spans = [[e.start, e.end, e.label] for e in kept]
        lines[age].append(json.dumps({"text": document.text, "label": spans}))
    old, new = (("--train", written(work / f"queries-{age}.jsonl", lines[age])) for age in lines)
    rest = ("--dev", data / "queries" / "dev.bio", "--test", data / "queries" / "test.bio")
    return [
        Row("new alone", "", ("queries",), files=(*new, *rest)),
        Row("per file", "", ("queries",), build=("--labels-per-file",), files=(*old, *new, *rest)),
        Row("joined", "", ("queries",), 1, files=(*old, *new, *rest)),
    ]


def by_label(results: list[dict]) -> str:
    """Mean test F1 of the new label, and of the old ones together."""

    def f1(result: dict, new: bool) -> float:
        chosen = [s for name, s in result["labels"].items() if (name == NEW_LABEL) == new]
        return (
            200
            * sum(s["correct"] for s in chosen)
            / sum(s["gold"] + s["predicted"] for s in chosen)
        )

    return " | ".join(
        f"{statistics.mean(f1(r, new) for r in results):.2f}" for new in (True, False)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=accuracy.WORK)
    work = accuracy.current(parser.parse_args().work, ("queries", "cmeee", "dictionaries"))
    data = input_path("LATTICE_DATA")

    def results(row: Row) -> list[dict]:
        return [accuracy.result(work, row, *row.corpora, seed) for seed in range(row.seeds)]

    print("| Row | Corpus | Seeds | Dev F1 | Test F1 | CPU minutes |\n|---|---|---|---|---|---|")
    for row in dictionary_rows(data, work):
        print(f"| {row.name} | {row.corpora[0]} | {accuracy.summary(results(row))} |", flush=True)
    print("\n| Row | New label | Old labels |\n|---|---|---|")
    for row in label_rows(data, work):
        print(f"| {row.name} | {by_label(results(row))} |", flush=True)


if __name__ == "__main__":
    main()
