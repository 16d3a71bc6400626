"""numpy arrays to Arrow columns and Parquet bytes, and back.

Everything goes through buffers: `pa.array`, `to_numpy` and `pq.read_table` import pandas where it
is installed, which takes longer than a small build does. Nor is `pyarrow.compute` needed.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from lattice.texts import Ints, Texts, bounds_of, ranges


def integer_column(values: Ints, dtype: type[np.integer] = np.int32) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(values, dtype))
    return pa.Array.from_buffers(pa.from_numpy_dtype(dtype), len(values), [None, buffer])


def string_column(texts: Texts) -> pa.Array:
    codes = texts.codes

    def before_each_text(chosen: NDArray[np.bool_]) -> Ints:
        return np.searchsorted(np.flatnonzero(chosen), texts.bounds)

    # In UTF-8 nearly every character takes three bytes, so only the others are counted.
    offsets = 3 * texts.bounds + before_each_text(codes >= 0x10000)
    offsets -= before_each_text(codes < 0x80) + before_each_text(codes < 0x800)
    data = str(np.ascontiguousarray(codes).data, "utf-32-le").encode()
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def name_column(indices: Ints, names: Sequence[str]) -> pa.Array:
    """`names[i]` for each index."""
    distinct = Texts.of(names)
    lengths = distinct.lengths[indices]
    codes = distinct.codes[ranges(distinct.bounds[indices], lengths)]
    return string_column(Texts(codes, bounds_of(lengths)))


def list_column(bounds: Ints, values: pa.Array) -> pa.Array:
    buffers = [None, pa.py_buffer(bounds.astype(np.int32))]
    return pa.Array.from_buffers(pa.list_(values.type), len(bounds) - 1, buffers, children=[values])


def integers(column: pa.Array) -> NDArray[np.signedinteger]:
    dtype = np.dtype(str(column.type))
    data = column.buffers()[1] or b""
    return np.frombuffer(data, dtype, len(column), column.offset * dtype.itemsize)


def parquet_bytes(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    # Chosen by measuring real shards: dictionaries or zstd take longer, and no compression takes
    # several times the space. Byte-stream-split is a little quicker, but few tools read it on ints.
    pq.write_table(table, sink, compression="lz4", use_dictionary=False, write_statistics=False)
    return sink.getvalue()


def parquet_table(data: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)


def whole_column(table: pa.Table, name: str) -> pa.Array:
    column = table[name]
    return column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays(column.chunks)
