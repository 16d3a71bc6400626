"""The table of docs/results.md: each row trained with several seeds, and scored on test.

Every run is the plain command on one thread. Finished runs in the work folder are kept, so the
script can be stopped and started again. They are reused only with the same code, data and options.
"""

import argparse
import hashlib
import json
import os
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from benchmarks.measure import LATTICE, input_path

BERT = "google-bert/bert-base-chinese"
FLAT_CORPORA = ("resume", "weibo", "cluener")
CORPORA = (*FLAT_CORPORA, "cmeee")
# These have no labelled test split: dev stands in, and epochs are chosen on a part of train.
DEV_AS_TEST = {"cluener": "json", "cmeee": "txt"}
WORK = Path(__file__).with_name("work")
SOURCES = [Path(__file__).parents[1] / root for root in ("lattice", "train", "cli")]


@dataclass(frozen=True)
class Row:
    name: str
    options: str
    corpora: tuple[str, ...] = CORPORA
    seeds: int = 3
    build: tuple[object, ...] = ()
    files: tuple[object, ...] = ()  # for `build`, in place of the corpus's folder


def from_scratch(name: str, options: str = "") -> Row:
    options = f"--recipe {name.split()[0]} --size tiny --epochs 3 {options}"
    return Row(f"{name}, scratch", options, ("resume",), 1)


ROWS = [
    Row("flat", ""),
    Row("flat, CRF", "--set decoder=crf", ("cmeee",)),
    Row("bert-flat", "--recipe bert-flat", FLAT_CORPORA),
    Row("bert-flat, one seed", "--recipe bert-flat", ("cmeee",), 1),
    Row("best", "--recipe best", FLAT_CORPORA),
    Row("flat, no lexicon", "--set lexicon=false", ("weibo", "cluener")),
    Row("flat, BERT's characters", "", ("resume", "weibo"), build=("--char-vectors", BERT)),
    Row("flat, five epochs", "--epochs 5", ("resume",), 1),
    Row("flat-paper", "--recipe flat-paper", ("resume",), 1),
    Row("bilstm", "--recipe bilstm", ("resume", "weibo"), 1),
    Row("bert", "--recipe bert", ("resume", "weibo"), 1),
    from_scratch("transformer"),
    from_scratch("transformer with random embeddings", "--set char_vectors=false"),
    *map(from_scratch, ("bert", "nezha", "nezha-inline", "bert-flat", "nezha-flat")),
]


def lattice(*arguments: object) -> tuple[str, float]:
    """Run a command on one thread: its output, and the CPU seconds that it took."""
    command = [*LATTICE, *map(str, arguments)]
    env = os.environ | {"OMP_NUM_THREADS": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=env, text=True, **pipes) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed:\n{output}")
    return output, usage.ru_utime + usage.ru_stime


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def current(work: Path, names: tuple[str, ...] = CORPORA) -> Path:
    """The folder in `work` for the runs of this source, these libraries and these input files."""
    sources = sorted(path for root in SOURCES for path in root.rglob("*") if path.is_file())
    code = [(path.name, path.read_bytes()) for path in sources if "__pycache__" not in path.parts]
    corpora = (path for name in names for path in (input_path("LATTICE_DATA") / name).glob("*"))
    files = [input_path("LATTICE_VECTORS"), *sorted(corpora)]
    inputs = [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    folder = work / digest(code, inputs, version("torch"), version("numpy"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def dataset(work: Path, corpus: str, options: tuple = (), files: tuple = ()) -> Path:
    folder = input_path("LATTICE_DATA") / corpus
    output, files = work / f"{corpus}-{digest(*options, *files)}", files or (folder,)
    if (suffix := DEV_AS_TEST.get(corpus)) and files == (folder,):
        files = ("--train", folder / f"train.{suffix}", "--test", folder / f"dev.{suffix}")
    with FileLock(work / "build.lock"):
        if not output.exists():
            lattice("build", "--gaz", input_path("LATTICE_VECTORS"), *options, *files, "-o", output)
    return output


def model_folder(work: Path, name: str, corpus: str, seed: int) -> Path:
    return work / "-".join([corpus, *name.replace(",", "").replace("'", "").split(), str(seed)])


def result(work: Path, row: Row, corpus: str, seed: int) -> dict:
    model = model_folder(work, row.name, corpus, seed)
    record = model.with_name(f"{model.name}.json")
    options = digest(row.options, row.build, row.files)
    with FileLock(f"{record}.lock"):
        if not record.exists() or json.loads(record.read_text())["options"] != options:
            record.unlink(missing_ok=True)
            data = dataset(work, corpus, row.build, row.files)
            _, seconds = lattice("train", data, "-o", model, "--seed", seed, *row.options.split())
            scores, _ = lattice("evaluate", model, data, "--split", "test", "--json")
            epochs = map(json.loads, (model / "metrics.jsonl").read_text().splitlines())
            dev = max(epoch["dev_f1"] for epoch in epochs)
            test = json.loads(scores.splitlines()[-1])
            figures = {"dev": dev, "test": test["f1"], "labels": test["labels"], "seconds": seconds}
            record.write_text(json.dumps(figures | {"options": options}))
    return json.loads(record.read_text())


def summary(results: list[dict[str, float]]) -> str:
    def shown(split: str) -> str:
        scores = [100 * each[split] for each in results]
        spread = f" ± {statistics.stdev(scores):.2f}" if len(scores) > 1 else ""
        return f"{statistics.mean(scores):.2f}{spread}"

    minutes = statistics.median(each["seconds"] for each in results) / 60
    return f"{len(results)} | {shown('dev')} | {shown('test')} | {minutes:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=WORK)
    parser.add_argument("--row", action="append", choices=[row.name for row in ROWS])
    parser.add_argument("--corpus", action="append", choices=CORPORA)
    parser.add_argument("--seeds", type=int, default=3, help="at most this many for each row")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    work = current(args.work)

    print("| Model | Corpus | Seeds | Dev F1 | Test F1 | CPU minutes |\n|---|---|---|---|---|---|")
    with ThreadPoolExecutor(args.jobs) as pool:
        runs = {
            (row.name, corpus): [
                pool.submit(result, work, row, corpus, seed)
                for seed in range(min(row.seeds, args.seeds))
            ]
            for row in ROWS
            for corpus in row.corpora
            if row.name in (args.row or [row.name]) and corpus in (args.corpus or CORPORA)
        }
        for (name, corpus), seeds in runs.items():
            print(f"| {name} | {corpus} | {summary([run.result() for run in seeds])} |", flush=True)


if __name__ == "__main__":
    main()
