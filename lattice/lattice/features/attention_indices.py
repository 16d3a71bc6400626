"""Where a batch's tokens lie, in the form that an exported FLAT reads. ONNX has no quick way to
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


def flat_layout(batch: ArrayBatch, heads: int, max_chars: int) -> dict[str, NDArray[Any]]:
    (samples, n), m = batch.char_ids.shape, batch.word_rows.shape[1]
    blocks = min(max(samples * n // _BLOCK, 1), n)
    g = -(-n // blocks)
    layout: dict[str, NDArray[Any]] = {
        # -inf for a key that is padding
        "padding": np.zeros((samples, 1, 1, n + m), np.float32),
        # each word's share of the words that a character begins, lies within, and ends
        "pool_weights": np.zeros((samples, 3 * n, m), np.float32),
        # each block's queries, as rows of [B x n x H, z]
        "block_queries": np.zeros((heads, blocks, samples * g), np.int32),
        # a pair's place among all the blocks' products is the sum of these two
        "pair_rows": np.zeros((samples, heads, n, 1), np.int32),
        "pair_columns": np.zeros((samples, 1, 1, n + m), np.int32),
    }
    padding, pool_weights, *of_blocks = layout.values()
    words = batch.word_heads, batch.word_reaches, batch.reaches
    _weigh(*words, batch.lengths, batch.word_rows, batch.likelihoods, padding, pool_weights)
    # each block's columns, as rows of the table
    layout["block_rows"] = _block(*words, max_chars, *of_blocks)
    return layout


@kernel
def _weigh(
    heads: Ints,
    reach_index: Ints,
    reaches: Ints,
    lengths: Ints,
    rows: Ints,
    likelihoods: Floats,
    padding: Floats,
    weights: Floats,
) -> None:
    samples, roles, m = weights.shape
    n = roles // 3
    for b in range(samples):
        for i in range(lengths[b], n):
            padding[b, 0, 0, i] = -np.inf
        totals = np.zeros(roles, np.float32)
        for second_pass in range(2):
            for j in range(m):
                if rows[b, j] < 0:
                    padding[b, 0, 0, n + j] = -np.inf
                    continue
                head, share = heads[b, j], likelihoods[b, j] + LEAST_WEIGHT
                tail = head + reaches[reach_index[b, j]]
                for i in range(head, tail + 1):
                    role = 3 * i + (0 if i == head else 2 if i == tail else 1)
                    if second_pass:
                        weights[b, role, j] = share / max(totals[role], 1.0)
                    else:
                        totals[role] += share


@kernel
def _block(
    heads: Ints,
    reach_index: Ints,
    reaches: Ints,
    max_chars: int,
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
            pair_columns[b, 0, 0, n + j] = columns[reach_index[b, j], n - 1 - heads[b, j]]
        for i in range(n):
            pair_columns[b, 0, 0, i] = n - 1 - i
            c, offset = divmod(i, g)
            for h in range(attention_heads):
                queries[h, c, b * g + offset] = (b * n + i) * attention_heads + h
                row = ((h * blocks + c) * samples + b) * g + offset
                pair_rows[b, h, i, 0] = row * count + offset
    return rows
