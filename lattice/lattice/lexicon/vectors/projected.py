"""An exported lexicon's vectors: only the directions that its network reads, in 8 bits each.

A stored row is k signed bytes and then three float32. The bytes times the first are the vector's
coordinates in `basis`, and times the second those of the vector at length 1. The third is the
length of the rest of the vector, which is needed to make other words' vectors of it. Words that
share a vector share a row.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from lattice.errors import LatticeError
from lattice.lexicon.arrays import Array
from lattice.lexicon.vectors.words import WordVectors, drawn, normalized
from lattice.texts import Floats, Ints, Texts, bounds_of

EXTRA_BYTES = 12  # in a row, after its coordinates


class ProjectedVectors(WordVectors):
    """`take` gives k coordinates and then the length of the rest, so each vector keeps its length.

    The files that extend such a lexicon keep their whole vectors, which are projected when read.
    """

    def __init__(self, arrays: Mapping[str, Array], words: Texts, dim: int) -> None:
        self._basis: Floats = arrays["basis"].reshape(-1, dim)
        super().__init__(arrays, words, len(self._basis) + 1)
        # Each word's stored row; or -1 for one that was added later, and has none.
        self._stored_rows = self._parts
        is_single = self._ends - self._starts == 1
        self._is_extended = len(self._matrices) > 1 or not is_single.all()
        if self._is_extended:
            firsts = self._parts.take(self._starts, mode="clip")
            self._stored_rows = np.where(is_single & (firsts < len(self._matrices[0])), firsts, -1)

    def coordinates(self, rows: Ints, method: str) -> Floats:
        """Those of the normalised vectors, [len(rows), k]."""
        if method != "l2":
            return normalized(self.take(rows)[:, :-1], method)
        stored_rows = self._stored_rows.take(rows)
        stored = self._matrices[0].take(stored_rows, axis=0)
        unit: Floats = stored.view(np.int8)[:, :-EXTRA_BYTES].astype(np.float32)
        unit *= stored[:, -8:-4].view("<f4")
        if self._is_extended and (added := stored_rows < 0).any():
            unit[added] = normalized(self.take(rows[added]), method)[:, :-1]
        return unit

    def normalized(self, rows: Ints, method: str) -> Floats:
        return self.coordinates(rows, method) @ self._basis

    def cosines(self, row: int, others: Ints) -> Floats:
        raise partial_vectors()

    def _read(self, matrix: Array, rows: Ints) -> Floats:
        stored = matrix.take(rows, axis=0)
        if stored.dtype != np.uint8:
            return _projected(stored, self._basis)
        extra = stored[:, -EXTRA_BYTES:].copy().view("<f4")
        vectors: Floats = stored[:, : self._dim].view(np.int8) * extra[:, :1]
        vectors[:, -1] = extra[:, 2]
        return vectors

    def _means(self, parts: Floats, counts: Ints) -> Floats:
        """The angles between the parts' rests are lost, so they are taken to be as those kept."""
        means = super()._means(parts, counts)
        lengths = np.add.reduceat(_lengths(parts[:, :-1]), bounds_of(counts)[:-1]) / counts
        means[:, -1] *= _lengths(means[:, :-1]) / lengths.clip(1e-30)
        return means

    def _drawn(self, words: Texts) -> Floats:
        return _projected(drawn(words, self._basis.shape[1]), self._basis)


def partial_vectors() -> LatticeError:
    cause = "an exported model's lexicon holds only the part of each vector that its network reads"
    return LatticeError(cause, "Give the trained model, or the vector file.")


def projected_rows(vectors: Floats, basis: Floats) -> NDArray[np.uint8]:
    projected = _projected(vectors, basis)
    codes, scales = quantized(projected[:, :-1])
    extra = np.hstack(
        [scales, scales / _lengths(vectors).clip(1e-300)[:, None], projected[:, -1:]]
    ).astype("<f4")
    return np.hstack([codes.view(np.uint8), extra.view(np.uint8)])


def quantized(rows: Floats, most: int = 127) -> tuple[NDArray[np.int8], Floats]:
    """Bytes [n, k] and scales [n, 1], whose product is nearly `rows`."""
    scales = np.abs(rows).max(axis=1, keepdims=True, initial=0) / np.float32(most)
    return np.rint(rows / np.where(scales > 0, scales, 1)).astype(np.int8), scales


def _projected(vectors: Floats, basis: Floats) -> Floats:
    coordinates = vectors @ basis.T
    rest = np.sqrt((_lengths(vectors) ** 2 - _lengths(coordinates) ** 2).clip(0))
    return np.column_stack([coordinates, rest]).astype(np.float32)


def _lengths(vectors: Floats) -> NDArray[np.float64]:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)))
