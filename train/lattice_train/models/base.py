"""What every model shares: an optional backbone before it, and a decoder after it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn

from lattice_train.backbones.encoder import Backbone
from lattice_train.backbones.nezha import InlineWords
from lattice_train.batches import Batch
from lattice_train.nn.decoders.base import Decoder, Encoded
from lattice_train.nn.decoders.crf import CRFDecoder
from lattice_train.nn.decoders.span import JointDecoder, SpanDecoder
from lattice_train.nn.decoders.tags import SoftmaxDecoder
from lattice_train.nn.dropout import Dropout
from lattice_train.spec import ModelSpec


class Model(nn.Module):
    """A subclass turns a batch into one state per character, in `encode`."""

    # Whether the backbone's states depend on the text alone, so that frozen ones can be kept.
    states_keep = True
    encodes_words = False  # whether each matched word gets a state, of the same width

    def __init__(self, spec: ModelSpec, backbone: Backbone | None, *, member: bool = False) -> None:
        super().__init__()
        self.settings = settings = spec.settings
        self.backbone = backbone
        self.output_dropout = Dropout(settings.output_dropout)
        width = self.assemble(spec)
        if member:
            return
        # The rest of an ensemble: more encoders, between this model's backbone and its decoder.
        others = (type(self)(spec, None, member=True) for _ in range(settings.ensemble - 1))
        self.members = nn.ModuleList(others)
        self.decoder: Decoder
        if spec.spans:
            words = self.encodes_words and settings.lexicon
            kind = JointDecoder if settings.decoder == "joint" else SpanDecoder
            self.decoder = kind(width, spec.labels, spec.spans, settings, words)
        else:
            decoder = CRFDecoder if settings.decoder == "crf" else SoftmaxDecoder
            self.decoder = decoder(width, len(spec.labels), settings.smoothing, settings.threshold)

    def assemble(self, spec: ModelSpec) -> int:
        """Make the layers that `encode` uses, and return the width of its states."""
        raise NotImplementedError

    def encode(self, batch: Batch) -> Encoded:
        raise NotImplementedError

    @property
    def encoders(self) -> list["Model"]:
        return [self, *cast(Iterable[Model], self.members)]

    def logits(self, batch: Batch) -> Tensor:
        """An ensemble's are the mean of its encoders'."""
        each = self._logits_of_each(batch)
        return each[0] if len(each) == 1 else torch.stack(each).mean(0)

    def forward(self, batch: Batch) -> Tensor:
        """The loss, summed over the batch. Each encoder of an ensemble learns alone."""
        each = self._logits_of_each(batch)
        losses = [self.decoder.loss(logits, batch.lengths, batch.targets) for logits in each]
        return losses[0] if len(each) == 1 else torch.stack(losses).mean()

    def _logits_of_each(self, batch: Batch) -> list[Tensor]:
        if self.members:
            batch = replace(batch, states=self.backbone_states(batch))
        each = (encoder.encode(batch) for encoder in self.encoders)
        return [
            self.decoder(e._replace(characters=self.output_dropout(e.characters))) for e in each
        ]

    def backbone_states(self, batch: Batch) -> Tensor | None:
        """[B, n, D], if there is a backbone."""
        if batch.states is not None:
            return batch.states.float()
        return self.read(batch.input_ids, batch.lengths) if self.backbone else None

    def read(self, input_ids: Tensor, lengths: Tensor, words: InlineWords | None = None) -> Tensor:
        """Run the backbone on [CLS] characters [SEP], and return the characters' states."""
        assert self.backbone
        mask = torch.arange(input_ids.shape[1], device=lengths.device) < lengths[:, None] + 2
        last = self.settings.backbone_layers
        return self.backbone.states(input_ids, mask, last=last, words=words)[:, 1:-1]

    def backbone_parameters(self) -> list[nn.Parameter]:
        """Those that can be pretrained. They learn at `backbone_rate`, or are frozen."""
        if not self.backbone:
            return []
        new = set(self.backbone.new_parameters())
        return [parameter for parameter in self.backbone.parameters() if parameter not in new]
