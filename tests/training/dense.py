"""FLAT as the paper writes it: a vector for every pair of tokens, and a row for every token."""

import torch
from torch import nn


def encoding(distances, width):
    """P: all the sines, then all the cosines."""
    half = width // 2
    rates = 10000 ** (-torch.arange(half, device=distances.device) / (half - 1))
    angles = distances[..., None] * rates
    return torch.cat([angles.sin(), angles.cos()], -1)


class DenseEncoder(nn.Module):
    """Stands in for a `LatticeEncoder`, with the same parameters."""

    def __init__(self, encoder):
        super().__init__()
        self.positions, self.layers = encoder.positions, encoder.layers

    def forward(self, tokens, layout):
        head, tail, n = layout.head, layout.head + layout.reaches[layout.reach_index], layout.n
        pairs = [(head, head), (head, tail), (tail, head), (tail, tail)]
        if self.positions.distances == 2:
            pairs = [pairs[0], pairs[3]]
        table = encoding(torch.arange(-n, n + 1, device=head.device), tokens.shape[-1])
        encoded = torch.cat([table[i[:, :, None] - j[:, None, :] + n] for i, j in pairs], -1)
        relations = self.positions.fuse(encoded).relu()  # [B, L, L, d]
        for layer in self.layers:
            attended = attend(layer.attention, tokens, relations, layout.mask)
            tokens = layer.attention_norm(attended + tokens if layer.residual else attended)
            fed = layer.feed_forward(tokens)
            tokens = layer.output_norm(fed + tokens if layer.residual else fed)
        return tokens[:, :n]


def attend(attention, tokens, relations, mask):
    def split(x):
        return x.unflatten(-1, (attention.heads, -1))

    queries = attention.query(tokens)
    by_content = torch.einsum("bihz,bjhz->bhij", split(queries + attention.u), split(tokens))
    projected = split(attention.relation(relations))
    by_position = torch.einsum("bihz,bijhz->bhij", split(queries + attention.v), projected)
    scores = (by_content + by_position) * attention.scale
    weights = scores.masked_fill(~mask[:, None, None, :], -torch.inf).softmax(-1)
    return torch.einsum("bhij,bjhz->bihz", weights, split(attention.value(tokens))).flatten(2)
