"""A dataset's Parquet files: lattices to a shard's table and back, and the columns for it."""

from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from lattice.corpus.documents import Spans
from lattice.dataset.lattices import Lattices
from lattice.texts import Ints, Mask, Texts, bounds_of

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


def shard_table(lattices: Lattices, character_ids: Ints, word_ids: Ints) -> pa.Table:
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

    columns = {field.name: pa.nulls(len(texts), field.type) for field in SCHEMA} | {
        "text": string_column(texts),
        "token_ids": list_column(token_bounds, integer_column(token_ids)),
        "head": list_column(token_bounds, integer_column(head)),
        "tail": list_column(token_bounds, integer_column(tail)),
        "n_chars": integer_column(texts.lengths),
        "doc": integer_column(lattices.doc, np.int64),
        "offset": integer_column(lattices.offset, np.int64),
    }
    if (spans := lattices.entities) is not None and lattices.label_ids is not None:
        labels = string_column(Texts.of(spans.labels).take(spans.label))
        fields = [integer_column(spans.start), integer_column(spans.end), labels]
        entities = pa.StructArray.from_arrays(fields, fields=list(_ENTITY))
        columns["label_ids"] = list_column(texts.bounds, integer_column(lattices.label_ids))
        columns["entities"] = list_column(spans.bounds, entities)
    return pa.Table.from_arrays(list(columns.values()), schema=SCHEMA)


def shard_lattices(table: pa.Table, offset: int, rows: Ints) -> Lattices:
    """A shard's samples, without their entities. Word id `offset + i` is lexicon row `rows[i]`."""

    def values(name: str) -> Ints:
        return integers(whole_column(table, name).values)

    n_chars = integers(table["n_chars"])
    n_words = np.diff(integers(whole_column(table, "head").offsets)) - n_chars
    is_word = _word_mask(n_chars, n_words)
    return Lattices(
        Texts.of(table["text"].to_pylist()),
        integers(table["doc"]),
        integers(table["offset"]),
        bounds_of(n_words),
        values("head")[is_word],
        values("tail")[is_word],
        rows[values("token_ids")[is_word] - offset],
        None if table["label_ids"].null_count else values("label_ids"),
    )


def shard_entities(table: pa.Table, labels: tuple[str, ...]) -> Spans | None:
    if table["entities"].null_count:
        return None
    column = whole_column(table, "entities")
    start, end, names = (column.values.field(field.name) for field in _ENTITY)
    number = {name: i for i, name in enumerate(labels)}
    label = np.array([number[name] for name in names.to_pylist()], np.int64)
    return Spans(integers(column.offsets), integers(start), integers(end), label, labels)


def _word_mask(n_chars: Ints, n_words: Ints) -> Mask:
    """Per token of samples laid end to end, whether it is a word."""
    runs = np.stack([n_chars, n_words], axis=1).ravel()
    return np.repeat(np.tile([False, True], len(n_chars)), runs)


def parquet_bytes(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    # Chosen by measuring real shards: dictionaries or zstd take longer, and no compression takes
    # several times the space. Byte-stream-split is a little quicker, but few tools read it on ints.
    pq.write_table(table, sink, compression="lz4", use_dictionary=False, write_statistics=False)
    return sink.getvalue()


def parquet_table(data: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)


# `pa.array` and `to_numpy` import pandas wherever it is installed, which takes half as long as a
# small build does. The functions below stand in for those two.


def integer_column(values: Ints, dtype: type[np.integer] = np.int32) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(values, dtype))
    return pa.Array.from_buffers(pa.from_numpy_dtype(dtype), len(values), [None, buffer])


def string_column(texts: Texts) -> pa.Array:
    data = str(np.ascontiguousarray(texts.codes).data, "utf-32-le").encode()
    # Where each character starts, and where the last ends. In UTF-8, bytes below -64 continue one.
    starts = np.flatnonzero(np.frombuffer(data + b" ", np.int8) >= -64)
    bounds = starts[texts.bounds].astype(np.int32)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(bounds), pa.py_buffer(data))


def list_column(bounds: Ints, values: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(integer_column(bounds), values)


def integers(column: pa.Array | pa.ChunkedArray) -> NDArray[np.signedinteger]:
    """Read-only."""
    whole = pa.concat_arrays(column.chunks) if isinstance(column, pa.ChunkedArray) else column
    return cast(NDArray[np.signedinteger], np.from_dlpack(whole))


def whole_column(table: pa.Table, name: str) -> pa.Array:
    column = table[name]
    return column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays(column.chunks)
