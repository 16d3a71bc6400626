"""The backbones as their formulas read: one sample at a time, no padding, T built for each pair."""

import math

import torch
import torch.nn.functional as F


def wave(position, width):
    angles = [position / 10000 ** (2 * (column // 2) / width) for column in range(width)]
    return [
        math.cos(angle) if column % 2 else math.sin(angle) for column, angle in enumerate(angles)
    ]


def pair_table(config, spans):
    """[L, L, z]: for query i and key j, the mean of T over their four clipped distances."""
    limit = config.max_distance
    table = torch.tensor([wave(p, config.width // config.heads) for p in range(2 * limit + 1)])
    buckets = [
        [[max(-limit, min(limit, b - a)) + limit for a in query for b in key] for key in spans]
        for query in spans
    ]
    return table[torch.tensor(buckets)].mean(dim=2)


def attend(query, key, value, pairs):
    """query [q, H, z], key and value [k, H, z], pairs [q, k, z] -> [q, H, z]"""
    keys, values = key + pairs[:, :, None], value + pairs[:, :, None]
    scores = (query[:, None] * keys).sum(dim=3) / math.sqrt(query.shape[2])
    return (scores.softmax(dim=1)[..., None] * values).sum(dim=1)


def nezha_layers(backbone, ids, vectors=None, word_spans=()):
    """Each layer's output [n, d] for one sentence, with words at (head, tail) if it has any."""
    config, inputs, inline, n = backbone.config, backbone.inputs, backbone.inline, len(ids)
    hidden = inputs.norm(backbone.embedding(ids) + inputs.segment)
    if word_spans:
        hidden = torch.cat([hidden, inline.norm(inline.projection(vectors))])
    pairs = pair_table(config, [(i, i) for i in range(n)] + list(word_spans))
    outputs = []
    for index, layer in enumerate(backbone.layers):
        query, key, value = (
            linear(hidden).view(len(hidden), config.heads, -1)
            for linear in (layer.attention.query, layer.attention.key, layer.attention.value)
        )
        read = attend(query, key[:n], value[:n], pairs[:, :n])
        if word_spans:
            gate = inline.gates[index].tanh()[:, None]
            read = read + gate * attend(query, key[n:], value[n:], pairs[:, n:])
        hidden = layer.attention_norm(hidden + layer.attention.output(read.flatten(1)))
        hidden = layer.feed_forward_norm(hidden + layer.output(F.gelu(layer.intermediate(hidden))))
        outputs.append(hidden[:n])
    return outputs


def transformer_states(backbone, ids):
    """[n, d] for one sentence, through torch's own pre-norm layers."""
    config = backbone.config
    positions = torch.tensor([wave(position, config.width) for position in range(len(ids))])
    hidden = backbone.embedding(ids) * math.sqrt(config.width) + positions
    for layer in backbone.layers:
        twin = torch.nn.TransformerEncoderLayer(
            config.width, config.heads, config.feed_forward, dropout=0.0, norm_first=True
        )
        projections = (layer.attention.query, layer.attention.key, layer.attention.value)
        twin.self_attn.in_proj_weight.data = torch.cat([linear.weight for linear in projections])
        twin.self_attn.in_proj_bias.data = torch.cat([linear.bias for linear in projections])
        twin.self_attn.out_proj = layer.attention.output
        twin.linear1, twin.linear2 = layer.intermediate, layer.output
        twin.norm1, twin.norm2 = layer.attention_norm, layer.feed_forward_norm
        hidden = twin(hidden)
    return backbone.final_norm(hidden)
