"""A bidirectional LSTM over padded batches."""

import torch
from torch import Tensor, nn

from lattice_train.devices import autocast
from lattice_train.nn.dropout import Dropout


class BiLSTM(nn.Module):
    """Two one-way LSTMs. Packed sequences would be slower, and need the lengths on the host."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)
        self.rightward = nn.LSTM(width, width // 2, batch_first=True)
        self.leftward = nn.LSTM(width, width // 2, batch_first=True)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        """x [B, n, width], lengths [B] -> [B, n, width]"""
        x = self.dropout(x)
        batch, n, _ = x.shape
        # Reverses each sample within its own length, so that its padding stays behind it.
        mirror = (lengths[:, None] - 1 - torch.arange(n, device=x.device)) % n
        mirror = (mirror + n * torch.arange(batch, device=x.device)[:, None]).flatten()

        def reverse(states: Tensor) -> Tensor:
            return states.flatten(0, 1).index_select(0, mirror).view(batch, n, -1)

        with autocast(x.device, "fp32"):  # rounding errors add up over time
            x = x.to(self.rightward.weight_ih_l0.dtype)
            return torch.cat([self.rightward(x)[0], reverse(self.leftward(reverse(x))[0])], -1)
