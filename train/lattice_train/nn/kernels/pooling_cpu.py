"""`WordPool`'s means as a loop over the words, for the CPU. Each word touches few characters."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lattice.kernels import summing_kernel
from lattice.texts import Floats, Ints
from lattice_train.nn.kernels.dispatch import applied, arrays


def means(words: Tensor, n: int, head: Tensor, tail: Tensor, weights: Tensor) -> Tensor:
    """words [B, m, d], and their places and weights [B, m] -> [B, 3n, d]"""
    return applied(_Means, words, n, head, tail, weights)


class _Means(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, words: Tensor, n: int, *places: Tensor) -> Tensor:
        ctx.places, ctx.shape = arrays(*places), words.shape
        pooled = words.new_zeros(len(words), 3 * n, words.shape[2])
        _pool(False, *ctx.places, *arrays(words, pooled))
        return pooled

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        of_words = grad.new_zeros(ctx.shape)
        _pool(True, *ctx.places, *arrays(of_words, grad))
        return of_words, None, None, None, None


@summing_kernel
def _pool(
    back: bool, head: Ints, tail: Ints, weights: Floats, words: Floats, pooled: Floats
) -> None:
    """Add each word's share to its rows of `pooled`; or `back` from those rows to the word."""
    for b in range(len(words)):
        totals = np.zeros(pooled.shape[1], np.float32)
        for counted in (False, True):
            for j in range(words.shape[1]):
                for at in range(head[b, j], tail[b, j] + 1 if weights[b, j] else 0):
                    row = 3 * at + (at > head[b, j]) + (at == tail[b, j])
                    if not counted:
                        totals[row] += weights[b, j]
                        continue
                    share = weights[b, j] / max(totals[row], np.float32(1))
                    source = pooled[b, row] if back else words[b, j]
                    target = words[b, j] if back else pooled[b, row]
                    for k in range(len(source)):
                        target[k] += share * source[k]
