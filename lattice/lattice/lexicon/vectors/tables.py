"""Vectors for single characters, or for pairs of them, looked up by code point."""

from collections.abc import Callable, Mapping

import numpy as np

from lattice.characters import half_width
from lattice.lexicon.arrays import Array, ArrayWriter
from lattice.lexicon.matching.folding import LOWER_CASE, Codes, Folding
from lattice.lexicon.matching.perfect_hash import Keys
from lattice.lexicon.vectors.words import normalized
from lattice.texts import Floats, Ints

_ROWS_AT_ONCE = 4096


class VectorTable:
    def __init__(
        self, arrays: Mapping[str, Array], name: str, folding: Folding, normalize: str
    ) -> None:
        self._keys: Keys = arrays[f"{name}-keys"]  # ascending; one a row of the matrix
        self._matrix: Floats = arrays[f"{name}-vectors"]
        self._folding = folding
        self._normalize = normalize
        self.dim: int = self._matrix.shape[1]

    def __len__(self) -> int:
        return len(self._keys)

    def rows(self, codes: Codes) -> Ints:
        """The row of each character [n] or pair [n, 2]; failing that, of a plainer form; or -1."""
        codes = np.asarray(codes, np.uint32)
        rows = self._find(codes)
        [missing] = (rows < 0).nonzero()
        if len(missing):
            codes = codes[missing]
            narrow = half_width(codes)
            for form in (LOWER_CASE.codes(codes), narrow, LOWER_CASE.codes(narrow)):
                retry = np.flatnonzero((rows[missing] < 0) & (_keys(form) != _keys(codes)))
                rows[missing[retry]] = self._find(form[retry])
        return rows

    def vectors(self, rows: Ints) -> Floats:
        """Normalised vectors [n, dim], with zeros for row -1."""
        rows = np.asarray(rows, np.intp)
        vectors = normalized(self._matrix.take(rows, axis=0), self._normalize)
        vectors[rows < 0] = 0
        return vectors

    def _find(self, codes: Codes) -> Ints:
        keys = _keys(self._folding.codes(codes))
        rows = self._keys.searchsorted(keys)
        return np.where(self._keys.take(rows, mode="clip") == keys, rows, -1)


def write_table(
    writer: ArrayWriter, name: str, codes: Codes, vectors_of: Callable[[Ints], Floats]
) -> int:
    """Store a table of these folded characters or pairs, keeping the first of each: its size."""
    keys, first = np.unique(_keys(codes), return_index=True)
    steps = range(0, len(first), _ROWS_AT_ONCE)
    writer.add(f"{name}-keys", np.uint64, [keys])
    writer.add(
        f"{name}-vectors", np.float32, (vectors_of(first[at : at + _ROWS_AT_ONCE]) for at in steps)
    )
    return len(keys)


def _keys(codes: Codes) -> Keys:
    wide = codes.astype(np.uint64)
    return wide[:, 0] << np.uint64(32) | wide[:, 1] if wide.shape[1:] == (2,) else wide.ravel()
