"""Words' vectors: gathered from their files' own matrices, with fallbacks, then normalised.

Nothing derived is stored, so a lexicon of any options shares its matrices with the cache.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from hashlib import sha256
from itertools import count, takewhile

import numpy as np
from numpy.typing import NDArray

from lattice.lexicon.arrays import Array
from lattice.lexicon.matching.folding import LOWER_CASE
from lattice.lexicon.matching.perfect_hash import scrambled
from lattice.lexicon.matching.trie import Trie
from lattice.texts import Floats, Ints, Texts, bounds_of, ranges

# The rules that give a word its vector, in the order they are tried.
ORIGINS = ("file", "lowercase", "parts", "random")
FROM_FILE, FROM_LOWERCASE, FROM_PARTS, RANDOM = range(len(ORIGINS))

_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Compositions:
    """How the vectors of a run of words are made: each is the mean of its parts."""

    origins: NDArray[np.uint8]  # per word: an index into ORIGINS
    n_parts: Ints  # per word
    parts: Ints  # matrix rows, word after word


def compositions(words: Texts, trie: Trie, own: Ints, first: int) -> Compositions:
    """For the folded `words` from row `first` on. `own` is each word's matrix row, or -1."""
    own = np.append(own, -1)  # so that a word that is not found, row -1, has no vector
    single = own[first:-1].copy()
    origins = np.where(single >= 0, FROM_FILE, RANDOM).astype(np.uint8)
    if (own < 0).all():
        return Compositions(origins, np.zeros(len(single), np.int64), single[:0])

    lacking = np.flatnonzero(single < 0)
    single[lacking] = own[trie.find(LOWER_CASE.texts(words.take(lacking + first)))]
    origins[lacking[single[lacking] >= 0]] = FROM_LOWERCASE

    whole = np.flatnonzero(single >= 0)
    owners, parts = [whole], [single[whole]]
    # Cut the rest from the left, into the longest words that have vectors.
    cutting = np.flatnonzero(single < 0)
    at, ends = words.bounds[cutting + first], words.bounds[cutting + first + 1]
    while len(cutting):
        part, step = np.full(len(cutting), -1), np.ones(len(cutting), np.int64)
        for length, index, rows in trie.prefixes(words.codes, at, ends - at):
            usable = own[rows] >= 0
            part[index[usable]], step[index[usable]] = own[rows[usable]], length
        owners.append(cutting[part >= 0])
        parts.append(part[part >= 0])
        origins[owners[-1]] = FROM_PARTS
        at = at + step
        cutting, at, ends = cutting[at < ends], at[at < ends], ends[at < ends]
    owner = np.concatenate(owners)
    in_order = np.concatenate(parts)[np.argsort(owner, kind="stable")]
    return Compositions(origins, np.bincount(owner, minlength=len(single)), in_order)


class WordVectors:
    """Each word is the mean of a run of matrix rows: mostly one, and none for a random vector."""

    def __init__(self, arrays: Mapping[str, Array], words: Texts, dim: int) -> None:
        self._words = words
        self._dim = dim
        self._parts = arrays["parts"]  # rows of the matrices, as if those were stacked
        self._starts, self._ends = arrays["part-bounds"][:-1], arrays["part-bounds"][1:]
        self._matrices = [arrays[name] for name in matrix_names(arrays)]

    def take(self, rows: Ints) -> Floats:
        """Vectors before normalising."""
        starts = self._starts.take(rows)
        counts = self._ends.take(rows) - starts
        single = counts == 1
        if single.all():
            return self._gather(starts)
        vectors = np.empty((len(rows), self._dim), np.float32)
        vectors[single] = self._gather(starts[single])
        if (several := counts > 1).any():
            n_parts = counts[several]
            vectors[several] = self._means(self._gather(ranges(starts[several], n_parts)), n_parts)
        if not counts.all():
            vectors[counts == 0] = self._drawn(self._words.take(rows[counts == 0]))
        return vectors

    def normalized(self, rows: Ints, method: str) -> Floats:
        return normalized(self.take(rows), method)

    def in_steps(self, rows: Ints) -> Iterator[Floats]:
        """`take`, a bounded number of rows at a time. There is always a first step."""
        for at in range(0, max(len(rows), 1), _ROWS_AT_ONCE):
            yield self.take(rows[at : at + _ROWS_AT_ONCE])

    def distinct(self, rows: Ints) -> tuple[Ints, Ints]:
        """The first of `rows` with each different vector, and which of those each row's is."""
        numbers: dict[bytes, int] = {}
        hashes = (sha256(vector).digest() for step in self.in_steps(rows) for vector in step)
        shared = np.fromiter((numbers.setdefault(h, len(numbers)) for h in hashes), np.int32)
        return rows[np.unique(shared, return_index=True)[1]], shared

    def cosines(self, row: int, others: Ints) -> Floats:
        [target] = normalized(self.take(np.array([row])), "l2")
        steps = (normalized(vectors, "l2") for vectors in self.in_steps(others))
        products = np.concatenate([np.einsum("ij,j->i", vectors, target) for vectors in steps])
        return products.clip(-1, 1)  # rounding can pass them

    def _gather(self, parts: Ints) -> Floats:
        rows = self._parts.take(parts)
        if len(self._matrices) == 1:
            return self._read(self._matrices[0], rows)
        vectors = np.empty((len(rows), self._dim), np.float32)
        for matrix in self._matrices:
            here = (rows >= 0) & (rows < len(matrix))
            vectors[here] = self._read(matrix, rows[here])
            rows -= len(matrix)
        return vectors

    def _read(self, matrix: Array, rows: Ints) -> Floats:
        return matrix.take(rows, axis=0)

    def _means(self, parts: Floats, counts: Ints) -> Floats:
        sums = np.add.reduceat(parts, bounds_of(counts)[:-1], dtype=np.float64)
        return np.asarray(sums / counts[:, None], np.float32)

    def _drawn(self, words: Texts) -> Floats:
        return drawn(words, self._dim)


def matrix_names(arrays: Mapping[str, Array]) -> list[str]:
    return list(takewhile(arrays.__contains__, (f"vectors-{number}" for number in count())))


def drawn(words: Texts, dim: int) -> Floats:
    """A draw from U(±√(3/dim)) for each word, which depends on its spelling and nothing else."""
    places = ranges(np.zeros(len(words), np.int64), words.lengths).view(np.uint64)
    seeds = np.add.reduceat(scrambled(places << np.uint64(32) | words.codes), words.bounds[:-1])
    bits = scrambled(seeds[:, None] + np.arange(dim, dtype=np.uint64)) >> 40
    vectors: Floats = (bits.astype(np.float32) - (2**23 - 0.5)) * ((3 / dim) ** 0.5 / 2**23)
    return vectors


def normalized(vectors: Floats, method: str) -> Floats:
    """Normalise rows in place. A row of zeros stays zeros."""
    if method == "l2":
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        # Zeros, or values whose squares float32 cannot hold.
        if (extreme := (lengths < 1e-15) | (lengths > 1e15)).any():
            wide = vectors[extreme].astype(np.float64)
            vectors[extreme] = wide / np.linalg.norm(wide, axis=1, keepdims=True).clip(1e-300)
            lengths[extreme] = 1
        vectors /= lengths[:, None]
    elif method == "minmax":
        leaving = (np.abs(vectors) > 1).any(axis=1)
        wide = vectors[leaving].astype(np.float64)
        wide -= wide.min(axis=1, keepdims=True)
        vectors[leaving] = wide / wide.max(axis=1, keepdims=True).clip(1e-300)
    return vectors
