"""A BERT's input embeddings as character vectors, read without torch."""

import re
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lattice.errors import LatticeError
from lattice.io import hub
from lattice.io.files import StrPath
from lattice.lexicon.formats.binary_vectors import finite_rows
from lattice.lexicon.formats.entries import Entries, Tally, decoded
from lattice.lexicon.formats.tensors import read_tensor
from lattice.lexicon.sources import SourceFile

_VOCABULARY = "vocab.txt"
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_EMBEDDINGS = "embeddings.word_embeddings.weight"
_HUB_NAME = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_FILE_SUFFIX = re.compile(r"\.[A-Za-z]\w*$")


@dataclass(frozen=True)
class BertSource(SourceFile):
    """`path` is the weights, and the vocabulary lies beside them."""

    title: str = ""

    @property
    def name(self) -> str:
        return self.title

    def companions(self) -> list[Path]:
        return [self.path.with_name(_VOCABULARY)]

    def entries(self, tally: Tally) -> Generator[Entries, None, None]:
        tally.file, tally.format, tally.encoding = str(self.path), "bert", "utf-8"
        [vocabulary] = self.companions()
        lines = vocabulary.read_bytes().replace(b"\r\n", b"\n").removesuffix(b"\n")
        tokens, matrix = decoded(lines + b"\n"), read_tensor(self.path, _EMBEDDINGS)
        if matrix.ndim != 2 or len(matrix) < len(tokens):
            raise LatticeError(
                f"has {len(tokens):,} entries, but the embeddings have shape {matrix.shape}",
                "Use the vocabulary that came with these weights.",
                vocabulary,
            )
        tally.check_width(matrix.shape[1])
        numbers = np.arange(1, len(tokens) + 1)
        yield from finite_rows(Entries(tokens, numbers, matrix[: len(tokens)]), tally)


def character_source(given: StrPath, skip_bad_rows: bool) -> SourceFile:
    """What --char-vectors names: a vector file, a BERT's folder, or a BERT on the hub."""
    path = Path(given)
    if path.is_dir():
        weights = next((path / name for name in _WEIGHTS if (path / name).is_file()), None)
        if weights is None or not (path / _VOCABULARY).is_file():
            hint = f"A BERT's folder holds {_VOCABULARY}, and {' or '.join(_WEIGHTS)}."
            raise LatticeError("not a BERT's folder", hint, path)
        return BertSource(weights, "bert", skip_bad_rows=skip_bad_rows, title=path.resolve().name)
    name = str(given)
    if path.exists() or _FILE_SUFFIX.search(name) or not _HUB_NAME.fullmatch(name):
        return SourceFile(path, skip_bad_rows=skip_bad_rows)
    return BertSource(_from_hub(name), "bert", skip_bad_rows=skip_bad_rows, title=name)


def _from_hub(name: str) -> Path:
    """The path of a model's weights, downloaded with its vocabulary unless both are at hand."""
    vocabulary = hub.fetch(name, [_VOCABULARY])
    if vocabulary and (weights := hub.fetch(name, _WEIGHTS, vocabulary.parent.name)):
        return weights
    hint = f"A BERT has {_VOCABULARY}, and {' or '.join(_WEIGHTS)}."
    raise LatticeError("this model on the hub is not a BERT", hint, name)
