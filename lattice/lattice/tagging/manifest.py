"""A trained model's folder and its `model.json`, as far as they can be read without torch."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from lattice.io.files import sha256, write_text
from lattice.io.manifests import Count, FileName, FolderFormat, Positive
from lattice.lexicon.lexicon import Lexicon
from lattice.tagging.features import MOST_LABELS
from lattice.tagging.nesting import SpanLimits
from lattice.tagging.profile import TextProfile

WEIGHTS, METRICS, VOCAB, LEXICON = "model.safetensors", "metrics.jsonl", "vocab.txt", "lexicon"
CHECKPOINT = "checkpoint.safetensors"
_ENTRIES = frozenset({WEIGHTS, METRICS, VOCAB, LEXICON, CHECKPOINT})
MODEL = FolderFormat(
    "model", "model.json", 2, _ENTRIES, "lattice train", frozenset({METRICS, CHECKPOINT})
)


class Training(Struct):
    """How a model was made."""

    # A recipe's name, or its file as the user gave it. The file is never opened from here.
    recipe: Annotated[str, Meta(pattern=r"^(?!\.\.[/\\])|\.\w+\Z")]
    changes: dict[str, Any]  # the user's, to the recipe
    dataset: str  # its fingerprint
    checkpoint: str | None  # the pretrained backbone's fingerprint
    best_epoch: Positive
    finished: bool
    init: str | None = None  # the hash of the weights that it started from
    teachers: list[str] = []  # the fingerprint of each that `settings.teacher` names
    unlabelled: str | None = None  # the raw text's fingerprint


class ModelRecord(Struct):
    labels: Annotated[list[str], Meta(min_length=1)]
    max_chars: Positive
    max_tokens: Positive
    settings: dict[str, Any]  # `lattice_train` holds the schemas of these two
    backbone: dict[str, Any] | None
    training: Training
    lexicon: str  # its fingerprint
    sha256: dict[FileName, str]
    text: TextProfile | None = None  # 0.1.0 stored none
    word_labels: Annotated[list[str], Meta(max_length=MOST_LABELS)] = []
    spans: SpanLimits | None = None  # of a span decoder

    def __post_init__(self) -> None:
        for name in (WEIGHTS, VOCAB) if self.backbone else (WEIGHTS,):
            if name not in self.sha256:
                raise ValueError(f"sha256 lacks {name}")

    def verify(self, folder: Path) -> Lexicon:
        """Check the files beside the record against their hashes, and open the lexicon."""
        for name, expected in self.sha256.items():
            if not (folder / name).is_file():
                raise MODEL.damaged(folder / name, "it is missing")
            if sha256(folder / name) != expected:
                raise MODEL.damaged(folder / name, f"its hash is not the one in {MODEL.record}")
        return self.open_lexicon(folder)

    def open_lexicon(self, folder: Path) -> Lexicon:
        if not (folder / LEXICON).is_dir():
            raise MODEL.damaged(folder / LEXICON, "it is missing")
        lexicon = Lexicon.open(folder / LEXICON)
        if lexicon.fingerprint != self.lexicon:
            raise MODEL.damaged(folder / LEXICON, "the model was trained with another lexicon")
        return lexicon


def write_metrics(folder: Path, epochs: Sequence[Mapping[str, float]]) -> None:
    write_text(folder / METRICS, "".join(json.dumps(epoch) + "\n" for epoch in epochs))


def read_metrics(folder: Path) -> list[dict[str, float]]:
    path = folder / METRICS
    lines = path.read_bytes().splitlines() if path.exists() else []
    try:
        return [msgspec.json.decode(line, type=dict[str, Count | float]) for line in lines]
    except ValueError as error:
        raise MODEL.damaged(path, str(error)) from None
