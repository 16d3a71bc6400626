"""FLAT's layers: the BiLSTM, and attention over characters and words."""

from collections.abc import Callable, Iterable
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from lattice_train.exporting.graph import Value
from lattice_train.exporting.inputs import Feed
from lattice_train.nn.lattice_attention import LatticeEncoder, LatticeLayer, RelativeAttention
from lattice_train.nn.positions import PositionTable, sinusoids
from lattice_train.nn.recurrent import BiLSTM

Scoring = Callable[[Value, RelativeAttention], Value]  # queries [B, Q, d] -> [B, H, Q, L]

_READY = 12  # the table for words of up to so many characters is made once, on loading


def recurrent(feed: Feed, layer: BiLSTM, x: Value) -> Value:
    def both_ways(name: str) -> Tensor:
        """ONNX has the gates in the order i, o, f, c, and torch in the order i, f, c, o."""
        ways = [getattr(lstm, f"{name}_l0") for lstm in (layer.rightward, layer.leftward)]
        return torch.unflatten(torch.stack(ways), 1, (4, -1))[:, [0, 3, 1, 2]].flatten(1, 2)

    states = x.transpose(1, 0, 2).op(
        "LSTM",
        both_ways("weight_ih"),
        both_ways("weight_hh"),
        torch.cat([both_ways("bias_ih"), both_ways("bias_hh")], 1),
        feed.lengths,
        direction="bidirectional",
        hidden_size=layer.rightward.hidden_size,
    )
    return states.transpose(2, 0, 1, 3).reshape(0, 0, -1)


def lattice(feed: Feed, encoder: LatticeEncoder, characters: Value, words: Value | None) -> Value:
    """The characters' states [B, n, d]."""
    tokens = characters.join(words, axis=1) if words else characters
    padding = feed.graph.input("padding", np.float32, "B", 1, 1, "n + m")
    padding = padding if words else padding.slice(3, 0, feed.n)
    positions = Positions(feed, encoder.positions, bool(words))
    *inner, last = cast(Iterable[LatticeLayer], encoder.layers)
    for layer in inner:
        tokens = _layer(layer, tokens, tokens, positions.of_all, padding)
    asking = tokens.slice(1, 0, feed.n) if inner else characters
    return _layer(last, asking, tokens, positions.of_characters, padding)


def _layer(
    layer: LatticeLayer, asking: Value, tokens: Value, by_position: Scoring, padding: Value
) -> Value:
    attention = layer.attention
    heads, scale, query = attention.heads, attention.scale, attention.query
    width = query.in_features

    def by_head(x: Value) -> Value:
        return x.reshape(0, 0, heads, -1).transpose(0, 2, 1, 3)

    # (q + u) . k = (q + v) . k + (u - v) . k, and the last is one number for each key.
    queries = asking.linear(query.weight * scale, (query.bias + attention.v) * scale)
    keys = tokens.transpose(0, 2, 1).reshape(0, heads, width // heads, -1)
    of_keys = tokens.graph.op(
        "MatMul", ((attention.u - attention.v) * scale).view(heads, 1, -1), keys
    )
    scores = by_head(queries) @ keys + by_position(queries, attention) + (of_keys + padding)
    read = scores.op("Softmax") @ by_head(tokens.linear(attention.value.weight))
    # As rows [B x Q, d], on which the runtime joins a product with its bias and its ReLU.
    read = read.transpose(0, 2, 1, 3).reshape(-1, width) + attention.value.bias
    x = (asking.reshape(-1, width) + read if layer.residual else read).through(layer.attention_norm)
    intermediate, output = (each for each in layer.feed_forward if isinstance(each, nn.Linear))
    fed = x.through(intermediate).op("Relu").through(output)
    states = (x + fed if layer.residual else fed).through(layer.output_norm)
    return states.op("Reshape", asking.op("Shape"))


class Positions:
    """The position scores: each query's product with W_r R, for each key.

    Tables here have a row for every distance that the longest sample allows, from `-most` up.
    """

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
        grouped = queries.reshape(-1, _depth(attention)).take(order)
        products = grouped @ rows.transpose(0, 1, 3, 2)
        columns = graph.input("pair_columns", np.int32, "B", 1, 1, "n + m")
        columns = columns if self._has_words else columns.slice(3, 0, self._feed.n)
        index = graph.input("pair_rows", np.int32, "B", heads, "n", 1) + columns
        picked = products.reshape(-1).op("GatherElements", index.reshape(-1))
        return picked.op("Reshape", index.op("Shape"))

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
        products = rows @ queries.unsqueeze(4)
        return products.op("Squeeze", [4]).transpose(1, 0, 2, 3)


def _by_head(fused: Value, attention: RelativeAttention) -> Value:
    """The fused sums [..., d], as rows of W_r R [H, T, z]."""
    table = fused.op("Relu").through(attention.relation)
    return table.reshape(-1, attention.heads, _depth(attention)).transpose(1, 0, 2)


def _depth(attention: RelativeAttention) -> int:
    return attention.query.out_features // attention.heads
