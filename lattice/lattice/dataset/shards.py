"""A shard's columns: lattices to a Parquet table, and back."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lattice.corpus.documents import Spans
from lattice.dataset import columns
from lattice.dataset.lattices import Lattices
from lattice.texts import Ints, Texts, bounds_of

_ENTITY = pa.struct([("start", pa.int32()), ("end", pa.int32()), ("label", pa.string())])
SCHEMA = pa.schema(
    [
        ("text", pa.string()),
        ("token_ids", pa.list_(pa.int32())),
        ("head", pa.list_(pa.int32())),
        ("tail", pa.list_(pa.int32())),
        ("n_chars", pa.int32()),
        ("label_ids", pa.list_(pa.int32())),
        ("entities", pa.list_(_ENTITY)),
        ("doc", pa.int64()),
        ("offset", pa.int64()),
    ]
)


@dataclass(frozen=True)
class Shard:
    """One Parquet file of a split. It holds whole documents."""

    path: Path
    samples: int
    characters: int
    tokens: int
    sha256: str


def shard_table(
    lattices: Lattices, character_ids: Ints, word_ids: Ints, entities: Spans | None
) -> pa.Table:
    """One row a sample. The ids lie beside `lattices.texts.codes` and `lattices.row`."""
    texts = lattices.texts
    token_bounds = texts.bounds + lattices.word_bounds
    is_word = _word_mask(texts.lengths, np.diff(lattices.word_bounds))

    token_ids = np.empty(len(is_word), np.int32)
    token_ids[~is_word] = character_ids
    token_ids[is_word] = word_ids
    head = np.arange(len(is_word), dtype=np.int32)
    head -= np.repeat(token_bounds[:-1].astype(np.int32), np.diff(token_bounds))
    tail = head.copy()
    head[is_word] = lattices.head
    tail[is_word] = lattices.tail

    def lists(bounds: Ints, values: Ints) -> pa.Array:
        return columns.list_column(bounds, columns.integer_column(values))

    present = {
        "text": columns.string_column(texts),
        "token_ids": lists(token_bounds, token_ids),
        "head": lists(token_bounds, head),
        "tail": lists(token_bounds, tail),
        "n_chars": columns.integer_column(texts.lengths),
        "doc": columns.integer_column(lattices.doc, np.int64),
        "offset": columns.integer_column(lattices.offset, np.int64),
    }
    if entities is not None and lattices.label_ids is not None:
        present["label_ids"] = lists(texts.bounds, lattices.label_ids)
        present["entities"] = _entity_column(entities)
    arrays = [
        present[f.name] if f.name in present else pa.nulls(len(texts), f.type) for f in SCHEMA
    ]
    return pa.Table.from_arrays(arrays, schema=SCHEMA)


def shard_lattices(table: pa.Table, offset: int, rows: Ints) -> Lattices:
    """A shard's samples. Word id `offset + i` is lexicon row `rows[i]`."""

    def scalars(name: str) -> Ints:
        return columns.integers(columns.whole_column(table, name))

    def values(name: str) -> Ints:
        return columns.integers(columns.whole_column(table, name).values)

    n_chars = scalars("n_chars")
    n_words = np.diff(columns.integers(columns.whole_column(table, "head").offsets)) - n_chars
    is_word = _word_mask(n_chars, n_words)
    return Lattices(
        Texts.of(table["text"].to_pylist()),
        scalars("doc"),
        scalars("offset"),
        bounds_of(n_words),
        values("head")[is_word],
        values("tail")[is_word],
        rows[values("token_ids")[is_word] - offset],
        None if table["label_ids"].null_count else values("label_ids"),
    )


def shard_entities(table: pa.Table, labels: tuple[str, ...]) -> Spans | None:
    if table["entities"].null_count:
        return None
    column = columns.whole_column(table, "entities")
    start, end, names = (column.values.field(field.name) for field in _ENTITY)
    number = {name: i for i, name in enumerate(labels)}
    label = np.array([number[name] for name in names.to_pylist()], np.int64)
    bounds, start, end = map(columns.integers, (column.offsets, start, end))
    return Spans(bounds, start, end, label, labels)


def _word_mask(n_chars: Ints, n_words: Ints) -> NDArray[np.bool_]:
    """Per token of samples laid end to end, whether it is a word."""
    runs = np.stack([n_chars, n_words], axis=1).ravel()
    return np.repeat(np.tile([False, True], len(n_chars)), runs)


def _entity_column(spans: Spans) -> pa.Array:
    fields = [
        columns.integer_column(spans.start),
        columns.integer_column(spans.end),
        columns.name_column(spans.label, spans.labels),
    ]
    entities = pa.StructArray.from_arrays(fields, fields=list(_ENTITY))
    return columns.list_column(spans.bounds, entities)
