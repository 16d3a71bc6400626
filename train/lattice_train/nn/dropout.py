"""Dropout that is cheap on a CPU, where drawing torch's mask costs more than a layer's matmuls."""

import torch
from torch import Tensor, nn

from lattice_train.nn.kernels.dispatch import cpu_kernel

_LEVELS = 2**16


class Dropout(nn.Module):
    """`nn.Dropout`. On a CPU each 64-bit draw decides four elements, with p rounded to 2^-16."""

    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return x
        if x.device.type != "cpu":
            return nn.functional.dropout(x, self.p)
        least, scale = self.rule()
        if dropout := cpu_kernel("dropout_cpu:dropout", x):
            return dropout(least, scale, x)
        bits = torch.empty((x.numel() + 3) // 4, dtype=torch.int64, device=x.device)
        draws = bits.random_(-(2**63), None).view(torch.int16)[: x.numel()].view(x.shape)
        return x * draws.to(torch.float32).ge_(least).mul_(scale).to(x.dtype)

    def rule(self) -> tuple[int, float]:
        """The least int16 draw that keeps an element, and what the element is multiplied by."""
        dropped = min(round(self.p * _LEVELS), _LEVELS - 1)
        return dropped - _LEVELS // 2, _LEVELS / (_LEVELS - dropped)
