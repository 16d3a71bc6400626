"""The Transformer, BERT and NEZHA, the last also with words inside it."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch

from lattice_train.backbones.config import BackboneConfig
from lattice_train.backbones.embeddings import BertEmbeddings, sinusoids
from lattice_train.backbones.encoder import Backbone, Layer
from lattice_train.exporting.graph import END, Value
from lattice_train.exporting.inputs import Feed

# From scaled queries [B, H, q, z], and keys and values [B, H, k, z], to [B, H, q, z].
Attend = Callable[[Value, Value, Value], Value]

_IGNORED = -1e30  # not -inf, which would give NaN where every key is padding


def states(feed: Feed, backbone: Backbone, last: int, words: Value | None = None) -> Value:
    """The characters' mean states [B, n, d] in the `last` layers. `words` are projected already."""
    config, places, n = backbone.config, feed.input_ids.places(1), feed.input_ids.size(1)
    hidden = _embedded(feed, backbone, places)
    characters = [places.unsqueeze(0)], places < feed.ends + 2
    attend = _attention(config, characters[0], *characters)
    rules = [attend] * config.layers
    if words and (inline := backbone.inline):
        hidden = hidden.join(words.through(inline.norm), axis=1)
        matched = [feed.head + 1, feed.tail + 1], feed.real_words  # [CLS] is at 0
        pairs = [
            [_attention(config, asking, *keys) for keys in (characters, matched)]
            for asking, _ in (characters, matched)
        ]
        has_words = feed.real_words.cast(np.float32).op("ReduceMax", [1]).unsqueeze(2, 3)
        gates = (has_words * gate.tanh()[:, None, None] for gate in inline.gates)
        rules = [partial(_gated, n, pairs, gate) for gate in gates]
    outputs = []
    for layer, attend in zip(backbone.layers, rules, strict=True):
        assert isinstance(layer, Layer)
        hidden = _layer(config, layer, hidden, attend)
        outputs.append(hidden.slice(1, 1, n - 1).through(backbone.final_norm))
    return feed.graph.op("Mean", *outputs[-last:])


def _embedded(feed: Feed, backbone: Backbone, places: Value) -> Value:
    graph, layer, width = feed.graph, backbone.inputs, backbone.config.width
    if not isinstance(layer, BertEmbeddings):
        waves = sinusoids(torch.arange(feed.inputs.max_chars + 2), width)
        hidden = graph.look_up(layer.characters.weight * width**0.5, feed.input_ids)
        return hidden + graph.look_up(waves, places)
    hidden = graph.look_up(layer.characters.weight, feed.input_ids) + layer.segment
    if layer.positions is not None:
        hidden += graph.look_up(layer.positions, places)
    return hidden.through(layer.norm)


def _layer(config: BackboneConfig, layer: Layer, hidden: Value, attend: Attend) -> Value:
    def attended(x: Value) -> Value:
        own, scale = layer.attention, (config.width // config.heads) ** -0.5
        query = x.linear(own.query.weight * scale, own.query.bias * scale)
        parts = query, x.through(own.key), x.through(own.value)
        read = attend(*(p.reshape(0, 0, config.heads, -1).transpose(0, 2, 1, 3) for p in parts))
        return read.transpose(0, 2, 1, 3).reshape(0, 0, -1).through(own.output)

    def fed(x: Value) -> Value:
        x = x.through(layer.intermediate)
        if config.activation == "relu":
            return x.op("Relu").through(layer.output)
        form = "tanh" if config.activation == "gelu_tanh" else "none"
        return x.op("Gelu", approximate=form).through(layer.output)

    for step, norm in ((attended, layer.attention_norm), (fed, layer.feed_forward_norm)):
        if layer.pre_norm:
            hidden += step(hidden.through(norm))
        else:
            hidden = (hidden + step(hidden)).through(norm)
    return hidden


def _attention(
    config: BackboneConfig, query_ends: Sequence[Value], key_ends: Sequence[Value], real: Value
) -> Attend:
    """Ends are positions, [B or 1, q] and [B or 1, k], which only NEZHA reads."""
    padding, reach = real.op("Where", 0.0, _IGNORED).unsqueeze(1, 2), config.max_distance
    buckets = [
        (key.unsqueeze(1, 2) - query.unsqueeze(1, 3)).op("Clip", -reach, reach) + reach
        for query in query_ends
        for key in key_ends
    ]
    table = sinusoids(torch.arange(2 * reach + 1), config.width // config.heads) / len(buckets)

    def attend(query: Value, key: Value, value: Value) -> Value:
        scores = query @ key.transpose(0, 1, 3, 2) + padding
        if config.architecture != "nezha":
            return scores.op("Softmax") @ value
        by_bucket = query @ table.T
        indices = [bucket.op("Expand", scores.op("Shape")) for bucket in buckets]
        for index in indices:
            scores += by_bucket.op("GatherElements", index, axis=3)
        weights, totals = scores.op("Softmax"), by_bucket.op("Shape").op("ConstantOfShape")
        for index in indices:
            totals = totals.op("ScatterElements", index, weights, axis=3, reduction="add")
        return weights @ value + totals @ table

    return attend


def _gated(
    n: Value, pairs: Sequence[Sequence[Attend]], gate: Value, query: Value, key: Value, value: Value
) -> Value:
    """`pairs[i][j]` is how kind i reads kind j, where 0 is the n characters and 1 the words."""
    queries, keys, values = ((x.slice(2, 0, n), x.slice(2, n, END)) for x in (query, key, value))
    read = [
        of_characters(asking, keys[0], values[0]) + gate * of_words(asking, keys[1], values[1])
        for asking, (of_characters, of_words) in zip(queries, pairs, strict=True)
    ]
    return read[0].join(read[1], axis=2)
