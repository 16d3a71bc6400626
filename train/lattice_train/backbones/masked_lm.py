"""A backbone with BERT's head, which predicts the characters that were masked."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lattice_train.backbones.config import BackboneConfig
from lattice_train.backbones.embeddings import BERT_STD
from lattice_train.backbones.encoder import ACTIVATIONS, Backbone


class Head(nn.Module):
    """Its output layer is the backbone's table of characters.

    Given each entry's count [V] in the text, it starts by predicting those frequencies.
    """

    def __init__(self, config: BackboneConfig, counts: Tensor | None = None) -> None:
        super().__init__()
        self.dense = nn.Linear(config.width, config.width)
        self.activation = ACTIVATIONS[config.activation]
        self.norm = nn.LayerNorm(config.width, config.norm_eps)
        counts = torch.ones(config.vocab_size) if counts is None else counts.float()
        self.bias = nn.Parameter(((counts + 0.5) / counts.sum()).log())
        nn.init.normal_(self.dense.weight, std=BERT_STD)
        nn.init.zeros_(self.dense.bias)

    def forward(self, states: Tensor, table: Tensor) -> Tensor:
        """states [k, d], table [V, d] -> logits [k, V]"""
        return F.linear(self.norm(self.activation(self.dense(states))), table, self.bias)


class MaskedLM(nn.Module):
    def __init__(self, backbone: Backbone, head: Head) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head

    def forward(self, input_ids: Tensor, mask: Tensor, places: Tensor) -> Tensor:
        """input_ids and mask [B, n] -> the logits [k, V] at `places` [k], counted row by row"""
        states = self.backbone.states_at(input_ids, mask, places)
        logits: Tensor = self.head(states, self.backbone.embedding.weight)
        return logits
