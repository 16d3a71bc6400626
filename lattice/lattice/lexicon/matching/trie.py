"""The compiled trie: one hash table of edges per depth, through which whole arrays step together.

An edge's key is its parent node above its character's 21 bits. A node is named by its slot in its
depth's table; but at depth 1 by its character, so that matching can begin at depth 2.
"""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lattice.errors import Hint, LatticeError
from lattice.kernels import is_interpreting, kernel
from lattice.lexicon.arrays import Array, ArrayWriter
from lattice.lexicon.matching.folding import Codes
from lattice.lexicon.matching.perfect_hash import (
    CELLS_PER_BUCKET,
    EMPTY,
    GOLDEN,
    MULTIPLIERS,
    Keys,
    PerfectHash,
)
from lattice.texts import Ints, Texts, bounds_of

Rows = NDArray[np.int32]

MAX_DENSITY = 64  # matches per character, on average over a stride

_CODE_BITS = np.uint64(21)
_STOP = 2**21 - 1  # no character has this code, so no edge does
_REACH_BITS = 10  # enough for the longest word
_MAX_REACH = 2**_REACH_BITS - 1
_STRIDE = 1 << 16  # heads that step together: few enough to stay in the CPU's cache
_HEADS = 1024  # that step together in the kernel, so that their cache misses overlap
_CALL = 2500  # what a call without the kernel costs, in characters of a large batch
# Loading numba takes as long as matching this many characters without the kernel. So a short job
# never loads it, and a long one loses at most that time by waiting.
KERNEL_FROM = 25_000_000


class Match(NamedTuple):
    """Heads and tails count characters from 0, and both are inclusive."""

    word: str  # as the text spells it
    head: int
    tail: int
    row: int


@dataclass(frozen=True, eq=False)
class Matches:
    """One cell per match: by text, then by head, and longest first within a head."""

    text_index: NDArray[np.int32]
    head: NDArray[np.int32]
    tail: NDArray[np.int32]
    row: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.row)


def as_texts(texts: Sequence[str] | Texts) -> Texts:
    if isinstance(texts, str):  # it would pass for a sequence of one-character texts
        raise TypeError("give a list of strings, not one string")
    return texts if isinstance(texts, Texts) else Texts.of(texts)


class Trie:
    def __init__(self, sizes: Array, pilots: Array, cells: Array) -> None:
        """The tables of all depths, end to end. `sizes` counts the buckets of each."""
        self._sizes, self._pilots, self._cells = sizes, pilots, cells
        firsts, buckets = bounds_of(sizes).tolist(), cells.reshape(-1, CELLS_PER_BUCKET)
        # An edge's value is the row of the word that it ends, or -1.
        self._levels = [PerfectHash(buckets[a:b].ravel(), pilots[a:b]) for a, b in pairwise(firsts)]
        shifts = [65 - size.bit_length() for size in sizes.tolist()]
        self._layout = np.array([firsts[:-1], shifts], np.uint64).T.copy()  # as `_scan` takes it
        pilots.flags.writeable = cells.flags.writeable = False  # or numba would compile again
        self._work = 0  # done so far without the kernel

    @classmethod
    def of(cls, words: Texts) -> tuple["Trie", Rows]:
        """The trie of some words, none empty, and each word's row.

        Rows number the distinct words in the order in which they first come.
        """
        levels, earliest = _insert(words, lambda keys: PerfectHash.of(_distinct(keys)))
        sizes = np.array([len(level.pilots) for level in levels], np.int64)
        pilots = np.concatenate([np.empty(0, np.uint16), *(level.pilots for level in levels)])
        cells = np.concatenate([np.empty(0, np.uint64), *(level.keys for level in levels)])
        row_of = np.cumsum(earliest == np.arange(len(words)), dtype=np.int32) - 1
        values = cells.view(np.int64)[1::2]
        values[:] = np.where(values < 0, -1, row_of[values])
        return cls(sizes, pilots, cells), row_of[earliest]

    def write(self, writer: ArrayWriter, *, cells: bool = True) -> None:
        """The cells take most of the room. Without them, `stored` has to fill them again."""
        writer.add("trie-sizes", np.int64, [self._sizes])
        writer.add("trie-pilots", np.uint16, [self._pilots])
        if cells:
            writer.add("trie-cells", np.uint64, [self._cells])

    @classmethod
    def stored(cls, arrays: Mapping[str, Array], words: Callable[[], Texts]) -> "Trie":
        """`words` gives the folded words, which are needed only if the cells were left out."""
        sizes, pilots = arrays["trie-sizes"], arrays["trie-pilots"]
        if "trie-cells" in arrays:
            return cls(sizes, pilots, arrays["trie-cells"])
        trie = cls(sizes, pilots, np.full(len(pilots) * CELLS_PER_BUCKET, EMPTY))
        empty_levels = iter(trie._levels)  # their views of the cells can still be written
        _insert(words(), lambda _: next(empty_levels))
        return trie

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
    ) -> Iterator[tuple[int, NDArray[np.intp], Ints]]:
        """Words that begin these runs of `codes`, shortest first: (length, which runs, rows)."""
        index = np.arange(len(starts))
        nodes = np.zeros(len(starts), np.uint64)
        for depth, level in enumerate(self._levels):
            longer = lengths[index] > depth
            index = index[longer]
            if not len(index):
                return
            keys = nodes[longer] << _CODE_BITS | codes[starts[index] + depth]
            found, slots = level.find(keys)
            index, nodes = index[found], slots.view(np.uint64) if depth else keys[found]
            rows = level.values[slots]
            yield depth + 1, index[rows >= 0], rows[rows >= 0]

    def match(self, texts: Texts) -> Matches:
        """Every occurrence of every word of two or more characters."""
        is_worth_it = "numba" in sys.modules or self._work > KERNEL_FROM
        if is_worth_it and not is_interpreting() and _has_numba():
            return self._match_by_kernel(texts)
        self._work += _CALL + len(texts.codes)
        return self._match_by_numpy(texts)

    def _match_by_kernel(self, texts: Texts) -> Matches:
        codes, bounds = np.ascontiguousarray(texts.codes, np.uint32), texts.bounds.astype(np.int64)
        if codes.flags.writeable:  # numba would compile again for this kind
            codes = codes.view()
            codes.flags.writeable = False
        tables = self._layout, self._pilots, self._cells
        count = 2 * len(codes)  # enough for ordinary text
        while True:
            out = np.empty((4, count), np.int32)
            count = _scan(codes, bounds, *tables, out, _STRIDE, MAX_DENSITY * _STRIDE)
            if count < 0:
                raise _too_dense()
            if count <= out.shape[1]:
                return Matches(out[0, :count], out[1, :count], out[2, :count], out[3, :count])

    def _match_by_numpy(self, texts: Texts) -> Matches:
        codes, bounds = texts.codes, texts.bounds
        # A character that begins a text cannot continue a word.
        following = np.empty(len(codes) + 1, np.uint32)
        following[:-1] = codes
        following[bounds] = _STOP
        starts = range(0, len(codes), _STRIDE)
        found = [self._match_from(codes[at : at + _STRIDE], following[at:]) for at in starts]

        columns = np.empty((4, sum(map(len, found))), np.int32)
        done = 0
        for start, cells in zip(starts, found, strict=True):
            text_index, head, tail, row = columns[:, done : (done := done + len(cells))]
            row[:] = cells  # the low half
            np.right_shift(cells, 32, out=tail, casting="unsafe")
            np.right_shift(tail, _REACH_BITS, out=head)
            # The texts that this stride crosses, where they begin in it, and their matches.
            end = min(start + _STRIDE, len(codes))
            first, last = bounds.searchsorted((start + 1, end)).tolist()
            edges = (bounds[first - 1 : last + 1] - start).astype(np.int32)
            before = head.searchsorted(edges)
            counts = before[1:] - before[:-1]
            text_index[:] = np.arange(first - 1, last, dtype=np.int32).repeat(counts)
            head -= edges[:-1].repeat(counts)
            np.add(head, ~tail & _MAX_REACH, out=tail)
        return Matches(*columns)

    def _match_from(self, heads: Codes, following: Codes) -> NDArray[np.int64]:
        """The words that begin at `heads`, each packed into a number that sorts in lattice order.

        From the top, its bits are the head, tail - head inverted, and 32 of row.
        """
        found = [np.empty(0, np.int64)]
        n_found = 0
        alive = None  # the heads that are still in the trie; None is all of them
        nodes = heads.astype(np.uint64)
        for reach in range(1, len(self._levels)):
            level, ahead = self._levels[reach], following[reach:]
            nodes <<= _CODE_BITS
            nodes |= ahead[: len(heads)] if alive is None else ahead.take(alive)
            stepped, slots = level.find(nodes)
            if not len(stepped):
                break
            alive = stepped if alive is None else alive.take(stepped)
            cells = alive << _REACH_BITS + 32
            cells |= _MAX_REACH - reach << 32
            cells |= level.values.take(slots)  # where no word ends, -1 makes the whole cell -1
            found.append(cells.compress(cells >= 0))
            if (n_found := n_found + len(found[-1])) > MAX_DENSITY * _STRIDE:
                raise _too_dense()
            nodes = slots.view(np.uint64)
        cells = np.concatenate(found)
        cells.sort(kind="stable")  # which merges the runs, each depth's being in order already
        return cells


def _insert(
    words: Texts, level_for: Callable[[Keys], PerfectHash]
) -> tuple[list[PerfectHash], Rows]:
    """Put the words' edges into the table that `level_for` gives for each depth's keys.

    Also gives, for each word, the first that is spelled the same. That is its last edge's value.
    """
    levels: list[PerfectHash] = []
    earliest = np.empty(len(words), np.int32)
    index = np.arange(len(words), dtype=np.int32)  # the words that reach this depth
    at, ends = words.bounds[:-1], words.bounds[1:]
    nodes = np.zeros(len(words), np.uint64)
    while len(index):
        keys = nodes << _CODE_BITS | words.codes.take(at)
        level = level_for(keys)
        slots = level.slots(keys)
        level.keys[slots] = keys
        at = at + 1
        ended = np.flatnonzero(at == ends)[::-1]  # backwards, so the earliest is written last
        last_edges, ending = slots.take(ended), index.take(ended)
        level.values[last_edges] = ending
        earliest[ending] = level.values.take(last_edges)
        longer = np.flatnonzero(at < ends)
        nodes = (slots.view(np.uint64) if levels else keys).take(longer)
        index, at, ends = index.take(longer), at.take(longer), ends.take(longer)
        levels.append(level)
    return levels, earliest


@kernel
def _scan(
    codes: NDArray[np.uint32],
    bounds: NDArray[np.int64],
    levels: NDArray[np.uint64],
    pilots: NDArray[np.uint16],
    cells: NDArray[np.uint64],
    out: NDArray[np.int32],
    stride: int,
    most: int,
) -> int:
    """Count the matches, and write them into `out` [4, n] if they fit.

    `levels` holds each depth's first bucket and its bucket shift. The count is -1 if the heads
    of any `stride` begin more than `most` matches.
    """
    # Indexes are unsigned so that they need no test for being negative. No branch depends on what
    # the trie holds: a cell is always written, and kept by moving past it.
    u = np.uint64
    size = min(len(codes), _HEADS)
    owners, ends = np.empty(size, np.uint32), np.empty(size, np.uint32)  # per head
    alive, keys = np.empty(size, np.uint32), np.empty(size, np.uint64)  # per head in the trie
    slots, room = np.empty(size, np.uint64), np.empty(size, np.int64)
    found = np.empty((size * min(len(levels), len(codes)) + 1, 3), np.int32)  # head, reach, row
    total = checked = text = 0
    for start in range(0, len(codes), _HEADS):
        n, ahead = min(_HEADS, len(codes) - start), codes[start:]
        n_alive = n_found = u(0)
        for head in range(n):
            while bounds[text + 1] <= start + head:
                text += 1
            owners[head], ends[head] = text, 0
            room[head] = bounds[text + 1] - start - head  # characters left in its text
            alive[n_alive], keys[n_alive] = head, ahead[head]
            n_alive += u(room[head] > 1)
        for reach in range(1, len(levels)):
            if not n_alive:
                break
            first, shift = levels[reach, 0], levels[reach, 1]
            for i in range(n_alive):
                key = keys[i] = keys[i] << u(21) | u(ahead[u(alive[i]) + u(reach)])
                pilot = pilots[first + (key * GOLDEN >> shift)]
                slots[i] = key * MULTIPLIERS[pilot] >> shift - u(3) & ~u(1)
            for i in range(n_alive):
                cell = first * u(8) + slots[i]
                # An edge's row, or -1; and 2**32 more where there is no such edge.
                keys[i] = cells[cell + u(1)] & u(2**32 - 1) | u(cells[cell] != keys[i]) << u(32)
            kept = u(0)
            for i in range(n_alive):
                at, edge = alive[i], keys[i]
                found[n_found, 0], found[n_found, 1], found[n_found, 2] = at, reach, np.int32(edge)
                is_word = u(edge < u(2**31))
                n_found += is_word
                ends[at] += is_word
                alive[kept], keys[kept] = at, slots[i]
                kept += u(edge < u(2**32)) & u(room[at] > reach + 1)
            n_alive = kept
        if total + np.int64(n_found) <= out.shape[1]:
            for head in range(1, n):
                ends[head] += ends[head - 1]
            for i in range(n_found):  # shortest first, so each head's cells fill from their end
                at = np.uint32(found[i, 0])
                ends[at] -= 1
                place, owner = u(total) + u(ends[at]), owners[at]
                offset = start + np.int64(at) - bounds[owner]
                out[0, place], out[1, place] = owner, offset
                out[2, place], out[3, place] = offset + found[i, 1], found[i, 2]
        total += int(np.int64(n_found))
        if total - checked > most:
            return -1
        if (start + _HEADS) % stride == 0:
            checked = total
    return total


@cache
def _has_numba() -> bool:
    try:
        import numba  # noqa: F401
    except ImportError:  # as when numpy is newer than numba allows
        return False
    return True


def _too_dense() -> LatticeError:
    return LatticeError(
        f"more than {MAX_DENSITY} lexicon words begin at each character of a long text",
        Hint("Remove that text, or long repetitive words with {exclude}.", exclude=...),
    )


def _distinct(keys: Keys) -> Keys:
    keys = np.sort(keys)
    return keys.compress(np.append(True, keys[1:] != keys[:-1]))
