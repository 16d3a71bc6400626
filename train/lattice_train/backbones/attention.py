"""Multi-head self-attention, apart from the rule by which queries read keys and values."""

from dataclasses import dataclass
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from lattice_train.backbones.config import BackboneConfig
from lattice_train.nn.dropout import Dropout

# Not cuDNN's, which plans afresh for each new shape: batches cut by length come in hundreds.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Attend(Protocol):
    """A rule of attention, bound to one batch's padding and positions."""

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, dropout: Dropout) -> Tensor:
        """query [B, H, q, z], key and value [B, H, k, z] -> [B, H, q, z]"""


@dataclass(frozen=True)
class DotProduct:
    mask: Tensor  # [B, k], true at the keys that are not padding

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, dropout: Dropout) -> Tensor:
        p = dropout.p if dropout.training else 0.0
        with sdpa_kernel(_KERNELS):
            return F.scaled_dot_product_attention(query, key, value, self.mask[:, None, None], p)


class SelfAttention(nn.Module):
    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.query = nn.Linear(config.width, config.width)
        self.key = nn.Linear(config.width, config.width)
        self.value = nn.Linear(config.width, config.width)
        self.output = nn.Linear(config.width, config.width)
        self.dropout = Dropout(config.attention_dropout)

    def forward(self, hidden: Tensor, attend: Attend, queries: int) -> Tensor:
        """hidden [B, L, d] -> [B, queries, d]: what the first `queries` tokens read from all L."""
        query = self._by_head(self.query(hidden[:, :queries]))
        key, value = self._by_head(self.key(hidden)), self._by_head(self.value(hidden))
        read = attend(query, key, value, self.dropout)
        output: Tensor = self.output(read.transpose(1, 2).flatten(2))
        return output

    def _by_head(self, projected: Tensor) -> Tensor:
        """[B, L, d] -> [B, H, L, z]"""
        return torch.unflatten(projected, 2, (self.heads, -1)).transpose(1, 2)
