"""Matching in one compiled pass. `Trie.match` does the same in NumPy, which starts sooner."""

import numpy as np
from numpy.typing import NDArray

from lattice.kernels import kernel
from lattice.lexicon.matching.perfect_hash import GOLDEN, MULTIPLIERS

_HEADS = 1024  # that step together, so that their cache misses overlap


@kernel
def scan(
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
