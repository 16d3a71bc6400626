"""A built dataset, opened for reading."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lattice.corpus.documents import Document
from lattice.dataset.lattices import Lattices
from lattice.dataset.manifest import (
    DATASET,
    EMBEDDINGS,
    LEXICON,
    VOCAB,
    WORDS,
    FileLabels,
    read_manifest,
)
from lattice.dataset.samples import Sample, WordLabels, entities_of, sample_of
from lattice.dataset.shards import (
    Shard,
    integers,
    parquet_table,
    shard_entities,
    shard_lattices,
    whole_column,
)
from lattice.dataset.vocabulary import Vocabulary
from lattice.errors import LatticeError
from lattice.io.files import StrPath, sha256
from lattice.texts import Floats, Ints

if TYPE_CHECKING:
    from lattice.lexicon.lexicon import Lexicon

__all__ = ["DATASET", "Dataset"]

_ROWS_AT_ONCE = 256  # turned into Python objects together, so that the first sample comes quickly


class Dataset:
    """A folder written by `lattice build`. Its parts are read when first asked for."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self.manifest: dict[str, Any] = read_manifest(self.path)
        self.splits: tuple[str, ...] = tuple(self.manifest["splits"])
        self.labels: tuple[str, ...] = tuple(self.manifest["labels"])
        self.offset: int = self.manifest["offset"]
        self.max_chars: int = self.manifest["settings"]["max_chars"]
        self.max_tokens: int = self.manifest["settings"]["max_tokens"]
        files = self.manifest.get("labels_per_file", ())
        self.labels_per_file = tuple(
            FileLabels(file["file"], file["documents"], file["labels"]) for file in files
        )

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name} {self._split(name)['samples']:,}" for name in self.splits)
        return f"<Dataset {self.path}: {sizes} samples>"

    def __reduce__(self) -> tuple[type["Dataset"], tuple[Path]]:
        return Dataset, (self.path,)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for datasets of equal content, wherever they lie."""
        shards = [shard.sha256 for split in self.splits for shard in self.shards(split)]
        parts = [
            *shards,
            *self.manifest["sha256"].values(),
            self.manifest["lexicon"]["fingerprint"],
            *((file.documents, file.labels) for file in self.labels_per_file),
        ]
        return hashlib.sha256(repr([parts, self.splits, self.labels]).encode()).hexdigest()

    @cached_property
    def lexicon(self) -> "Lexicon":
        from lattice.lexicon.lexicon import Lexicon

        folder = self.path / LEXICON
        if not folder.is_dir():
            raise DATASET.damaged(folder, "it is missing")
        lexicon = Lexicon.open(folder)
        if lexicon.fingerprint != self.manifest["lexicon"]["fingerprint"]:
            raise DATASET.damaged(folder, "it is not the lexicon that the dataset was built with")
        return lexicon

    @cached_property
    def vocabulary(self) -> Vocabulary:
        self._check(VOCAB)
        return Vocabulary.open(self.path / VOCAB)

    @cached_property
    def embeddings(self) -> Floats:
        """Row `id - offset` is a word's vector. Memory-mapped, and read-only."""
        self._check(EMBEDDINGS)
        matrix: Floats = np.load(self.path / EMBEDDINGS, mmap_mode="r")
        return matrix

    @cached_property
    def words(self) -> pa.Table:
        """One row per word id: id, word, count, row, sources; and labels, if any word has one."""
        table = parquet_table(_read(self.path / WORDS, self.manifest["sha256"][WORDS]))
        if table["id"][0].as_py() != self.offset:
            raise DATASET.damaged(self.path / DATASET.record, "offset is wrong")
        return table

    @cached_property
    def word_labels(self) -> WordLabels:
        """By id, the labels that the dictionaries give a word."""
        if "labels" not in self.words.column_names:
            return {}
        every = enumerate(self.words["labels"].to_pylist(), self.offset)
        return {id: tuple(labels) for id, labels in every if labels}

    def labelled(self, split: str) -> bool:
        return bool(self._split(split)["labelled"])

    def entity_types(self, split: str) -> tuple[str, ...]:
        return tuple(sorted(self._split(split)["entity_types"]))

    def longest(self, split: str) -> tuple[int, int]:
        """The most characters, and the most tokens, in one sample."""
        record = self._split(split)
        return record["most_characters"], record["most_tokens"]

    def shards(self, split: str) -> list[Shard]:
        return [
            Shard(self.path / s["path"], s["samples"], s["characters"], s["tokens"], s["sha256"])
            for s in self._split(split)["shards"]
        ]

    def table(self, shard: Shard) -> pa.Table:
        """A shard's rows, checked against its hash and against what the manifest says of them."""
        table = parquet_table(_read(shard.path, shard.sha256))
        name = shard.path.parent.name
        split, sizes = self._split(name), integers(table["n_chars"])
        tokens = np.diff(integers(whole_column(table, "head").offsets))
        sound = {
            "shards": (len(table), sizes.sum()) == (shard.samples, shard.characters),
            "labelled": split["labelled"] == (table["label_ids"].null_count < len(table)),
            "most_characters": sizes.max(initial=0) <= split["most_characters"],
            "most_tokens": tokens.max(initial=0) <= split["most_tokens"],
        }
        for key in sound:
            if not sound[key]:
                raise DATASET.damaged(self.path / DATASET.record, f"splits.{name}.{key} is wrong")
        return table

    def lattices(self, shard: Shard) -> Lattices:
        table = self.table(shard)
        lattices = shard_lattices(table, self.offset, self._lexicon_rows)
        known = self.known_labels(shard.path.parent.name, lattices.doc)
        entities = shard_entities(table, tuple(tag[2:] for tag in self.labels[1::4]))
        return replace(lattices, known_labels=known, entities=entities)

    def known_labels(self, split: str, docs: Ints) -> NDArray[np.bool_] | None:
        """[documents, `entity_types("train")`]: whether each one's file is labelled for each.

        None if all are: in dev and test, and in a dataset built without `labels_per_file`.
        """
        if split != "train" or not self.labels_per_file:
            return None
        ends, known = self._known_by_file
        return known.take(np.searchsorted(ends, docs, side="right"), axis=0)

    def samples(self, split: str) -> Iterator[Sample]:
        rows = self._rows(self.shards(split), "token_ids", "head", "tail")
        return (sample_of(row, self.word_labels) for row in rows)

    def documents(self, split: str) -> Iterator[Document]:
        """The documents as they were read: windows joined again, with every gold entity."""
        labelled = self.labelled(split)
        for _, group in groupby(self._rows(self.shards(split)), lambda row: row["doc"]):
            rows = list(group)
            entities = (entity for row in rows for entity in entities_of(row, row["offset"]))
            text = "".join(row["text"] for row in rows)
            yield Document(text, tuple(entities) if labelled else None)

    def verify(self) -> None:
        """Check every file against its hash, and name the first that is damaged."""
        for name in (VOCAB, WORDS, EMBEDDINGS):
            self._check(name)
        for split in self.splits:
            for shard in self.shards(split):
                _read(shard.path, shard.sha256)
        self.lexicon.verify()

    def _split(self, split: str) -> dict[str, Any]:
        if split not in self.splits:
            hint = f"It has {', '.join(self.splits)}."
            raise LatticeError(f"this dataset has no {split} split", hint, self.path)
        record: dict[str, Any] = self.manifest["splits"][split]
        return record

    def _rows(self, shards: list[Shard], *names: str) -> Iterator[dict[str, Any]]:
        for shard in shards:
            table = self.table(shard).select(["text", "doc", "offset", "entities", *names])
            for batch in table.to_batches(_ROWS_AT_ONCE):
                yield from batch.to_pylist()

    @cached_property
    def _known_by_file(self) -> tuple[Ints, NDArray[np.bool_]]:
        files, labels = self.labels_per_file, self.entity_types("train")
        known = np.array([[label in file.labels for label in labels] for file in files])
        return np.cumsum([file.documents for file in files]), known

    @cached_property
    def _lexicon_rows(self) -> Ints:
        return integers(self.words["row"])

    def _check(self, name: str) -> None:
        path = self.path / name
        _compare(path, sha256(path) if path.is_file() else None, self.manifest["sha256"][name])


def _read(path: Path, expected: str) -> bytes:
    data = path.read_bytes() if path.is_file() else None
    _compare(path, None if data is None else hashlib.sha256(data).hexdigest(), expected)
    return data or b""


def _compare(path: Path, found: str | None, expected: str) -> None:
    if found != expected:
        raise DATASET.damaged(path, "its hash is not the manifest's" if found else "it is missing")
