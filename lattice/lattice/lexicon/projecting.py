"""The compact lexicon of an exported model."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from lattice.lexicon.arrays import Array, Arrays, ArrayWriter
from lattice.lexicon.compiling import compile_subset
from lattice.lexicon.lexicon import Lexicon
from lattice.lexicon.matching.trie import KERNEL_FROM
from lattice.lexicon.stored import LEXICON
from lattice.lexicon.vectors.projected import ProjectedVectors, stored_rows
from lattice.texts import Floats, Ints


def save_projected(lexicon: Lexicon, folder: Path, rows: Ints, basis: Floats) -> None:
    """Keep these ascending rows, renumbered, with their coordinates in `basis` [k, dim]."""
    folder.mkdir()
    writer = _CompactWriter(folder, basis)
    fields = compile_subset(lexicon._arrays, rows, writer)
    writer.add("basis", np.float32, [basis])
    writer.finish(fields | {"projected": len(basis)})


def coordinates(lexicon: Lexicon, rows: Ints) -> Floats:
    """What an exported network reads of these words, [len(rows), k]."""
    assert isinstance(lexicon._vectors, ProjectedVectors)
    return lexicon._vectors.coordinates(rows, lexicon.normalize)


def match_by_kernel(lexicon: Lexicon) -> None:
    """From the first text on. A model loads numba anyway, and the kernel is quick on one line."""
    lexicon._trie._work = KERNEL_FROM


class _CompactWriter(ArrayWriter):
    """Projects the words' vectors, and compresses all else. Of the tables of characters and
    bigrams it keeps only the keys, since the network holds their vectors."""

    def __init__(self, folder: Path, basis: Floats) -> None:
        super().__init__(folder, LEXICON)
        self._basis = basis

    def add(self, name: str, dtype: type[np.generic], pieces: Iterable[Array]) -> None:
        if name == "vectors-0":
            super().add(name, np.uint8, (stored_rows(piece, self._basis) for piece in pieces))
        else:
            self.add_compressed(name, np.concatenate(list(pieces)).astype(dtype))

    def share(self, name: str, source: Arrays, source_name: str | None = None) -> None:
        array = source[name]
        self.add_compressed(name, array[:, :0] if name.endswith("-vectors") else array)
