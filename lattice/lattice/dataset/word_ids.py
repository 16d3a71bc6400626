"""Word ids, given in the order first seen, and the two files that they index."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lattice.dataset.shards import integer_column, list_column, parquet_bytes, string_column
from lattice.io.files import replacing, write_bytes
from lattice.lexicon.lexicon import Lexicon
from lattice.lexicon.vectors.words import ORIGINS
from lattice.texts import Ints, Texts, bounds_of

UNKNOWN_WORD = "</unk>"
_VALUES_AT_ONCE = 1 << 22  # of the embeddings, so that a large matrix is never in memory whole


def first_seen(rows: Ints) -> tuple[Ints, Ints]:
    """The distinct rows in the order of their first occurrence, and how often each occurs."""
    # No sorting; and of `first`, which is as long as the lexicon, only the rows' cells are touched.
    rows, places = rows.astype(np.intp), np.arange(len(rows))
    first = np.empty(rows.max(initial=0) + 1, np.intp)
    first[rows] = len(rows)
    np.minimum.at(first, rows, places)
    counts = np.bincount(first.take(rows))  # at each word's first place
    firsts = np.flatnonzero(counts > 0)
    return rows[firsts], counts[firsts]


class WordIds:
    """Numbers the matched words from `offset + 1`. Id `offset` is the unknown word."""

    def __init__(self, lexicon_size: int, offset: int) -> None:
        self.offset = offset
        self.ids = np.zeros(lexicon_size, np.int32)  # per lexicon row; 0 until it is seen
        self._counts = np.zeros(lexicon_size, np.int64)
        self._next = offset + 1

    def add(self, rows: Ints, counts: Ints) -> None:
        """Take in what `first_seen` gave for the next part of the corpus."""
        new = rows[self.ids[rows] == 0]
        self.ids[new] = np.arange(self._next, self._next + len(new))
        self._next += len(new)
        self._counts[rows] += counts

    def rows(self) -> Ints:
        """The matched words' lexicon rows, in the order of their ids."""
        seen = np.flatnonzero(self.ids)
        return seen[np.argsort(self.ids[seen])]

    def record(self, lexicon: Lexicon) -> dict[str, Any]:
        """The words' entry in the manifest."""
        rows = self.rows()
        counts = np.bincount(lexicon.origins(rows), minlength=len(ORIGINS)).tolist()
        origins = dict(zip(ORIGINS, counts, strict=True))
        return {"distinct": len(rows), "dim": lexicon.dim, "origins": origins}

    def write_table(self, path: Path, lexicon: Lexicon, *, matched_only: bool) -> None:
        rows = self.rows()
        stored_rows = np.searchsorted(np.sort(rows), rows) if matched_only else rows
        table = {
            "id": integer_column(np.arange(self.offset, self._next)),
            "word": string_column(Texts.of([UNKNOWN_WORD, *lexicon.words(rows)])),
            "count": integer_column(np.append(0, self._counts[rows]), np.int64),
            "row": integer_column(np.append(-1, stored_rows)),
            "sources": _sources_column(lexicon, rows),
        }
        if labels := lexicon.labels(rows).named(lexicon.label_names):
            table["labels"] = _names_column([labels.get(i, ()) for i in range(-1, len(rows))])
        arrays = pa.Table.from_arrays(list(table.values()), list(table))
        write_bytes(path, parquet_bytes(arrays))

    def write_embeddings(self, path: Path, lexicon: Lexicon) -> None:
        rows, step = self.rows(), max(1, _VALUES_AT_ONCE // lexicon.dim)
        header = {"descr": "<f4", "fortran_order": False, "shape": (1 + len(rows), lexicon.dim)}
        with replacing(path) as partial, partial.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            file.write(bytes(4 * lexicon.dim))  # the unknown word's
            for start in range(0, len(rows), step):
                vectors = lexicon.vectors(rows[start : start + step])
                file.write(np.ascontiguousarray(vectors, "<f4").data)


def _names_column(lists: list[tuple[str, ...]]) -> pa.Array:
    values = string_column(Texts.of([name for names in lists for name in names]))
    return list_column(bounds_of(np.array(list(map(len, lists)))), values)


def _sources_column(lexicon: Lexicon, rows: Ints) -> pa.Array:
    """Per word id, the names of the files that hold the word."""
    masks = np.append(np.uint64(0), lexicon.membership(rows))
    holds = np.stack([masks & np.uint64(1 << i) > 0 for i in range(len(lexicon.sources))], axis=1)
    names = [source.name for source in lexicon.sources]
    values = string_column(Texts.of(names).take(np.nonzero(holds)[1]))
    return list_column(bounds_of(holds.sum(axis=1)), values)
