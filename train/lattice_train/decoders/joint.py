"""A span decoder and a CRF on the same states. They err differently, so their mean errs less."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from lattice.lattices.lattices import Lattices
from lattice.tagging.decoding import JointDecoding
from lattice.tagging.nesting import SpanLimits
from lattice_train.decoders.base import Decoder, Encoded, Targets
from lattice_train.decoders.crf import CRFDecoder
from lattice_train.decoders.span import SpanDecoder
from lattice_train.settings import Settings

_CRF_WEIGHT = 0.5  # in the loss


class JointDecoder(Decoder):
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
        of_tags = self.tags.loss(emissions.contiguous(), lengths, targets)
        return self.spans.loss(odds, lengths, targets) + _CRF_WEIGHT * of_tags

    def decoding(self) -> JointDecoding:
        return JointDecoding(**vars(self.tags.decoding()) | vars(self.spans.decoding()))
