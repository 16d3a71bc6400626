"""Characters and words as vectors of the model's width."""

import numpy as np
import torch
from torch import Tensor, nn

from lattice.features.attention_indices import LEAST_WEIGHT
from lattice.texts import Floats
from lattice_train.nn.dropout import Dropout
from lattice_train.nn.positions import Layout


def token_dropout(values: Tensor, p: float, training: bool) -> Tensor:
    """In training, `values` with a share p of them made 0 or false."""
    if not (training and p):
        return values
    return values * (torch.rand(values.shape, device=values.device) >= p)


class TokenVectors(nn.Module):
    """A token's pretrained vector, which never changes, and a learned one from the model's table.

    The two stand side by side. With `tuned` the learned one starts at 0 and is added instead, which
    is fine-tuning. Either way, a token that training never met still brings its pretrained vector.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, count: int, width: int, dim: int, *, std: float, tuned: bool) -> None:
        super().__init__()
        self.tuned = tuned and dim > 0
        self.width = dim if self.tuned else dim + width
        self.table = None
        if self.tuned or width:
            self.table = nn.Embedding(count + 1, dim if self.tuned else width)
            nn.init.normal_(self.table.weight, std=0 if self.tuned else std)
        self.register_buffer("mean", torch.zeros(dim))
        self.register_buffer("scale", torch.ones(()))

    def standardize(self, sample: Floats, length: float) -> None:
        """From now on, centre vectors and scale them so that those like `sample` have `length`."""
        sample = sample[sample.any(1)]
        if len(sample) > 1 and (spread := np.sqrt(sample.var(0, np.float64).sum())) > 1e-6:
            self.mean.copy_(torch.from_numpy(sample.mean(0, np.float64)))
            self.scale.fill_(length / spread)

    def forward(self, ids: Tensor, vectors: Tensor, present: Tensor) -> list[Tensor]:
        """From ids [B, k] and vectors [B, k, dim], parts [B, k, ...], `width` wide in all.

        Only `present` [B, k] vectors count.
        """
        vectors = (vectors - self.mean).mul_((present * self.scale)[..., None])
        if self.table is None:
            return [vectors]
        return [vectors + self.table(ids)] if self.tuned else [vectors, self.table(ids)]


class Projection(nn.Module):
    """Inputs side by side, through dropout, to the model's width."""

    def __init__(self, inputs: int, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)
        self.linear = nn.Linear(inputs, width)

    def forward(self, parts: list[Tensor]) -> Tensor:
        """[B, k, ...] each -> [B, k, d]. Kept apart, the frozen parts cost no gradient."""
        weights = self.linear.weight.split([part.shape[-1] for part in parts], 1)
        total: Tensor = self.linear.bias
        for part, weight in zip(parts, weights, strict=True):
            if part.shape[-1]:
                total = torch.addmm(total, self.dropout(part).flatten(0, 1), weight.T)
        return total.view(*parts[0].shape[:2], self.linear.out_features)


class WordPool(nn.Module):
    """For each character, the means of the words that it begins, lies within, and ends."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(3 * width, width)

    def forward(self, words: Tensor, layout: Layout, likelihood: Tensor) -> Tensor:
        """words [B, m, d], likelihood [B, m] -> [B, n, d]"""
        shares = layout.roles() * (likelihood + LEAST_WEIGHT)[:, None]
        shares /= shares.sum(-1, keepdim=True).clamp(min=1)
        pooled: Tensor = self.linear((shares @ words).view(len(words), layout.n, -1))
        return pooled
