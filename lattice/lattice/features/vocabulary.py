"""What the training text holds often enough to be given a learned vector of its own."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lattice.dataset.lattices import Lattices
from lattice.texts import Ints, Texts

Keys = NDArray[np.int64]

# Rarer ones share id 0, and so teach the model what to do with those that it has never met.
_LEAST_COUNTS = (2, 3, 3)
_MOST_KEPT = 100_000
_MOST_COUNTED = 5_000_000


@dataclass(frozen=True)
class FeatureVocab:
    """Ascending keys. A key's id is its place plus 1, and 0 stands for every other."""

    characters: Keys  # code points
    bigrams: Keys  # as `bigram_keys` gives them
    words: Keys  # lexicon rows

    @classmethod
    def count(cls, parts: Iterable[Lattices]) -> "FeatureVocab":
        empty = np.zeros(0, np.int64)
        tallies = [(empty, empty)] * 3
        for part in parts:
            met: list[Ints] = [part.texts.codes, bigram_keys(part.texts), part.row]
            tallies = [_added(*tally, keys) for tally, keys in zip(tallies, met, strict=True)]
        common = (
            _commonest(keys[counts >= least], counts[counts >= least], _MOST_KEPT)[0]
            for (keys, counts), least in zip(tallies, _LEAST_COUNTS, strict=True)
        )
        return cls(*common)


def ids_of(keys: Ints, known: Keys) -> Keys:
    places = known.searchsorted(keys)
    return np.where(places < known.searchsorted(keys, "right"), places + 1, 0)


def bigrams(texts: Texts) -> NDArray[np.uint32]:
    """[characters, 2]: each character and the next, or 0 at the end of its text."""
    pairs = np.empty((len(texts.codes), 2), np.uint32)
    pairs[:, 0], pairs[:-1, 1] = texts.codes, texts.codes[1:]
    pairs[texts.bounds[1:] - 1, 1] = 0
    return pairs


def bigram_keys(texts: Texts) -> Keys:
    """Each character's code above 32 bits of the next one's."""
    keys: Keys = bigrams(texts)[:, ::-1].astype("<u4", order="C").view("<i8")[:, 0]
    return keys


def _added(keys: Keys, counts: Keys, met: Ints) -> tuple[Keys, Keys]:
    new_keys, new_counts = np.unique(met.astype(np.int64), return_counts=True)
    merged, places = np.unique(np.concatenate([keys, new_keys]), return_inverse=True)
    totals = np.bincount(places, np.concatenate([counts, new_counts])).astype(np.int64)
    return _commonest(merged, totals, _MOST_COUNTED)


def _commonest(keys: Keys, counts: Keys, most: int) -> tuple[Keys, Keys]:
    kept = np.sort(np.argsort(-counts, kind="stable")[:most])
    return keys[kept], counts[kept]
