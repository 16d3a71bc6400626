"""What every model shares: an optional backbone before it, and a decoder after it."""

import torch
from torch import Tensor, nn

from lattice_train.backbones.encoder import Backbone, InlineWords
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

    def __init__(self, spec: ModelSpec, backbone: Backbone | None) -> None:
        super().__init__()
        self.settings = settings = spec.settings
        self.backbone = backbone
        self.output_dropout = Dropout(settings.output_dropout)
        width = self.assemble(spec)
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

    def logits(self, batch: Batch) -> Tensor:
        encoded = self.encode(batch)
        characters = self.output_dropout(encoded.characters)
        logits: Tensor = self.decoder(encoded._replace(characters=characters))
        return logits

    def forward(self, batch: Batch) -> Tensor:
        """The loss, summed over the batch."""
        return self.decoder.loss(self.logits(batch), batch.lengths, batch.targets)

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
