"""The benchmarks' inputs, and the work folder, which keeps every finished command."""

import argparse
import hashlib
import json
import os
import sys
from collections.abc import Iterable, Mapping
from functools import cached_property
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock

from benchmarks.measure import LATTICE, Usage, run
from lattice import Document, read_corpus

ROOT = Path(__file__).parents[1]
SOURCES = [ROOT / name for name in ("lattice", "train", "cli")]
QUICK_DOCUMENTS = 200

Splits = Mapping[str, list[Document]]


def _three(pattern: str) -> dict[str, str]:
    return {split: pattern.format(split) for split in ("train", "dev", "test")}


# Where there is no labelled test split, dev stands in, and a part of train chooses the epoch.
CORPORA = {
    "resume": _three("resume/{}.char.bmes"),
    "weibo": _three("weibo/weiboNER_2nd_conll.{}"),
    "cluener": {"train": "cluener/train.json", "test": "cluener/dev.json"},
    "cmeee": {"train": "cmeee/train.txt", "test": "cmeee/dev.txt"},
    "queries": _three("queries/{}.bio"),
    "uner": _three("uner/{}.iob2"),
    "msra": {"test": "formats/msra-test.bio"},
}


def add_model_option(parser: argparse.ArgumentParser, meaning: str) -> None:
    def named_folder(text: str) -> tuple[str, Path]:
        name, folder = text.split("=", 1)
        corpus, _ = name.split("/")
        if corpus not in CORPORA or not Path(folder).is_dir():
            raise argparse.ArgumentTypeError(f"{text} needs one of {[*CORPORA]}, and a folder")
        return name, Path(folder)

    shape = {"metavar": "CORPUS/RECIPE=FOLDER", "action": "append", "default": []}
    parser.add_argument("--model", type=named_folder, help=f"{meaning}. Repeatable", **shape)


def input_path(variable: str) -> Path:
    if not os.environ.get(variable):
        sys.exit(f"Set {variable}: docs/results.md says what the benchmarks read.")
    return Path(os.environ[variable])


def digest(*parts: object) -> str:
    """A hash in which a path stands for its file's size and time, or its folder's manifests'."""

    def state(part: object) -> object:
        if not isinstance(part, Path):
            return part
        files = sorted(part.glob("*.json")) if part.is_dir() else [part]
        return [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files]

    return hashlib.sha256(repr([*map(state, parts)]).encode()).hexdigest()[:12]


class Work:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.quick, self.folder = options, options.quick, options.work
        self.given: dict[str, Path] = dict(getattr(options, "model", []))
        self.folder.mkdir(parents=True, exist_ok=True)

    def scratch(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(dir=self.folder)

    def file(self, name: str) -> Path:
        return input_path("LATTICE_DATA") / name

    def documents(self, name: str) -> list[Document]:
        return list(islice(read_corpus(self.file(name)), QUICK_DOCUMENTS if self.quick else None))

    def corpus(self, name: str) -> Splits:
        return {split: self.documents(file) for split, file in CORPORA[name].items()}

    def texts(self, corpus: str, split: str) -> list[str]:
        return [document.text for document in self.documents(CORPORA[corpus][split])]

    def written(self, name: str, content: str) -> Path:
        """A file that is named for its content, so that the runs made from it are found again."""
        path = self.folder / "inputs" / digest(content) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            unfinished = path.with_suffix(f".{os.getpid()}")
            unfinished.write_text(content, "utf-8")
            unfinished.replace(path)
        return path

    def corpus_file(self, documents: Iterable[Document]) -> Path:
        def record(document: Document) -> dict[str, Any]:
            if document.entities is None:
                return {"text": document.text}
            spans = [[entity.start, entity.end, entity.label] for entity in document.entities]
            return {"text": document.text, "label": spans}

        return self.written("corpus.jsonl", "\n".join(json.dumps(record(d)) for d in documents))

    @cached_property
    def _code(self) -> str:
        paths = sorted(path for root in SOURCES for path in root.rglob("*") if path.is_file())
        files = [(path.name, path.read_bytes()) for path in paths if path.suffix != ".pyc"]
        return digest([f for f in files if not f[0].endswith((".nbi", ".nbc"))], version("torch"))

    def once(self, command: str, *arguments: object) -> tuple[Path, Usage]:
        """The folder and the usage of a `lattice` command. It is run unless it has finished before
        with the same code, input files and options."""
        folder = self.folder / self._code / f"{command}-{digest(*arguments)}"
        record = folder.with_suffix(".json")
        folder.parent.mkdir(exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not record.exists():
                output = ["--json"] if command in ("evaluate", "audit") else ["-o", folder]
                overwrite = ["--overwrite"] * folder.exists()  # what a stopped run has left
                usage = run(*LATTICE, command, *arguments, *output, *overwrite)
                record.write_text(json.dumps({"arguments": [*map(str, arguments)], "usage": usage}))
        return folder, Usage(*json.loads(record.read_text())["usage"])

    def dataset(self, splits: Splits, *options: object) -> Path:
        files = [part for s in splits for part in (f"--{s}", self.corpus_file(splits[s]))]
        vectors = input_path("LATTICE_VECTORS")
        return self.once("build", "--gaz", vectors, "--offsets=code-points", *files, *options)[0]

    def train(self, dataset: Path, *options: object, seed: int = 0) -> tuple[Path, Usage]:
        return self.once("train", dataset, *options, f"--seed={seed}", *["--epochs=1"] * self.quick)

    def model(self, name: str) -> Path:
        """CORPUS/RECIPE: the folder of --model, or else seed 0, trained here."""
        if name in self.given:
            return self.given[name]
        corpus, recipe = name.split("/")
        return self.train(self.dataset(self.corpus(corpus)), f"--recipe={recipe}")[0]

    def exported(self, name: str) -> Path:
        model = self.model(name)
        return model if any(model.glob("*.onnx")) else self.once("export", model)[0]
