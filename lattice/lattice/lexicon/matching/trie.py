"""The compiled trie: one hash table of edges per depth, through which whole arrays step together.

An edge's key is its parent node above its character's 21 bits. A node is named by its slot in its
depth's table; but at depth 1 by its character, so that matching can begin at depth 2.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from lattice.errors import Hint, LatticeError
from lattice.kernels import is_interpreting
from lattice.lexicon.arrays import Array, ArrayWriter
from lattice.lexicon.matching.folding import Codes
from lattice.lexicon.matching.matches import Matches
from lattice.lexicon.matching.perfect_hash import CELLS_PER_BUCKET, Keys, PerfectHash
from lattice.lexicon.matching.scan import scan
from lattice.texts import Ints, Texts, bounds_of

Rows = NDArray[np.int32]

MAX_DENSITY = 64  # matches per character, on average over a stride

_CODE = np.dtype(np.uint32)
_CODE_BITS = np.uint64(21)
_STOP = 2**21 - 1  # no character has this code, so no edge does
_REACH_BITS = 10  # enough for the longest word
_MAX_REACH = 2**_REACH_BITS - 1
_STRIDE = 1 << 16  # heads that step together: few enough to stay in the CPU's cache
_SHORT_TEXT = 128  # characters up to which a Python loop beats setting up arrays
_CALL = 2500  # what matching one sentence without the kernel costs, in characters of a batch
# Loading the kernel takes as long as matching this many characters without it. So a short job
# never loads it, and a long one loses at most that time by waiting.
KERNEL_FROM = 25_000_000


class Trie:
    def __init__(
        self, levels: list[PerfectHash], stored: Mapping[str, Array] | None = None
    ) -> None:
        self._stored = stored
        self._work = 0  # done so far, in characters of a large batch
        self._levels = levels  # an edge's value is the row of the word that it ends, or -1

    @classmethod
    def of(cls, words: Texts) -> tuple["Trie", Rows]:
        """The trie of some words, none empty, and each word's row.

        Rows number the distinct words in the order in which they first come.
        """
        levels: list[PerfectHash] = []
        earliest = np.empty(len(words), np.int32)  # per word: the first that is spelled the same
        index = np.arange(len(words), dtype=np.int32)  # the words that reach this depth
        at, ends = words.bounds[:-1], words.bounds[1:]
        nodes = np.zeros(len(words), np.uint64)
        while len(index):
            keys = nodes << _CODE_BITS | words.codes[at]
            level = PerfectHash.of(_distinct(keys))
            slots = level.slots(keys)
            at = at + 1
            ended = np.flatnonzero(at == ends)[::-1]  # backwards, so the earliest is written last
            level.values[slots[ended]] = index[ended]
            earliest[index[ended]] = level.values[slots[ended]]
            longer = np.flatnonzero(at < ends)
            nodes = (slots.view(np.uint64) if levels else keys)[longer]
            index, at, ends = index[longer], at[longer], ends[longer]
            levels.append(level)
        row_of = np.cumsum(earliest == np.arange(len(words)), dtype=np.int32) - 1
        for level in levels:
            values = level.values[::2]
            values[:] = np.where(values < 0, -1, row_of[values])
        return cls(levels), row_of[earliest]

    def write(self, writer: ArrayWriter) -> None:
        levels = self._levels
        writer.add("trie-sizes", np.int64, [np.array([len(level.pilots) for level in levels])])
        writer.add("trie-pilots", np.uint16, (level.pilots for level in levels))
        writer.add("trie-cells", np.uint64, (level.keys for level in levels))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Trie":
        pilots, cells = arrays["trie-pilots"], arrays["trie-cells"].reshape(-1, CELLS_PER_BUCKET)
        spans = pairwise(bounds_of(arrays["trie-sizes"]).tolist())
        return cls([PerfectHash(cells[a:b].ravel(), pilots[a:b]) for a, b in spans], arrays)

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

    def match_one(self, text: str) -> Sequence[Sequence[int]]:
        """`match` for one text: its heads, its tails and its rows."""
        if self._wants_kernel(_CALL):
            # Python is quickest with this name of the encoding, which begins with a mark.
            array = np.frombuffer(text.encode("utf-32", "surrogatepass"), _CODE, -1, 4)
            columns, count = self._scan(array, np.array((0, len(text))))
            lists: list[list[int]] = columns[1:, :count].tolist()
            return lists
        if len(text) > _SHORT_TEXT:
            batch = self.match(Texts.of([text]))
            return batch.head.tolist(), batch.tail.tolist(), batch.row.tolist()
        codes, bits = list(map(ord, text)), int(_CODE_BITS)
        found: list[tuple[int, int, int]] = []
        for head, node in enumerate(codes):
            place = len(found)
            for tail in range(head + 1, min(len(codes), head + len(self._levels))):
                if not (edge := self._levels[tail - head].find_one(node << bits | codes[tail])):
                    break
                node, row = edge
                if row >= 0:
                    found.insert(place, (head, tail, row))
        return list(zip(*found, strict=True)) or ((), (), ())

    def match(self, texts: Texts) -> Matches:
        """Every occurrence of every word of two or more characters."""
        codes, bounds = texts.codes, texts.bounds
        if self._wants_kernel(len(codes)):
            codes = np.ascontiguousarray(codes, np.uint32).view()
            codes.flags.writeable = False  # numba would compile again for the other kind
            columns, count = self._scan(codes, np.array(bounds, np.int64))
            return Matches(*columns[:, :count])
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

    def _wants_kernel(self, work: int) -> bool:
        self._work += work
        return self._work > KERNEL_FROM and not is_interpreting() and self._tables is not None

    @cached_property
    def _tables(self) -> tuple[Array, Array, Array] | None:
        """The levels end to end, as `scan` takes them; None if it cannot be used."""
        if self._stored is None:
            return None
        try:
            import numba  # noqa: F401
        except ImportError:
            return None
        sizes = np.array([len(level.pilots) for level in self._levels], np.int64)
        shifts = [65 - size.bit_length() for size in sizes.tolist()]
        levels = np.stack([bounds_of(sizes)[:-1], shifts], axis=1).astype(np.uint64)
        return levels, self._stored["trie-pilots"], self._stored["trie-cells"]

    def _scan(self, codes: Codes, bounds: Array) -> tuple[NDArray[np.int32], int]:
        assert self._tables is not None
        count = len(codes) + 16  # enough for ordinary text
        while True:
            columns = np.empty((4, count), np.int32)
            count = scan(codes, bounds, *self._tables, columns, _STRIDE, MAX_DENSITY * _STRIDE)
            if count < 0:
                raise _too_dense()
            if count <= columns.shape[1]:
                return columns, count

    def _match_from(self, heads: Codes, following: Codes) -> NDArray[np.int64]:
        """The words that begin at `heads`, each packed into a number that sorts in lattice order.

        From the top, its bits are the head, tail - head inverted, and 32 of row.
        """
        found = [np.empty(0, np.int64)]
        n_found = 0
        alive = None  # the heads that are still in the trie; None is all of them
        nodes = heads.astype(np.uint64)
        for reach in range(1, self.depth):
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


def _too_dense() -> LatticeError:
    return LatticeError(
        f"more than {MAX_DENSITY} lexicon words begin at each character of a long text",
        Hint("Remove that text, or long repetitive words with {exclude}.", exclude=...),
    )


def _distinct(keys: Keys) -> Keys:
    keys = np.sort(keys)
    return keys.compress(np.append(True, keys[1:] != keys[:-1]))
