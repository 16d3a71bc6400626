"""FLAT's position scores: each query's product with W_r R, for each key.

Tables here have a row for every distance that the longest sample allows, from `-most` up.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from lattice_train.exporting.graph import Value
from lattice_train.exporting.inputs import Feed
from lattice_train.layers.lattice_attention import RelativeAttention
from lattice_train.layers.positions import PositionTable, sinusoids

Scoring = Callable[[Value, RelativeAttention], Value]  # queries [B, H, Q, z] -> [B, H, Q, L]

_READY = 12  # the table for words of up to so many characters is made once, on loading
_BLOCK = 128  # queries that are multiplied together


class Positions:
    def __init__(self, feed: Feed, layer: PositionTable, has_words: bool) -> None:
        self._feed, self._most = feed, feed.inputs.max_chars - 1
        # Each of the four distances' part of the fused sum.
        waves = sinusoids(torch.arange(-self._most, self._most + 1), layer.width)
        terms = [waves @ weight.T for weight in layer.fuse.weight.chunk(layer.distances, 1)]
        terms[1:1] = [torch.zeros_like(waves)] * (4 - layer.distances)
        self._terms, self._count = [terms[0] + layer.fuse.bias, *terms[1:]], len(waves)
        self._head = feed.places.op("Expand", feed.char_ids.op("Shape"))  # [B, L]
        self._reach_index = self._head * 0
        if has_words:
            self._head = self._head.join(feed.head, axis=1)
            self._reach_index = self._reach_index.join(feed.reach_index, axis=1)

    def of_characters(self, queries: Value, attention: RelativeAttention) -> Value:
        """The queries at g neighbouring places, in all samples, are a block. A block meets only
        n + g - 1 distances for each reach, and is multiplied by all those rows at once."""
        feed, heads = self._feed, attention.heads
        n, samples, reaches = feed.n, feed.lengths.size(0), feed.reaches.size(0)
        blocks = (n * samples / _BLOCK).op("Max", 1).op("Min", n)
        g = (n + blocks - 1) / blocks
        met, within = n + g - 1, _up_to(g)
        firsts = (_up_to(blocks) * g).unsqueeze(1)
        # The last block may run past the sample. What it finds there is never read.
        distances = (firsts + (_up_to(met) - n + (self._most + 1))).op("Min", self._count - 1)
        rows = self._rows(attention, distances.unsqueeze(1))  # [H, blocks, A x met, z]
        places = (firsts + within).op("Min", n - 1)
        grouped = queries.take(places, axis=2).transpose(1, 2, 0, 3, 4)  # [H, blocks, B, g, z]
        depth = attention.query.in_features // heads
        products = grouped.reshape(0, 0, -1, depth) @ rows.transpose(0, 1, 3, 2)

        # Where each pair's product lies: its query's row, and then its key's column.
        offset, sample = feed.places.op("Mod", g), feed.lengths.places(0).unsqueeze(1)
        row = (feed.places - offset) * samples + offset + sample * g
        start = (row * (met * reaches) + offset).cast(np.int32).unsqueeze(1, 3)
        start += (products.op("Size") / heads * np.arange(heads)[:, None, None]).cast(np.int32)
        column = (self._reach_index * met + (n - 1) - self._head).cast(np.int32)
        index = start + column.unsqueeze(1, 2)
        found = products.reshape(-1).op("GatherElements", index.reshape(-1))
        return found.op("Reshape", index.op("Shape"))

    def _rows(self, attention: RelativeAttention, distances: Value) -> Value:
        """Of the characters' table, at `distances` [blocks, 1, met] from each reach of a key."""
        graph, reaches = self._feed.graph, self._feed.reaches
        head_head, head_tail, tail_head, tail_tail = self._terms

        def table(of: Any) -> Value:
            # A distance that wraps round belongs to no real pair of tokens.
            to_tails = graph.op("Sub", np.arange(self._count), graph.op("Unsqueeze", of, [1]))
            fused = graph.op("Gather", head_tail + tail_tail, to_tails) + (head_head + tail_head)
            return _by_head(fused, attention)

        def rows(table: Value, slots: Value) -> Value:
            return table.take((distances + (slots * self._count).unsqueeze(1)).reshape(0, -1), 1)

        ready = table(np.arange(min(_READY, self._most + 1)))
        return graph.choose(
            reaches.take(-1) < _READY,
            lambda: rows(ready, reaches),
            lambda: rows(table(reaches), reaches.places(0)),
        )

    def of_all(self, queries: Value, attention: RelativeAttention) -> Value:
        """Words ask too, so the table is over two reaches, and each pair fetches its own row."""
        feed, n = self._feed, self._feed.n
        key, query, count = feed.reaches.unsqueeze(1), feed.reaches.unsqueeze(1, 2), n * 2 - 1
        at = _up_to(count) - n + (self._most + 1)
        shifted = zip(self._terms, (at, at - key, at + query, at + query - key), strict=True)
        parts = (feed.graph.op("Gather", t, to.op("Clip", 0, self._count - 1)) for t, to in shifted)
        table = _by_head(feed.graph.op("Sum", *parts), attention)
        asking = self._reach_index * (count * key.size(0)) + self._head
        asked = self._reach_index * count + (n - 1) - self._head
        rows = table.take(asking.unsqueeze(2) + asked.unsqueeze(1), axis=1)  # [H, B, L, L, z]
        products = rows @ queries.transpose(1, 0, 2, 3).unsqueeze(4)
        return products.op("Squeeze", [4]).transpose(1, 0, 2, 3)


def _by_head(fused: Value, attention: RelativeAttention) -> Value:
    """The fused sums [..., d], as rows of W_r R [H, T, z]."""
    depth = attention.relation.out_features // attention.heads
    table = fused.op("Relu").through(attention.relation)
    return table.reshape(-1, attention.heads, depth).transpose(1, 0, 2)


def _up_to(count: Value) -> Value:
    return count.graph.op("Range", 0, count.op("Squeeze"), 1)
