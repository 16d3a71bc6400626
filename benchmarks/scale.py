"""How time and memory grow: each job beside a smaller one of its kind."""

import csv
import random
from itertools import cycle, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measure import LATTICE, Usage, rounded, row, run, take_turns
from benchmarks.work import CORPORA, ROOT, Work, input_path
from lattice import Linker

DICTIONARY = ROOT / "fixtures" / "dictionary.csv"


def _report(job: str, usage: Usage) -> None:
    memory = rounded(usage.megabytes, " MB")
    row({"Job": job, "Seconds": rounded(usage.seconds), "Largest process": memory})


def build(work: Work) -> None:
    """Resume's train file, over and over, on all cores."""
    vectors, corpus = input_path("LATTICE_VECTORS"), work.corpus("resume")
    work.dataset(corpus)  # so that the lexicon is cached
    lines = work.corpus_file(corpus["train"]).read_text("utf-8") + "\n"
    for copies in (1, 10) if work.quick else (80, 800):
        with work.scratch() as name:
            with (file := Path(name, "train.jsonl")).open("w") as opened:
                opened.writelines([lines] * copies)
            usage = run(*LATTICE, "build", "--gaz", vectors, file, "-o", Path(name, "data"))
        _report(f"Build {copies * sum(len(d.text) for d in corpus['train']):,} characters", usage)


def predict(work: Work) -> None:
    """Parquet to Parquet, by a dictionary, so that reading and writing are most of the work."""
    texts = [document.text[:12] for document in work.documents(CORPORA["resume"]["train"])]
    group = pa.table({"text": list(islice(cycle(texts), 1000 if work.quick else 100_000))})
    for groups in (10, 100):
        with work.scratch() as name:
            with pq.ParquetWriter(file := Path(name, "in.parquet"), group.schema) as writer:
                for _ in range(groups):
                    writer.write_table(group)
            usage = run(*LATTICE, "predict", DICTIONARY, file, "-o", Path(name, "out.parquet"))
        _report(f"Predict {groups * len(group):,} rows", usage)


def linking(work: Work) -> None:
    """The procedures' codes, alone and among made-up entries that splice two of their names."""
    header, *real = csv.reader(work.file("procedures/codes.csv").open(encoding="utf-8-sig"))
    lines = work.file("procedures/dev.tsv").read_text("utf-8").splitlines()[1:]
    mentions, chance = list({line.split("\t")[0] for line in lines}), random.Random(0)
    names = [entry[1] for entry in real]
    for size in (len(real), 2 * len(real) if work.quick else 1_000_000):
        made: dict[str, None] = {}
        while len(real) + len(made) < size:
            first, second = chance.choices(names, k=2)
            made[first[: len(first) // 2 + 1] + second[len(second) // 2 :]] = None
        with work.scratch() as name:
            with (file := Path(name, "codes.csv")).open(
                "w", encoding="utf-8", newline=""
            ) as opened:
                spliced = ([f"X{number}", term, real[0][2], ""] for number, term in enumerate(made))
                csv.writer(opened).writerows([header, *real, *spliced])
            one = work.written("one.txt", mentions[0])
            usage = run(*LATTICE, "predict", DICTIONARY, one, "--link", file)
            linker = Linker.load(file)
        seconds = take_turns({"link": lambda linker=linker: linker(mentions)}, 2)["link"]
        first_use = {
            "First use": rounded(usage.seconds, " s"),
            "Peak": rounded(usage.megabytes, " MB"),
        }
        row(
            {
                "Entries": f"{size:,}",
                **first_use,
                "Mentions a second": rounded(len(mentions) / seconds),
            }
        )


PARTS = {"build": build, "predict": predict, "linking": linking}
