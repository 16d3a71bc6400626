"""Whether stored files are the ones that were written, and a dataset fit for training."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lattice.dataset.dataset import Dataset
from lattice.dataset.manifest import EMBEDDINGS, WORDS
from lattice.dataset.shards import SCHEMA, Shard, integers, whole_column
from lattice.drawing.languages import say
from lattice.errors import LatticeError
from lattice.io.files import sha256
from lattice.report.checks.findings import Example
from lattice.tagging.manifest import read_metrics, record_of
from lattice.texts import Ints, Texts, ranges

_ROWS_AT_ONCE = 1 << 14  # of the embeddings


def damaged_files(dataset: Dataset) -> list[Example]:
    """Every file whose hash is not the recorded one; of the lexicon's, the first."""
    hashes = {dataset.path / name: digest for name, digest in dataset.manifest["sha256"].items()}
    hashes |= {s.path: s.sha256 for split in dataset.splits for s in dataset.shards(split)}
    return [*_mismatches(hashes), *_failure(lambda: dataset.lexicon.verify())]


def damaged_model_files(folder: Path) -> list[Example]:
    record = record_of(folder)
    return [
        *_mismatches({folder / name: digest for name, digest in record.sha256.items()}),
        *_failure(lambda: record.open_lexicon(folder).verify()),
        *_failure(lambda: read_metrics(folder)),
    ]


def _mismatches(hashes: Mapping[Path, str]) -> Iterator[Example]:
    for path, digest in hashes.items():
        if not path.is_file():
            yield Example(say("missing"), file=str(path))
        elif sha256(path) != digest:
            yield Example(say("its hash is not the recorded one"), file=str(path))


def _failure(attempt: Callable[[], object]) -> list[Example]:
    try:
        attempt()
    except LatticeError as error:
        return [Example(error.cause, file=error.file)]
    return []


def word_faults(dataset: Dataset) -> Iterator[Example]:
    """Every word id needs a finite vector, and a row of the lexicon."""
    vectors, count = dataset.embeddings, len(dataset.words)
    file = str(dataset.path / EMBEDDINGS)
    if dataset.offset != len(dataset.vocabulary):
        fault = say("word ids begin at {}, not at the vocabulary's size", dataset.offset)
        yield Example(fault, file=str(dataset.path))
    if vectors.shape != (count, dataset.lexicon.dim):
        yield Example(say("its shape is {}, for {:,} word ids", vectors.shape, count), file=file)
    parts = (vectors[i : i + _ROWS_AT_ONCE] for i in range(0, len(vectors), _ROWS_AT_ONCE))
    if not all(np.isfinite(part).all() for part in parts):
        yield Example(say("a value is not finite"), file=file)
    rows = integers(dataset.words["row"])[1:]  # after </unk>
    if ((rows < 0) | (rows >= len(dataset.lexicon))).any():
        yield Example(say("a word's row is not in the lexicon"), file=str(dataset.path / WORDS))


def shard_faults(
    dataset: Dataset, split: str, shard: Shard, table: pa.Table, first: int
) -> list[Example]:
    """One example per faulty sample. `first` is the index in the split of the shard's first."""
    absent = () if dataset.labelled(split) else ("label_ids", "entities")
    present = [name for name in SCHEMA.names if name not in absent]
    if not table.schema.equals(SCHEMA) or any(table[name].null_count for name in present):
        return [Example(say("its rows or columns are not the manifest's"), file=str(shard.path))]
    for fault, faulty in _sample_tests(dataset, split, table):
        if faulty.any():
            return [Example(fault, split, first + row) for row in np.flatnonzero(faulty).tolist()]
    return []


def lists(table: pa.Table, name: str) -> tuple[Ints, pa.Array]:
    """A column of lists: their lengths, and their items end to end."""
    column = whole_column(table, name)
    return np.diff(integers(column.offsets)), column.flatten()


def _sample_tests(
    dataset: Dataset, split: str, table: pa.Table
) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    """Faults, each with the samples that have it. A test may rely on those before it."""
    texts = Texts.of(table["text"].to_pylist())
    n_chars = texts.lengths
    (n_tokens, ids), (n_heads, head), (n_tails, tail) = (
        (lengths, integers(items))
        for lengths, items in (lists(table, name) for name in ("token_ids", "head", "tail"))
    )
    stated = integers(table["n_chars"])
    uneven = (n_heads != n_tokens) | (n_tails != n_tokens) | (n_tokens < n_chars)
    yield say("its columns differ in length"), uneven | (stated != n_chars) | (n_chars == 0)
    too_long = (n_chars > dataset.max_chars) | (n_tokens > dataset.max_tokens)
    yield say("longer than the manifest allows"), too_long

    def owners(faulty: NDArray[np.bool_], lengths: Ints) -> NDArray[np.bool_]:
        samples = np.zeros(len(lengths), np.bool_)
        samples[np.searchsorted(np.cumsum(lengths), np.flatnonzero(faulty), side="right")] = True
        return samples

    place = ranges(np.zeros_like(n_tokens), n_tokens)  # per token, its position in its sample
    size = np.repeat(n_chars, n_tokens)
    is_word = place >= size
    wrong = ids[~is_word] != dataset.vocabulary.ids(texts.codes)
    yield say("a character's id is not the vocabulary's"), owners(wrong, n_chars)
    outside = (ids < dataset.offset) | (ids >= dataset.offset + len(dataset.words))
    yield say("a word's id is out of range"), owners(is_word & outside, n_tokens)
    astray = np.where(
        is_word, (head < 0) | (tail <= head) | (tail >= size), (head != place) | (tail != place)
    )
    yield say("a head or tail is out of range"), owners(astray, n_tokens)
    if not dataset.labelled(split):
        return

    n_tags, items = lists(table, "label_ids")
    tags = integers(items)
    yield say("it does not have one tag per character"), n_tags != n_chars
    yield (
        say("a tag's id is out of range"),
        owners((tags < 0) | (tags >= len(dataset.labels)), n_tags),
    )
    n_entities, entities = lists(table, "entities")
    start, end = (integers(entities.field(name)) for name in ("start", "end"))
    # An entity may outrun its window, but not its document.
    opens = integers(table["offset"]) == 0
    yield say("it continues no document"), ~opens & (np.arange(len(opens)) == 0)
    document_ends = np.append(texts.bounds[:-1][opens], len(texts.codes))[np.cumsum(opens)]
    room = np.repeat(document_ends - texts.bounds[:-1], n_entities)
    astray = (start < 0) | (start >= np.repeat(n_chars, n_entities)) | (end <= start) | (end > room)
    yield say("an entity lies outside its text"), owners(astray, n_entities)
