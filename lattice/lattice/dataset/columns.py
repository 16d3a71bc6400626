"""numpy arrays to Arrow columns and Parquet bytes, and back.

Everything goes through buffers: `pa.array`, `to_numpy` and `pq.read_table` import pandas where it
is installed, which takes longer than a small build does.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from lattice.texts import Ints, Texts, bounds_of


def integer_column(values: Ints, dtype: type[np.integer] = np.int32) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(values, dtype))
    return pa.Array.from_buffers(pa.from_numpy_dtype(dtype), len(values), [None, buffer])


def string_column(texts: Texts) -> pa.Array:
    codes = texts.codes
    widths = np.ones(len(codes), np.uint8)  # in UTF-8
    for first_of_width in (0x80, 0x800, 0x10000):
        widths += codes >= first_of_width
    offsets = bounds_of(widths)[texts.bounds].astype(np.int32)
    data = str(np.ascontiguousarray(codes).data, "utf-32-le").encode()
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def name_column(indices: Ints, names: Sequence[str]) -> pa.Array:
    """`names[i]` for each index."""
    dictionary = string_column(Texts.of(names))
    return pa.DictionaryArray.from_arrays(integer_column(indices), dictionary).dictionary_decode()


def list_column(bounds: Ints, values: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(integer_column(bounds), values)


def integers(column: pa.Array) -> NDArray[np.signedinteger]:
    dtype = np.dtype(str(column.type))
    data = column.buffers()[1] or b""
    return np.frombuffer(data, dtype, len(column), column.offset * dtype.itemsize)


def parquet_bytes(table: pa.Table, **options: object) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, write_statistics=False, **options)
    return sink.getvalue()


def parquet_table(data: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)


def whole_column(table: pa.Table, name: str) -> pa.Array:
    column = table[name]
    return column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays(column.chunks)
