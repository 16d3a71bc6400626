"""The compiled trie: one hash table of edges a depth, through which whole arrays step together.

An edge's key is its parent node above its character's 21 bits. A node is named by its slot in its
depth's table; but at depth 1 by its character, so that matching can begin at depth 2.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from lattice.lexicon.arrays import Array, ArrayWriter
from lattice.lexicon.folding import Codes
from lattice.lexicon.matches import Matches
from lattice.lexicon.perfect_hash import Keys, PerfectHash
from lattice.texts import Ints, Texts, bounds_of

Rows = NDArray[np.int32]

_CODE_BITS = np.uint64(21)
_STOP = 2**21 - 1  # no character has this code, so no edge does
_STRIDE = (
    1 << 15
)  # heads that step together: few enough for their arrays to stay in the CPU's cache


@dataclass(frozen=True)
class _Level:
    edges: PerfectHash
    rows: Rows  # per slot: the word that ends there, or -1

    def step(self, keys: Keys) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
        """Which of these edges exist, and their slots."""
        slots = self.edges.slots(keys)
        found = (self.edges.keys.take(slots) == keys).nonzero()[0]
        return found, slots.take(found)


class Trie:
    def __init__(self, levels: list[_Level]) -> None:
        self._levels = levels

    @classmethod
    def of(cls, words: Texts) -> tuple["Trie", Rows]:
        """The trie of some words, none empty, and each word's row.

        Rows number the distinct words in the order in which they first come.
        """
        levels: list[_Level] = []
        earliest = np.empty(len(words), np.int32)  # per word: the first that is spelled the same
        index = np.arange(len(words), dtype=np.int32)  # the words that reach this depth
        at, ends = words.bounds[:-1], words.bounds[1:]
        nodes = np.zeros(len(words), np.uint64)
        while len(index):
            keys = nodes << _CODE_BITS | words.codes[at]
            edges = PerfectHash.of(_distinct(keys))
            slots = edges.slots(keys)
            at = at + 1
            ended = np.flatnonzero(at == ends)[::-1]  # backwards, so the earliest is written last
            first = np.full(len(edges.keys), -1, np.int32)
            first[slots[ended]] = index[ended]
            earliest[index[ended]] = first[slots[ended]]
            longer = np.flatnonzero(at < ends)
            nodes = (slots.view(np.uint64) if levels else keys)[longer]
            index, at, ends = index[longer], at[longer], ends[longer]
            levels.append(_Level(edges, first))
        row_of = np.cumsum(earliest == np.arange(len(words)), dtype=np.int32) - 1
        for level in levels:
            level.rows[:] = np.where(level.rows < 0, -1, row_of[level.rows])
        return cls(levels), row_of[earliest]

    def write(self, writer: ArrayWriter) -> None:
        levels = self._levels
        writer.add("trie-sizes", np.int64, [np.array([len(level.rows) for level in levels])])
        writer.add("trie-keys", np.uint64, (level.edges.keys for level in levels))
        writer.add("trie-multipliers", np.uint64, (level.edges.multipliers for level in levels))
        writer.add("trie-rows", np.int32, (level.rows for level in levels))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Trie":
        keys, multipliers, rows = (
            arrays[f"trie-{name}"] for name in ("keys", "multipliers", "rows")
        )
        return cls(
            [
                _Level(PerfectHash(keys[a:b], multipliers[a // 4 : b // 4]), rows[a:b])
                for a, b in pairwise(bounds_of(arrays["trie-sizes"]).tolist())
            ]
        )

    @property
    def depth(self) -> int:
        return len(self._levels)

    def find(self, words: Texts) -> Rows:
        """Each word's row, or -1."""
        rows = np.full(len(words), -1, np.int32)
        lengths = words.lengths
        for length, index, found in self.prefixes(words.codes, words.bounds[:-1], lengths):
            whole = lengths[index] == length
            rows[index[whole]] = found[whole]
        return rows

    def prefixes(
        self, codes: Codes, starts: Ints, lengths: Ints
    ) -> Iterator[tuple[int, NDArray[np.intp], Rows]]:
        """Words that begin these runs of `codes`, shortest first: (length, which runs, rows)."""
        index = np.arange(len(starts))
        nodes = np.zeros(len(starts), np.uint64)
        for depth, level in enumerate(self._levels):
            longer = lengths[index] > depth
            index = index[longer]
            if not len(index):
                return
            keys = nodes[longer] << _CODE_BITS | codes[starts[index] + depth]
            found, slots = level.step(keys)
            index, nodes = index[found], slots.view(np.uint64) if depth else keys[found]
            rows = level.rows[slots]
            yield depth + 1, index[rows >= 0], rows[rows >= 0]

    def match(self, texts: Texts) -> Matches:
        """Every occurrence of every word of two or more characters."""
        codes, bounds = texts.codes, texts.bounds
        # A character that begins a text cannot continue a word.
        following = np.empty(len(codes) + 1, np.uint32)
        following[:-1] = codes
        following[bounds] = _STOP
        pieces = [(np.empty(0, np.int32),) * 4]
        for start in range(0, len(codes), _STRIDE):
            heads = codes[start : start + _STRIDE]
            before, head, reach, row = self._match_from(heads, following[start:])
            # The texts that these heads lie in, and how many of the matches each has.
            first, last = bounds.searchsorted((start + 1, start + len(heads))).tolist()
            edges = bounds[first - 1 : last + 1] - start
            passed = before.take(edges, mode="clip")
            counts = passed[1:] - passed[:-1]
            head -= edges[:-1].astype(np.int32).repeat(counts)
            text_index = np.arange(first - 1, last, dtype=np.int32).repeat(counts)
            pieces.append((text_index, head, head + reach, row))
        return Matches(*map(np.concatenate, zip(*pieces, strict=True)))

    def _match_from(self, heads: Codes, following: Codes) -> tuple[Ints, Rows, Rows, Rows]:
        """The words that begin at `heads`, in lattice order.

        Returns how many begin before each head; then, per word, its head, tail - head, and row.
        """
        counts = np.zeros(len(heads), np.int32)
        found_at_depth = []
        alive = None  # the heads still in the trie; None is all of them
        nodes = heads.astype(np.uint64)
        for reach, level in enumerate(self._levels[1:], 1):
            ahead = following[reach:]
            nodes <<= _CODE_BITS
            nodes |= ahead[: len(heads)] if alive is None else ahead.take(alive)
            found, slots = level.step(nodes)
            if not len(found):
                break
            alive = found if alive is None else alive.take(found)
            nodes = slots.view(np.uint64)
            rows = level.rows.take(slots)
            ended = (rows >= 0).nonzero()[0]
            at = alive.take(ended)
            place = counts.take(at) + 1  # among its head's words, counted from the shortest
            counts[at] = place
            found_at_depth.append((reach, at, place, rows.take(ended)))
        before = bounds_of(counts)
        head, reaches, row = np.empty((3, before[-1]), np.int32)
        for reach, at, place, rows in found_at_depth:
            cells = before[1:].take(at) - place
            head[cells], reaches[cells], row[cells] = at, reach, rows
        return before, head, reaches, row


def _distinct(keys: Keys) -> Keys:
    keys = np.sort(keys)
    return keys[np.append(True, keys[1:] != keys[:-1])]
