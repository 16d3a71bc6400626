"""Each span up to a width limit is an entity of a label or is not, so entities may nest."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from lattice.dataset.lattices import Lattices
from lattice.decoding.decoders import JointDecoding, SpanDecoding
from lattice.decoding.nesting import SpanLimits
from lattice_train.nn.decoders.base import Decoder, Encoded, Targets
from lattice_train.nn.decoders.crf import CRFDecoder
from lattice_train.settings import Settings

_RANK = 32  # of the product of a span's two ends
_WORD_WIDTH = 64
_PRIOR = -5.0  # few spans are entities
IMPOSSIBLE = -1e4
_CRF_WEIGHT = 0.5  # in the joint loss
# The spans one character away, as moves of the start and of the end.
_NEIGHBOURS = np.array([[-1, 1, 0, 0], [0, 0, -1, 1]])


class SpanDecoder(Decoder):
    """A span's logit is the sum of: a biaffine product of its first and last characters, a term for
    its width, a cost for each character that seems no part of such an entity, and, if the span is a
    matched word, what that word's token says. Every tensor that is by label has labels first."""

    def __init__(
        self, width: int, labels: Sequence[str], limits: SpanLimits, settings: Settings, words: bool
    ) -> None:
        super().__init__()
        self._reach, self._smoothing = limits.width, settings.boundary_smoothing
        self._decoding = SpanDecoding(*limits.matrices(labels), settings.threshold or 0.5)
        self.ends = nn.Linear(width, 2 * _RANK)
        self.biaffine = nn.Parameter(torch.randn(len(labels), _RANK, _RANK) / _RANK)
        self.first, self.last, self.inside = (nn.Linear(width, len(labels)) for _ in range(3))
        self.widths = nn.Parameter(torch.full((len(labels), limits.width), _PRIOR))
        self.word_input = nn.Linear(3 * width, _WORD_WIDTH) if words else None
        self.word = nn.Linear(_WORD_WIDTH, len(labels)) if words else None

    def forward(self, encoded: Encoded) -> Tensor:
        """[B, n, W, labels], for the span from character i to character i + w."""
        states, layout = encoded.characters, encoded.layout
        samples, n, labels = states.shape[0], states.shape[1], len(self.widths)
        places = torch.arange(n, device=states.device)[:, None]
        places = (places + torch.arange(self._reach, device=states.device)).flatten()

        def ahead(values: Tensor, padding: float = 0.0) -> Tensor:
            """[B, n, k] -> [B, n, W, k], with character i + w's at [:, i, w]"""
            padded = nn.functional.pad(values, (0, 0, 0, self._reach), value=padding)
            return padded.index_select(1, places).view(samples, n, self._reach, -1)

        starts, ends = self.ends(states).chunk(2, -1)
        starts = (starts @ self.biaffine.permute(1, 2, 0).flatten(1)).view(samples, n, -1, labels)
        logits: Tensor = (ahead(ends) @ starts).float()

        # A span's sum of the inside terms is the difference of two running sums.
        inside = nn.functional.logsigmoid(self.inside(states).float() + 2)
        running, real = inside.cumsum(1), layout.mask[:, :n, None]
        first = self.first(states) - running + inside
        last = torch.where(real, self.last(states) + running, IMPOSSIBLE)
        logits = logits + ahead(last, IMPOSSIBLE) + (first[:, :, None] + self.widths.T)
        return self._with_words(logits, encoded)

    def _with_words(self, logits: Tensor, encoded: Encoded) -> Tensor:
        if not (self.word_input and self.word) or encoded.words is None:
            return logits
        head, tail, mask = encoded.layout.words()
        states, width = encoded.characters, encoded.characters.shape[2]
        edges = [states.gather(1, at[..., None].expand(-1, -1, width)) for at in (head, tail)]
        hidden = self.word_input(torch.cat([encoded.words, *edges], -1)).relu()
        said = self.word(hidden).float() * (mask & (tail - head < self._reach))[..., None]
        cell = head * self._reach + (tail - head).clamp(max=self._reach - 1)
        added = logits.flatten(1, 2).scatter_add(1, cell[..., None].expand_as(said), said)
        return added.view_as(logits)

    def targets(self, lattices: Lattices, n: int) -> Targets:
        """The `cells` of the flattened logits whose `probabilities` are not 0.

        An entity that is too wide, or that runs past its sample, has no cell.
        """
        spans, labels = lattices.entities, len(self.widths)
        assert spans is not None
        sample = np.arange(len(lattices)).repeat(np.diff(spans.bounds))[:, None]
        start = spans.start[:, None] + np.append(0, _NEIGHBOURS[0])
        end = spans.end[:, None] + np.append(0, _NEIGHBOURS[1])
        exists = (start >= 0) & (start < end) & (end <= lattices.texts.lengths[sample])
        exists &= end - start <= self._reach
        exists &= exists[:, :1]
        # A teacher's probabilities are already spread over the boundaries.
        taught = lattices.probabilities is not None
        shares = exists * (0 if taught else self._smoothing / _NEIGHBOURS.shape[1])
        own = 1 if lattices.probabilities is None else lattices.probabilities
        probabilities = np.column_stack([own - shares[:, 1:].sum(1), shares[:, 1:]])
        cells = ((sample * n + start) * self._reach + end - start - 1) * labels
        kept = exists & (probabilities > 0)
        padding = 0, (1 << int(kept.sum()).bit_length()) - kept.sum()  # few shapes, for CUDA graphs
        known = lattices.known_labels
        return {
            "cells": np.pad((cells + spans.label[:, None])[kept], padding),
            "probabilities": np.pad(probabilities[kept].astype(np.float32), padding),
        } | ({} if known is None else {"known": known})

    def loss(self, logits: Tensor, lengths: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
        """The binary cross-entropy of every cell whose label the sample's file has."""
        as_none = nn.functional.softplus(logits.clamp(min=-30))  # exp is slow far below that
        if "known" in targets:
            as_none = as_none * targets["known"][:, None, None]
        return as_none.sum() - (logits.take(targets["cells"]) * targets["probabilities"]).sum()

    def decoding(self) -> SpanDecoding:
        return self._decoding


class JointDecoder(Decoder):
    """A span decoder and a CRF on the same states. They err apart, so their mean errs less."""

    def __init__(
        self, width: int, labels: Sequence[str], limits: SpanLimits, settings: Settings, words: bool
    ) -> None:
        super().__init__()
        self.spans = SpanDecoder(width, labels, limits, settings, words)
        self.tags = CRFDecoder(width, len(labels), settings.smoothing)

    def forward(self, encoded: Encoded) -> Tensor:
        """[B, n, K + W x labels]"""
        return torch.cat([self.tags(encoded), self.spans(encoded).flatten(2)], 2)

    def targets(self, lattices: Lattices, n: int) -> Targets:
        return self.spans.targets(lattices, n) | self.tags.targets(lattices, n)

    def loss(self, logits: Tensor, lengths: Tensor, targets: Mapping[str, Tensor]) -> Tensor:
        emissions, odds = logits.tensor_split([self.tags.projection.out_features], 2)
        odds = odds.reshape(*odds.shape[:2], *self.spans.widths.T.shape)
        tag_loss = self.tags.loss(emissions.contiguous(), lengths, targets)
        return self.spans.loss(odds, lengths, targets) + _CRF_WEIGHT * tag_loss

    def decoding(self) -> JointDecoding:
        return JointDecoding(**vars(self.tags.decoding()) | vars(self.spans.decoding()))
