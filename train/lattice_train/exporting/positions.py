"""FLAT's position scores: each query's product with W_r R, for each key.

Tables here have a row for every distance that the longest sample allows, from `-most` up.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from lattice_train.exporting.graph import Value
from lattice_train.exporting.inputs import Feed
from lattice_train.nn.lattice_attention import RelativeAttention
from lattice_train.nn.positions import PositionTable, sinusoids

Scoring = Callable[[Value, RelativeAttention], Value]  # queries [B, Q, d] -> [B, H, Q, L]

_READY = 12  # the table for words of up to so many characters is made once, on loading


class Positions:
    def __init__(self, feed: Feed, layer: PositionTable, has_words: bool) -> None:
        self._feed, self._has_words, self._most = feed, has_words, feed.inputs.max_chars - 1
        # Each of the four distances' part of the fused sum.
        waves = sinusoids(torch.arange(-self._most, self._most + 1), layer.width)
        terms = [waves @ weight.T for weight in layer.fuse.weight.chunk(layer.distances, 1)]
        terms[1:1] = [torch.zeros_like(waves)] * (4 - layer.distances)
        self._terms, self._count = [terms[0] + layer.fuse.bias, *terms[1:]], len(waves)

    def of_characters(self, queries: Value, attention: RelativeAttention) -> Value:
        """In the blocks of `attention_indices`."""
        graph, heads = self._feed.graph, attention.heads
        rows = self._rows(graph.input("block_rows", np.int32, "blocks", "columns"), attention)
        order = graph.input("block_queries", np.int32, heads, "blocks", "B x g")
        grouped = queries.reshape(-1, _depth(attention)).take(order) + _v_for_u(attention)
        products = grouped @ rows.transpose(0, 1, 3, 2)
        columns = graph.input("pair_columns", np.int32, "B", 1, 1, "n + m")
        columns = columns if self._has_words else columns.slice(3, 0, self._feed.n)
        index = graph.input("pair_rows", np.int32, "B", heads, "n", 1) + columns
        found = products.reshape(-1).op("GatherElements", index.reshape(-1))
        return found.op("Reshape", index.op("Shape"))

    def _rows(self, rows: Value, attention: RelativeAttention) -> Value:
        """Of the characters' table: [blocks, columns] -> [H, blocks, columns, z]"""
        graph, count = self._feed.graph, np.int32(self._count)
        head_head, head_tail, tail_head, tail_tail = self._terms
        to_head, to_tail = map(graph.constant, (head_head + tail_head, head_tail + tail_tail))

        def made(rows: Value) -> Value:
            # A distance that wraps round belongs to no real pair of tokens.
            distance, reach = rows.op("Mod", count), rows / count
            return _by_head(to_head.take(distance) + to_tail.take(distance - reach), attention)

        size = min(_READY, self._most + 1) * count
        ready = made(graph.op("Range", np.int32(0), size, np.int32(1)))
        return graph.choose(
            rows.op("ReduceMax", keepdims=0) < size,
            lambda: ready.take(rows, axis=1),
            lambda: made(rows).op(
                "Reshape", graph.op("Concat", [0], rows.op("Shape"), [-1], axis=0)
            ),
        )

    def of_all(self, queries: Value, attention: RelativeAttention) -> Value:
        """Words ask too, so the table is over two reaches, and each pair fetches its own row."""
        feed, n = self._feed, self._feed.n
        head = feed.places.op("Expand", feed.char_ids.op("Shape"))
        reach_index = head * 0
        if self._has_words:
            head = head.join(feed.head, axis=1)
            reach_index = reach_index.join(feed.reach_index, axis=1)
        key, query, count = feed.reaches.unsqueeze(1), feed.reaches.unsqueeze(1, 2), n * 2 - 1
        at = feed.graph.op("Range", 0, count.op("Squeeze"), 1) - n + (self._most + 1)
        shifted = zip(self._terms, (at, at - key, at + query, at + query - key), strict=True)
        parts = (feed.graph.op("Gather", t, to.op("Clip", 0, self._count - 1)) for t, to in shifted)
        table = _by_head(feed.graph.op("Sum", *parts), attention)
        asking = reach_index * (count * key.size(0)) + head
        asked = reach_index * count + (n - 1) - head
        rows = table.take(asking.unsqueeze(2) + asked.unsqueeze(1), axis=1)  # [H, B, L, L, z]
        queries = queries.reshape(0, 0, attention.heads, -1).transpose(2, 0, 1, 3)
        products = rows @ (queries + _v_for_u(attention)).unsqueeze(4)
        return products.op("Squeeze", [4]).transpose(1, 0, 2, 3)


def _by_head(fused: Value, attention: RelativeAttention) -> Value:
    """The fused sums [..., d], as rows of W_r R [H, T, z]."""
    table = fused.op("Relu").through(attention.relation)
    return table.reshape(-1, attention.heads, _depth(attention)).transpose(1, 0, 2)


def _v_for_u(attention: RelativeAttention) -> Tensor:
    """Queries come with the bias u, which is for keys. [H, 1, 1, z]"""
    return ((attention.v - attention.u) * attention.scale).view(attention.heads, 1, 1, -1)


def _depth(attention: RelativeAttention) -> int:
    return attention.query.out_features // attention.heads
