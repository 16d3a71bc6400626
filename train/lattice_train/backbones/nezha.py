"""NEZHA's relative attention (arXiv:1909.00204), and matched words inside it.

    score_ij = q_i · (k_j + T[p]) / √z        out_i = Σ_j weight_ij (v_j + T[p])

T is a fixed table and p, the pair's bucket, is its clipped distance. T[p] is never built for each
pair: the scores gather from q·Tᵀ, and the weights are summed into buckets before they meet T.

A word has two ends, so a pair of tokens has up to four distances, and takes the mean of their T.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from lattice_train.backbones.config import BackboneConfig
from lattice_train.backbones.embeddings import sinusoids
from lattice_train.nn.dropout import Dropout


@dataclass(frozen=True)
class InlineWords:
    vectors: Tensor  # [B, m, word_dim]
    head: Tensor  # [B, m], the position in input_ids of the word's first character
    tail: Tensor  # [B, m], and of its last
    mask: Tensor  # [B, m], true at the words that are not padding

    @classmethod
    def none(cls, hidden: Tensor, word_dim: int) -> Self:
        """No words, for the batch whose characters are `hidden` [B, n, d]."""
        vectors = hidden.new_zeros(len(hidden), 0, word_dim)
        ends = hidden.new_zeros(len(hidden), 0, dtype=torch.long)
        return cls(vectors, ends, ends, ends.bool())


@dataclass(frozen=True)
class Relative:
    """Attention from one kind of token (characters or words) to one kind."""

    table: Tensor  # [buckets, z], T
    buckets: Sequence[Tensor]  # each [B or 1, 1, q, k]: one for each distance that a pair has
    padding: Tensor  # [B, 1, 1, k], true at the keys to ignore

    @classmethod
    def between(
        cls, table: Tensor, query_ends: Sequence[Tensor], key_ends: Sequence[Tensor], mask: Tensor
    ) -> Self:
        """Ends are positions, [B or 1, q] and [B or 1, k]; mask [B, k] is true at real keys."""
        reach = len(table) // 2
        buckets = [
            (key[:, None, None, :] - query[:, None, :, None]).clamp(-reach, reach) + reach
            for query in query_ends
            for key in key_ends
        ]
        return cls(table, buckets, ~mask[:, None, None])

    @classmethod
    def among_characters(cls, config: BackboneConfig, mask: Tensor) -> Self:
        """Plain NEZHA, for a batch whose real characters are true in `mask` [B, n]."""
        reach = min(config.max_distance, mask.shape[1])  # a short batch needs only T's middle rows
        rows = torch.arange(-reach, reach + 1, device=mask.device) + config.max_distance
        positions = [torch.arange(mask.shape[1], device=mask.device)[None]]
        return cls.between(
            sinusoids(rows, config.width // config.heads), positions, positions, mask
        )

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, dropout: Dropout) -> Tensor:
        table = self.table.to(query.dtype) / len(self.buckets)  # so that sums below are means
        query = query * query.shape[-1] ** -0.5
        # [B, H, q, k], in at least float32: a bucket may sum thousands of small weights.
        scores = (query @ key.mT).to(torch.promote_types(query.dtype, torch.float32))
        by_bucket = (query @ table.T).to(scores.dtype)  # [B, H, q, buckets]
        for bucket in self.buckets:
            scores = scores + by_bucket.gather(3, bucket.expand_as(scores))
        # Not -inf, which would give NaN where every key is padding.
        scores = scores.masked_fill(self.padding, torch.finfo(scores.dtype).min)
        weights: Tensor = dropout(scores.softmax(dim=3))
        totals = weights.new_zeros(by_bucket.shape)
        for bucket in self.buckets:
            totals.scatter_add_(3, bucket.expand_as(weights), weights)
        return weights.to(value.dtype) @ value + totals.to(table.dtype) @ table


@dataclass(frozen=True)
class Gated:
    """attend(characters) + gate · attend(words), over n characters followed by m words.

    The words have a softmax of their own, because no gate could shut them out of a shared one.
    """

    characters_ask: tuple[Relative, Relative]  # of the characters, and of the words
    words_ask: tuple[Relative, Relative]
    gate: Tensor  # [B, H, 1, 1]

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, dropout: Dropout) -> Tensor:
        n = self.characters_ask[0].padding.shape[3]

        def read(asking: Tensor, to_characters: Relative, to_words: Relative) -> Tensor:
            characters = to_characters(asking, key[:, :, :n], value[:, :, :n], dropout)
            words = to_words(asking, key[:, :, n:], value[:, :, n:], dropout)
            return characters + self.gate.to(words.dtype) * words

        characters = read(query[:, :, :n], *self.characters_ask)
        if query.shape[2] == n:
            return characters
        return torch.cat([characters, read(query[:, :, n:], *self.words_ask)], dim=2)


class Inline(nn.Module):
    """What words add to NEZHA: a projection, and a gate for each head of each layer."""

    def __init__(self, config: BackboneConfig, word_dim: int) -> None:
        super().__init__()
        self.word_dim = word_dim
        self.projection = nn.Linear(word_dim, config.width)
        self.norm = nn.LayerNorm(config.width)  # words enter at the characters' scale
        self.dropout = Dropout(config.dropout)
        # Shut at first, so that training starts from plain NEZHA.
        self.gates = nn.ParameterList(torch.zeros(config.heads) for _ in range(config.layers))

    def forward(
        self, hidden: Tensor, plain: Relative, words: InlineWords | None
    ) -> tuple[Tensor, list[Gated]]:
        """hidden [B, n, d] with the words after it, [B, n + m, d]; and each layer's attention."""
        # Even with no words, every parameter must get a gradient: DDP waits for each.
        words = words or InlineWords.none(hidden, self.word_dim)
        tokens = self.dropout(self.norm(self.projection(words.vectors)))

        positions = [torch.arange(hidden.shape[1], device=hidden.device)[None]]
        ends = [words.head.long(), words.tail.long()]
        character_mask, word_mask = ~plain.padding[:, 0, 0], words.mask.bool()
        characters_ask = (plain, Relative.between(plain.table, positions, ends, word_mask))
        words_ask = (
            Relative.between(plain.table, ends, positions, character_mask),
            Relative.between(plain.table, ends, ends, word_mask),
        )
        has_words = word_mask.any(dim=1)[:, None, None, None]
        return torch.cat([hidden, tokens.to(hidden.dtype)], dim=1), [
            Gated(characters_ask, words_ask, gate.tanh()[:, None, None] * has_words)
            for gate in self.gates
        ]
