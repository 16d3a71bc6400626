"""A hash table with no collisions, so that a whole array of keys is looked up with no loop.

A key's first hash picks a bucket. Each bucket has a pilot, chosen while building so that the
second hash, which it steers, sends the bucket's keys to slots that nothing else holds. Looking up
costs what its cache misses cost: hence small pilots, and each value right beside its key.
"""

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]
Slots = NDArray[np.int64]

CELLS_PER_BUCKET = 8  # four slots of two cells
EMPTY = np.uint64(2**64 - 1)  # as a value, -1
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def scrambled(numbers: Keys) -> Keys:
    """The output function of SplitMix64: neighbouring numbers give unrelated ones."""
    mixed: Keys = numbers * GOLDEN
    mixed = (mixed ^ (mixed >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> 27)) * np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> 31
    return mixed


MULTIPLIERS = scrambled(np.arange(1, 2**16 + 1, dtype=np.uint64)) | np.uint64(1)  # by pilot


class PerfectHash:
    """A slot is the even index at which `keys` holds its key and `values` its value."""

    def __init__(self, cells: Keys, pilots: NDArray[np.uint16]) -> None:
        self.keys = cells  # a power of two long
        self.values = cells[1:].view(np.int64)
        self.pilots = pilots
        self._slot_shift = _shift(len(cells))
        self._bucket_shift = _shift(len(pilots))

    @classmethod
    def of(cls, keys: Keys) -> "PerfectHash":
        """A table of distinct keys, at most three quarters full, with every value -1."""
        n_buckets = max(2, 1 << (len(keys) // 3).bit_length())
        table = cls(np.full(n_buckets * CELLS_PER_BUCKET, EMPTY), np.zeros(n_buckets, np.uint16))
        buckets = table._buckets(keys)
        sizes = np.bincount(buckets)
        starts = np.cumsum(sizes) - sizes
        keys = keys[np.argsort(buckets)]
        if 0 in keys:  # no pilot moves this key from slot 0, so its bucket, the first, goes first
            table._place(np.zeros(1, np.intp), keys[: sizes[0], None])
            sizes[0] = 0
        # Full buckets are the hardest to place, so they go in while the table is empty.
        for size in range(int(sizes.max(initial=0)), 0, -1):
            chosen = np.flatnonzero(sizes == size)
            table._place(chosen, keys[np.arange(size)[:, None] + starts[chosen]])
        return table

    def slots(self, keys: Keys) -> Slots:
        """The one slot where each key can be."""
        hashes: Keys = MULTIPLIERS.take(self.pilots.take(self._buckets(keys)))
        hashes *= keys
        return self._slots_of(hashes)

    def find(self, keys: Keys) -> tuple[NDArray[np.intp], Slots]:
        """Which of these keys the table holds, and their slots."""
        slots = self.slots(keys)
        found = (self.keys.take(slots) == keys).nonzero()[0]
        return found, slots.take(found)

    def _buckets(self, keys: Keys) -> NDArray[np.int64]:
        hashes = keys * GOLDEN
        hashes >>= self._bucket_shift
        return hashes.view(np.int64)

    def _slots_of(self, hashes: Keys) -> Slots:
        hashes >>= self._slot_shift
        slots = hashes.view(np.int64)
        slots &= ~1
        return slots

    def _place(self, buckets: NDArray[np.intp], keys: Keys) -> None:
        """Find pilots for buckets of one size. `keys` has one column a bucket."""
        for pilot, multiplier in enumerate(MULTIPLIERS):
            if not len(buckets):
                return
            slots = self._slots_of(keys * multiplier)
            trying = np.flatnonzero((self.keys.take(slots) == EMPTY).all(axis=0))
            # Bucket by bucket: of two claims on a slot the later stays, so one bucket wins all.
            slots, claims = slots.T[trying], keys.T[trying]
            self.keys[slots] = claims
            won = (self.keys.take(slots.T) == claims.T).all(axis=0)
            self.keys[slots[~won]] = EMPTY
            self.keys[slots[won]] = claims[won]
            self.pilots[buckets[trying[won]]] = pilot
            waiting = np.ones(len(buckets), bool)
            waiting[trying[won]] = False
            buckets, keys = buckets[waiting], keys.compress(waiting, axis=1)
        raise AssertionError("no pilot places a bucket, as happens if a key is given twice")


def _shift(length: int) -> np.uint64:
    """The shift that leaves a hash just enough of its top bits to index `length` cells."""
    return np.uint64(65 - length.bit_length())
