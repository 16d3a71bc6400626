"""Dropout that is cheap on a CPU, where drawing torch's mask costs more than a layer's matmuls."""

import torch
from torch import Tensor, nn

_LEVELS = 2**16


class Dropout(nn.Module):
    """`nn.Dropout`. On a CPU each 64-bit draw decides four elements, with p rounded to 2^-16."""

    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return x
        if not x.is_cpu or torch.compiler.is_compiling():
            return nn.functional.dropout(x, self.p)
        dropped = min(round(self.p * _LEVELS), _LEVELS - 1)
        bits = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: x.numel()].view(x.shape).float()
        kept = draws.ge_(dropped - _LEVELS // 2).mul_(_LEVELS / (_LEVELS - dropped))
        return x * kept.to(x.dtype)
