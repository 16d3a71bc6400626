"""Where a batch's tokens lie, in the form that an exported network reads. ONNX has no quick way to
work out such indices, and each of its operators costs a sentence as much as a whole loop here.

The position table has a row for each reach (tail - head) of a key and each distance from a query
to the key's head. The queries at g neighbouring places, in all samples, are a block. A block meets
few of the rows, its columns, and is multiplied by them all at once. Each pair then picks its own.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.features.batches import ArrayBatch
from lattice.kernels import kernel
from lattice.texts import Floats, Ints

_BLOCK = 64  # queries
LEAST_WEIGHT = 0.15  # added to a word's likelihood in pooling, so an unlikely word has some say
ROLES = 3  # a character begins a word, lies within it, or ends it


def pooling_indices(batch: ArrayBatch) -> dict[str, NDArray[Any]]:
    """Every pair of a word and one of its characters, P in all, in order of the character's role.

    Since some operators refuse an empty tensor, each role has a first pair whose share is 0.
    """
    spans = batch.word_heads, batch.word_reaches, batch.reaches, batch.word_rows
    counts, words, characters, shares = _pairs(*spans, batch.likelihoods, batch.char_ids.shape[1])
    return {
        "pool_counts": counts,  # [3], the pairs of each role
        "pool_words": words,  # [P], places in [B x m]
        "pool_characters": characters,  # [P, 2], places in [B, n]
        "pool_shares": shares,  # [P, 1], of all the words in which the character has that role
    }


def dense_pooling(batch: ArrayBatch) -> dict[str, NDArray[Any]]:
    """The same shares as a matrix [B, 3n, m], as exports of format 1 read them."""
    (samples, n), m = batch.char_ids.shape, batch.word_rows.shape[1]
    counts, words, characters, shares = pooling_indices(batch).values()
    weights = np.zeros((samples, n, ROLES, m), np.float32)
    np.add.at(weights, (*characters.T, np.arange(ROLES).repeat(counts), words % m), shares[:, 0])
    return {"pool_weights": weights.reshape(samples, -1, m)}


@kernel
def _pairs(
    heads: Ints, reach_index: Ints, reaches: Ints, rows: Ints, likelihoods: Floats, n: int
) -> tuple[Ints, Ints, Ints, Floats]:
    def cover(b: int, j: int) -> tuple[int, int]:
        """A word's head and tail. Padding covers nothing."""
        return heads[b, j], heads[b, j] + (reaches[reach_index[b, j]] if rows[b, j] >= 0 else -1)

    samples, m = heads.shape
    counts, totals = np.ones(ROLES, np.int64), np.zeros((samples, n, ROLES), np.float32)
    for b in range(samples):
        for j in range(m):
            head, tail = cover(b, j)
            for i in range(head, tail + 1):
                role = 0 if i == head else 2 if i == tail else 1
                totals[b, i, role] += likelihoods[b, j] + LEAST_WEIGHT
                counts[role] += 1
    size, following = counts.sum(), counts.cumsum() - counts + 1  # each role's next free pair
    words, characters = np.zeros(size, np.int64), np.zeros((size, 2), np.int64)
    shares = np.zeros((size, 1), np.float32)
    for b in range(samples):
        for j in range(m):
            head, tail = cover(b, j)
            for i in range(head, tail + 1):
                role = 0 if i == head else 2 if i == tail else 1
                pair = following[role]
                words[pair], characters[pair, 0], characters[pair, 1] = b * m + j, b, i
                shares[pair, 0] = (likelihoods[b, j] + LEAST_WEIGHT) / max(totals[b, i, role], 1.0)
                following[role] += 1
    return counts, words, characters, shares


def attention_indices(batch: ArrayBatch, heads: int, max_chars: int) -> dict[str, NDArray[Any]]:
    (samples, n), m = batch.char_ids.shape, batch.word_rows.shape[1]
    blocks = min(max(samples * n // _BLOCK, 1), n)
    g = -(-n // blocks)
    indices: dict[str, NDArray[Any]] = {
        # -inf for a key that is padding
        "padding": np.zeros((samples, 1, 1, n + m), np.float32),
        # each block's queries, as rows of [B x n x H, z]
        "block_queries": np.zeros((heads, blocks, samples * g), np.int32),
        # a pair's place among all the blocks' products is the sum of these two
        "pair_rows": np.zeros((samples, heads, n, 1), np.int32),
        "pair_columns": np.zeros((samples, 1, 1, n + m), np.int32),
    }
    words = batch.word_heads, batch.word_reaches, batch.reaches, batch.word_rows
    # each block's columns, as rows of the table
    indices["block_rows"] = _block(*words, batch.lengths, max_chars, *indices.values())
    return indices


@kernel
def _block(
    heads: Ints,
    reach_index: Ints,
    reaches: Ints,
    word_rows: Ints,
    lengths: Ints,
    max_chars: int,
    padding: Floats,
    queries: Ints,
    pair_rows: Ints,
    pair_columns: Ints,
) -> Ints:
    samples, attention_heads, n, _ = pair_rows.shape
    blocks, g, m = queries.shape[1], queries.shape[2] // samples, heads.shape[1]
    # By reach, and by distance from the first block plus n - 1: 1 if met, and later its column.
    columns = np.zeros((len(reaches), n + g - 1), np.int32)
    count = n + g - 1
    for k in range(count):
        columns[0, k] = 1
    for b in range(samples):
        for j in range(m):
            for k in range(n - 1 - heads[b, j], n - 1 - heads[b, j] + g):
                count += 1 - columns[reach_index[b, j], k]
                columns[reach_index[b, j], k] = 1
    rows, column, last = np.empty((blocks, count), np.int32), 0, 2 * max_chars - 2
    for a in range(len(reaches)):
        for k in range(n + g - 1):
            if columns[a, k]:
                for c in range(blocks):  # the last may run past the sample, where nothing is read
                    rows[c, column] = reaches[a] * (last + 1) + min(c * g + k - n + max_chars, last)
                columns[a, k] = column
                column += 1

    for b in range(samples):
        for j in range(m):
            padding[b, 0, 0, n + j] = 0 if word_rows[b, j] >= 0 else -np.inf
            pair_columns[b, 0, 0, n + j] = columns[reach_index[b, j], n - 1 - heads[b, j]]
        for i in range(n):
            padding[b, 0, 0, i] = 0 if i < lengths[b] else -np.inf
            pair_columns[b, 0, 0, i] = n - 1 - i
            c, offset = divmod(i, g)
            for h in range(attention_heads):
                queries[h, c, b * g + offset] = (b * n + i) * attention_heads + h
                row = ((h * blocks + c) * samples + b) * g + offset
                pair_rows[b, h, i, 0] = row * count + offset
    return rows
