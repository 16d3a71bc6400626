"""A bidirectional LSTM's recurrence: all of it but the product of its inputs and their weights."""

import torch
from torch import Tensor

from lattice_train.ops.kernels import Kernel


def stepwise(
    inputs: Tensor,  # [B, n, 2, 4h]: each direction's four gates, before the state is added
    weights: Tensor,  # [2, 4h, h]
    lengths: Tensor,  # [B]
) -> Tensor:
    """The states [B, n, 2, h], rightward and leftward, with 0 in the padding."""
    batch, n = inputs.shape[:2]
    directions = []
    for side, order in enumerate((range(n), reversed(range(n)))):
        state = cell = inputs.new_zeros(batch, weights.shape[2])
        states = {}
        for t in order:
            i, f, g, o = (inputs[:, t, side] + state @ weights[side].T).chunk(4, 1)
            cell = (f.sigmoid() * cell + i.sigmoid() * g.tanh()) * (t < lengths)[:, None]
            states[t] = state = o.sigmoid() * cell.tanh()
        directions.append(torch.stack([states[t] for t in range(n)], 1))
    return torch.stack(directions, 2)


def _example(hidden: int, random: torch.Generator) -> tuple[Tensor, ...]:
    inputs = torch.randn(3, 4, 2, 4 * hidden, generator=random)
    weights = torch.randn(2, 4 * hidden, hidden, generator=random) / hidden**0.5
    return inputs.requires_grad_(), weights.requires_grad_(), torch.tensor([4, 1, 2])


RECURRENCE = Kernel("lattice_train.ops.lstm_triton:recurrence", stepwise, _example, 128)
