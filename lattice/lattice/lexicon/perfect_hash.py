"""A hash table with no collisions, so that a whole array of keys is looked up with no loop.

A key's first hash picks a bucket. Each bucket has its own multiplier, chosen while building so
that the second hash sends the bucket's keys to slots that nothing else holds.
"""

from itertools import count

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]

EMPTY = np.uint64(2**64 - 1)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class PerfectHash:
    def __init__(self, keys: Keys, multipliers: Keys) -> None:
        self.keys = keys  # per slot, or EMPTY; a power of two long
        self.multipliers = multipliers  # per bucket; a power of two long
        self._slot_shift = _shift(len(keys))
        self._bucket_shift = _shift(len(multipliers))

    @classmethod
    def of(cls, keys: Keys) -> "PerfectHash":
        """A table of distinct keys, at most two thirds full."""
        n_slots = max(8, 1 << (len(keys) * 3 // 2).bit_length())
        table = cls(np.full(n_slots, EMPTY), np.ones(n_slots // 4, np.uint64))
        buckets = table._buckets(keys)
        sizes = np.bincount(buckets)
        starts = np.cumsum(sizes) - sizes
        keys = keys[np.argsort(buckets)]
        # Full buckets are the hardest to place, so they go in while the table is empty.
        for size in range(int(sizes.max(initial=0)), 0, -1):
            chosen = np.flatnonzero(sizes == size)
            table._place(chosen, keys[starts[chosen, None] + np.arange(size)])
        return table

    def slots(self, keys: Keys) -> NDArray[np.int64]:
        """The one slot where each key can be. It is there if `self.keys[slot]` equals it."""
        hashes = self.multipliers.take(self._buckets(keys))
        hashes *= keys
        hashes >>= self._slot_shift
        return hashes.view(np.int64)

    def _buckets(self, keys: Keys) -> NDArray[np.int64]:
        hashes = keys * _GOLDEN
        hashes >>= self._bucket_shift
        return hashes.view(np.int64)

    def _place(self, buckets: NDArray[np.intp], keys: Keys) -> None:
        """Find multipliers for buckets of one size. `keys` has one row a bucket."""
        for attempt in count(1):
            if not len(buckets):
                return
            multipliers = scrambled(buckets.astype(np.uint64) + np.uint64(attempt << 32)) | 1
            slots = (keys * multipliers[:, None] >> self._slot_shift).view(np.int64)
            trying = np.flatnonzero((self.keys[slots] == EMPTY).all(axis=1))
            slots, claims = slots[trying], keys[trying]
            self.keys[slots] = claims  # of two claims on one slot, the later stays
            won = (self.keys[slots] == claims).all(axis=1)
            self.keys[slots[~won]] = EMPTY
            self.keys[slots[won]] = claims[won]
            placed = trying[won]
            self.multipliers[buckets[placed]] = multipliers[placed]
            waiting = np.ones(len(buckets), bool)
            waiting[placed] = False
            buckets, keys = buckets[waiting], keys[waiting]


def scrambled(numbers: Keys) -> Keys:
    """The output function of SplitMix64: neighbouring numbers give unrelated ones."""
    mixed = numbers * _GOLDEN
    mixed = (mixed ^ (mixed >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> 27)) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> 31)


def _shift(length: int) -> np.uint64:
    """The shift that leaves a hash just enough of its top bits to index `length` cells."""
    return np.uint64(65 - length.bit_length())
