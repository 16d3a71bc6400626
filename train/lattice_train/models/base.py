"""What every model shares: an optional backbone before it, and a decoder after it."""

import torch
from torch import Tensor, nn

from lattice_train.backbones.encoder import Backbone, InlineWords
from lattice_train.data.batches import Batch
from lattice_train.decoders.crf import CRF, Softmax, overconfidence
from lattice_train.layers.dropout import Dropout
from lattice_train.spec import ModelSpec


class Model(nn.Module):
    """A subclass turns a batch into one state a character, in `encode`."""

    # Whether the backbone's states depend on the text alone, so that frozen ones can be kept.
    states_keep = True

    def __init__(self, spec: ModelSpec, backbone: Backbone | None) -> None:
        super().__init__()
        settings, tags = spec.settings, 1 + 4 * len(spec.labels)
        self.settings = settings
        self.backbone = backbone
        self.output_dropout = Dropout(settings.output_dropout)
        self.output = nn.Linear(self.assemble(spec), tags)
        self.decoder = CRF(tags) if settings.decoder == "crf" else Softmax(tags)

    def assemble(self, spec: ModelSpec) -> int:
        """Make the layers that `encode` uses, and return the width of its states."""
        raise NotImplementedError

    def encode(self, batch: Batch) -> Tensor:
        """[B, n, width]"""
        raise NotImplementedError

    def emissions(self, batch: Batch) -> Tensor:
        """[B, n, tags]"""
        scores: Tensor = self.output(self.output_dropout(self.encode(batch)))
        return scores

    def forward(self, batch: Batch) -> Tensor:
        """The loss, summed over the batch."""
        emissions = self.emissions(batch)
        loss: Tensor = self.decoder(emissions, batch.tags, batch.lengths)
        if self.settings.smoothing:
            loss = loss + self.settings.smoothing * overconfidence(emissions, batch.lengths)
        return loss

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
        """Those that a checkpoint would hold. They learn at `backbone_rate`, or are frozen."""
        if not self.backbone:
            return []
        new = set(self.backbone.new_parameters())
        return [parameter for parameter in self.backbone.parameters() if parameter not in new]
