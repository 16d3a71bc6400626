"""FLAT's layers: the BiLSTM, and attention over characters and words."""

from collections.abc import Iterable
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from lattice_train.exporting.graph import Value
from lattice_train.exporting.inputs import Feed
from lattice_train.exporting.positions import Positions, Scoring
from lattice_train.nn.lattice_attention import LatticeEncoder, LatticeLayer
from lattice_train.nn.recurrent import BiLSTM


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

    def by_head(x: Value) -> Value:
        return x.reshape(0, 0, heads, -1).transpose(0, 2, 1, 3)

    queries = asking.linear(query.weight * scale, (query.bias + attention.u) * scale)
    keys = tokens.transpose(0, 2, 1).reshape(0, heads, query.in_features // heads, -1)
    scores = by_head(queries) @ keys + by_position(queries, attention) + padding
    read = scores.op("Softmax") @ by_head(tokens.linear(attention.value.weight))
    read = read.transpose(0, 2, 1, 3).reshape(0, 0, -1) + attention.value.bias
    x = (asking + read if layer.residual else read).through(layer.attention_norm)
    intermediate, output = (each for each in layer.feed_forward if isinstance(each, nn.Linear))
    fed = x.through(intermediate).op("Relu").through(output)
    return (x + fed if layer.residual else fed).through(layer.output_norm)
