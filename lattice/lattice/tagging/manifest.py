"""The folders of trained and exported models, as far as they can be read with no back end."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta, Struct

from lattice.decoding.nesting import SpanLimits
from lattice.errors import LatticeError
from lattice.features.profile import TextProfile
from lattice.features.tokens import MOST_LABELS
from lattice.io.files import sha256, write_text
from lattice.io.manifests import Count, FileName, FolderFormat, Positive
from lattice.lexicon.arrays import digest
from lattice.lexicon.lexicon import Lexicon

WEIGHTS, METRICS, VOCAB, LEXICON = "model.safetensors", "metrics.jsonl", "vocab.txt", "lexicon"
CHECKPOINT = "checkpoint.safetensors"
_ENTRIES = frozenset({WEIGHTS, METRICS, VOCAB, LEXICON, CHECKPOINT})
MODEL = FolderFormat(
    "model", "model.json", 2, _ENTRIES, "lattice train", frozenset({METRICS, CHECKPOINT})
)
NETWORK, ARRAYS, RULES = "network.onnx", "arrays.safetensors", ("always.csv", "never.csv")
EXPORTED = FolderFormat(
    "exported model",
    "export.json",
    2,
    frozenset({NETWORK, ARRAYS, VOCAB, LEXICON, *RULES, "link.csv", "options.json"}),
    "lattice export",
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


class Record(Struct):
    """What the records of trained and exported models share."""

    kind: ClassVar[FolderFormat]

    labels: Annotated[list[str], Meta(min_length=1)]
    max_chars: Positive
    max_tokens: Positive
    lexicon: str  # its fingerprint
    sha256: dict[FileName, str]

    def verify(self, folder: Path) -> Lexicon:
        """Check the files beside the record against their hashes, and open the lexicon."""
        for name, expected in self.sha256.items():
            if not (folder / name).is_file():
                raise self.kind.damaged(folder / name, "it is missing")
            if sha256(folder / name) != expected:
                raise self.kind.damaged(
                    folder / name, f"its hash is not the one in {self.kind.record}"
                )
        return self.open_lexicon(folder)

    def open_lexicon(self, folder: Path) -> Lexicon:
        if not (folder / LEXICON).is_dir():
            raise self.kind.damaged(folder / LEXICON, "it is missing")
        lexicon = Lexicon.open(folder / LEXICON)
        if lexicon.fingerprint != self.lexicon:
            raise self.kind.damaged(folder / LEXICON, "the model was trained with another lexicon")
        return lexicon

    def _require(self, *names: str) -> None:
        for name in names:
            if name not in self.sha256:
                raise ValueError(f"sha256 lacks {name}")


class ModelRecord(Record):
    kind = MODEL

    settings: dict[str, Any]  # `lattice_train` holds the schemas of these two
    backbone: dict[str, Any] | None
    training: Training
    text: TextProfile | None = None  # 0.1.0 stored none
    word_labels: Annotated[list[str], Meta(max_length=MOST_LABELS)] = []
    spans: SpanLimits | None = None  # of a span decoder

    def __post_init__(self) -> None:
        self._require(WEIGHTS, *([VOCAB] if self.backbone else []))
        if (self.settings.get("decoder") in ("span", "joint")) != bool(self.spans):
            raise ValueError("spans does not go with settings.decoder")
        if self.spans:
            self.spans.check(self.labels, self.max_chars)


class ExportRecord(Record):
    kind = EXPORTED

    text: TextProfile
    word_labels: Annotated[list[str], Meta(max_length=MOST_LABELS)]
    uses_words: bool
    uses_char_vectors: bool
    trained_sources: Positive  # the lexicon's first sources; the rest were added in exporting
    int8: bool
    rule_folding: list[Literal["lowercase", "fold_digits"]] = []  # format 1 had no options.json

    def __post_init__(self) -> None:
        self._require(NETWORK, ARRAYS)

    @classmethod
    def read(cls, folder: Path) -> "ExportRecord":
        """The network has these values built in, so a record that was edited is refused."""
        stored = EXPORTED.read(folder)
        record = EXPORTED.validate(folder, stored, cls)
        fields = {k: v for k, v in stored.items() if not k.startswith(("format", "fingerprint"))}
        if stored.get("fingerprint") != digest(fields):
            raise EXPORTED.damaged(
                folder / EXPORTED.record, "it does not match its own fingerprint"
            )
        return record

    def write(self, folder: Path) -> None:
        fields = msgspec.to_builtins(self)
        EXPORTED.write(folder, {"fingerprint": digest(fields), **fields})

    def open_lexicon(self, folder: Path) -> Lexicon:
        try:
            return super().open_lexicon(folder)
        except LatticeError as error:  # whose hint may be to build the lexicon again
            raise LatticeError(error.cause, EXPORTED.damaged(folder, "").hint, error.file) from None


def record_of(folder: Path) -> ModelRecord | ExportRecord:
    """That of a trained or an exported model."""
    if is_exported(folder):
        return ExportRecord.read(folder)
    return MODEL.load(folder, ModelRecord)


def is_exported(folder: Path) -> bool:
    """Also where its record is damaged or lost, so that the error names the right file."""
    has_parts = (folder / EXPORTED.record).exists() or (folder / NETWORK).exists()
    return has_parts and not (folder / MODEL.record).exists()


def write_metrics(folder: Path, epochs: Sequence[Mapping[str, float]]) -> None:
    write_text(folder / METRICS, "".join(json.dumps(epoch) + "\n" for epoch in epochs))


def read_metrics(folder: Path, kind: FolderFormat = MODEL) -> list[dict[str, float]]:
    path = folder / METRICS
    lines = path.read_bytes().splitlines() if path.exists() else []
    try:
        return [msgspec.json.decode(line, type=dict[str, Count | float]) for line in lines]
    except ValueError as error:
        raise kind.damaged(path, str(error)) from None
