"""FLAT's layers: pooled words, the BiLSTM, and attention by the distances between spans."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from lattice_train.exporting.graph import Value
from lattice_train.exporting.inputs import Feed
from lattice_train.layers.inputs import LEAST_WEIGHT, WordPool
from lattice_train.layers.lattice_attention import LatticeEncoder, LatticeLayer
from lattice_train.layers.positions import PositionTable, sinusoids
from lattice_train.layers.recurrent import BiLSTM

# From queries [H, B, Q, z] and a layer's table [H, T, z], to position scores [H, B, Q, L].
Scoring = Callable[[Value, Value], Value]


def pooled(feed: Feed, layer: WordPool, words: Value) -> Value:
    shares = (feed.likelihoods + LEAST_WEIGHT) * feed.real_words.cast(np.float32)
    weights = feed.roles * shares.unsqueeze(1)
    weights /= weights.op("ReduceSum", [2]).op("Max", 1.0)
    return (weights @ words).reshape(0, -1, layer.linear.in_features).through(layer.linear)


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
    head = feed.places.op("Expand", feed.char_ids.op("Shape"))
    tokens, real, reach_index = characters, feed.real_characters, head * 0
    if words:
        tokens, real = tokens.join(words, axis=1), real.join(feed.real_words, axis=1)
        head, reach_index = head.join(feed.head, axis=1), reach_index.join(feed.reach_index, axis=1)
    padding = real.op("Where", 0.0, -np.inf).unsqueeze(1)
    positions = _Positions(feed, encoder.positions, head, reach_index)
    *inner, last = encoder.layers
    for layer in inner:
        tokens = _layer(layer, tokens, tokens, *positions.of_all(), padding)
    asking = tokens.slice(1, 0, feed.n) if inner else characters
    return _layer(last, asking, tokens, *positions.of_characters(), padding)


def _layer(
    layer: nn.Module, asking: Value, tokens: Value, table: Value, scoring: Scoring, padding: Value
) -> Value:
    assert isinstance(layer, LatticeLayer)
    attention = layer.attention
    heads, scale, query = attention.heads, attention.scale, attention.query

    def by_head(x: Value) -> Value:
        return x.reshape(0, 0, heads, -1).transpose(2, 0, 1, 3)

    queries = by_head(asking.linear(query.weight * scale, (query.bias + attention.u) * scale))
    to_table = ((attention.v - attention.u) * scale).view(heads, 1, 1, -1)
    table = table.through(attention.relation).reshape(0, heads, -1).transpose(1, 0, 2)
    scores = queries @ by_head(tokens).transpose(0, 1, 3, 2) + scoring(queries + to_table, table)
    read = (scores + padding).op("Softmax") @ by_head(tokens.through(attention.value))
    read = read.transpose(1, 2, 0, 3).reshape(0, 0, -1)
    x = (asking + read if layer.residual else read).through(layer.attention_norm)
    intermediate, output = (each for each in layer.feed_forward if isinstance(each, nn.Linear))
    fed = x.through(intermediate).op("Relu").through(output)
    return (x + fed if layer.residual else fed).through(layer.output_norm)


class _Positions:
    """R as a table [T, d] over reaches and distances, and how queries are scored against it."""

    def __init__(self, feed: Feed, layer: PositionTable, head: Value, reach_index: Value) -> None:
        self._feed, self._head, self._reach_index = feed, head, reach_index
        # Each of the four distances' part of the fused sum, at every distance that a sample allows.
        most = feed.inputs.max_chars - 1
        waves = sinusoids(torch.arange(-most, most + 1), layer.width)
        terms = [waves @ weight.T for weight in layer.fuse.weight.chunk(layer.distances, 1)]
        terms[1:1] = [torch.zeros_like(waves)] * (4 - layer.distances)
        terms[0] = terms[0] + layer.fuse.bias
        self._terms, self._last = terms, 2 * most
        n = feed.n.op("Squeeze")
        self._count = n * 2 - 1
        self._distances = feed.graph.op("Range", n * -1 + (most + 1), n + most, 1)
        self._keys = reach_index * self._count + (n - 1) - head  # [B, L]; a query adds its head

    def _at(self, term: Tensor, distances: Value) -> Value:
        # A distance that leaves the range belongs to no real pair of tokens.
        return self._feed.graph.op("Gather", term, distances.op("Clip", 0, self._last))

    def of_characters(self) -> tuple[Value, Scoring]:
        """Keys that lie alike in their samples share a column, so a batch has few columns, and all
        the queries at one place are multiplied by them together."""
        feed, (head_head, head_tail, tail_head, tail_tail) = self._feed, self._terms
        to_tails = self._distances - feed.reaches.unsqueeze(1)
        table = self._at(head_head + tail_head, self._distances)
        table += self._at(head_tail + tail_tail, to_tails)
        columns, _, column_of = feed.graph.outputs(3, "Unique", self._keys)
        column_of = column_of.op("Reshape", self._keys.op("Shape")).unsqueeze(1)

        def scoring(queries: Value, table: Value) -> Value:
            rows = table.take(feed.places.unsqueeze(1) + columns, axis=1)  # [H, n, columns, z]
            products = queries.transpose(0, 2, 1, 3) @ rows.transpose(0, 1, 3, 2)
            shape = queries.op("Shape", end=3).join([1], axis=0)
            index = column_of.op("Expand", shape)
            return products.transpose(0, 2, 1, 3).op("GatherElements", index, axis=3)

        return table.op("Relu").op("Flatten", axis=2), scoring

    def of_all(self) -> tuple[Value, Scoring]:
        """Each pair of tokens fetches its own row."""
        key, query = self._feed.reaches.unsqueeze(1), self._feed.reaches.unsqueeze(1, 2)
        at = self._distances
        shifted = zip(self._terms, (at, at - key, at + query, at + query - key), strict=True)
        table = self._feed.graph.op("Sum", *(self._at(*each) for each in shifted))
        asking = self._reach_index * (self._count * key.size(0)) + self._head
        index = asking.unsqueeze(2) + self._keys.unsqueeze(1)

        def scoring(queries: Value, table: Value) -> Value:
            rows = table.take(index, axis=1).transpose(0, 1, 2, 4, 3)  # [H, B, L, z, L]
            return (queries.unsqueeze(3) @ rows).op("Squeeze", [3])

        return table.op("Relu").op("Flatten", axis=3), scoring
