"""A BERT's input embeddings as character vectors, read without torch."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lattice.errors import LatticeError
from lattice.io import hub
from lattice.io.files import StrPath
from lattice.lexicon.formats.entries import Entries, ReadLog, decoded, finite_rows
from lattice.lexicon.formats.tensors import read_tensor

VOCABULARY = "vocab.txt"
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_EMBEDDINGS = "embeddings.word_embeddings.weight"
_HUB_NAME = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_FILE_SUFFIX = re.compile(r"\.[A-Za-z]\w*$")


def read_bert(weights: Path, log: ReadLog) -> Iterator[Entries]:
    vocabulary = weights.with_name(VOCABULARY)
    lines = vocabulary.read_bytes().replace(b"\r\n", b"\n").removesuffix(b"\n")
    tokens, matrix = decoded(lines + b"\n"), read_tensor(weights, _EMBEDDINGS)
    if matrix.ndim != 2 or len(matrix) < len(tokens):
        raise LatticeError(
            f"has {len(tokens):,} entries, but the embeddings have shape {matrix.shape}",
            "Use the vocabulary that came with these weights.",
            vocabulary,
        )
    log.check_width(matrix.shape[1])
    numbers = np.arange(1, len(tokens) + 1)
    yield from finite_rows(Entries(tokens, numbers, matrix[: len(tokens)]), log)


def find_bert(given: StrPath) -> tuple[Path, str] | None:
    """The weights and the name of a BERT in a folder or on the hub; None for any other file."""
    path, name = Path(given), str(given)
    if path.is_dir():
        weights = next((path / name for name in _WEIGHTS if (path / name).is_file()), None)
        if weights is None or not (path / VOCABULARY).is_file():
            hint = f"A BERT's folder holds {VOCABULARY}, and {' or '.join(_WEIGHTS)}."
            raise LatticeError("not a BERT's folder", hint, path)
        return weights, path.resolve().name
    if path.exists() or _FILE_SUFFIX.search(name) or not _HUB_NAME.fullmatch(name):
        return None
    return _from_hub(name), name


def _from_hub(name: str) -> Path:
    """The path of a model's weights, downloaded with its vocabulary unless both are at hand."""
    vocabulary = hub.fetch(name, [VOCABULARY])
    if vocabulary and (weights := hub.fetch(name, _WEIGHTS, vocabulary.parent.name)):
        return weights
    hint = f"A BERT has {VOCABULARY}, and {' or '.join(_WEIGHTS)}."
    raise LatticeError("this model on the hub is not a BERT", hint, name)
