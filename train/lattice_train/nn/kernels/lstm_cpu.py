"""Both directions of an LSTM as one compiled loop over time, for the CPU.

The state is h wide, in whole lanes. `inputs` [B, n, 2, 4h] are W_ih x plus the biases, for the
rightward and the leftward direction, with the gates in torch's order. `weights` [2, 4h, h] are
W_hh. The states [B, n, 2, h] are 0 in the padding.
"""

# mypy: allow-untyped-decorators

from typing import Any

import torch
from numba.extending import register_jitable
from torch import Tensor

from lattice.kernels import kernel
from lattice.texts import Floats, Ints
from lattice_train.nn.kernels.dispatch import applied, in_threads
from lattice_train.nn.kernels.lanes import LANES, exp, load, multiply, spread, store, zeros


def bilstm(x: Tensor, lengths: Tensor, *directions: torch.nn.LSTM) -> Tensor:
    """x [B, n, d] -> [B, n, 2h]"""
    input_weights, weights, *biases = zip(*(d.all_weights[0] for d in directions), strict=True)
    # Added before they are joined: otherwise two biases' gradients would share their memory.
    bias = torch.cat([ih + hh for ih, hh in zip(*biases, strict=True)])
    inputs = torch.nn.functional.linear(x, torch.cat(input_weights), bias).unflatten(2, (2, -1))
    return applied(_Recurrence, inputs, torch.stack(weights), lengths.long()).flatten(2)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weights: Tensor, lengths: Tensor) -> Tensor:
        gates = torch.empty_like(inputs)
        states, cells = (inputs.new_zeros(*inputs.shape[:3], weights.shape[2]) for _ in range(2))
        ctx.work = gates.numel() * weights.shape[2]
        in_threads(_forward, 2, ctx.work, inputs, weights.mT, lengths, gates, cells, states)
        ctx.save_for_backward(weights, lengths, gates, cells, states)
        return states

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        weights, lengths, gates, cells, states = ctx.saved_tensors
        of_inputs, before = torch.empty_like(gates), torch.zeros_like(states)
        in_threads(_backward, 2, ctx.work, grad, weights, lengths, gates, cells, of_inputs)
        before[:, 1:, 0], before[:, :-1, 1] = states[:, :-1, 0], states[:, 1:, 1]
        of_weights = [of_inputs.flatten(0, 1)[:, d].T @ before.flatten(0, 1)[:, d] for d in (0, 1)]
        return of_inputs, torch.stack(of_weights), None


@register_jitable(forceinline=True)
def _sigmoid(x: Any) -> Any:
    return 1 / (1 + exp(0 - x))


@register_jitable(forceinline=True)
def _tanh(x: Any) -> Any:
    return 2 * _sigmoid(2 * x) - 1


@kernel
def _forward(
    first: int, last: int, inputs: Floats, transposed: Floats, lengths: Ints, gates: Floats,
    cells: Floats, states: Floats,
) -> None:  # fmt: skip
    batch, n, _, h = states.shape
    for d in range(first, last):
        state, cell, fed = zeros(batch, h), zeros(batch, h), zeros(batch, 4 * h)
        for step in range(n):
            t = n - 1 - step if d else step
            multiply(state, transposed[d], fed)
            for b in range(batch):
                if t >= lengths[b]:
                    continue
                for k in range(0, 4 * h, LANES):
                    total = load(inputs, (b, t, d, k)) + load(fed, (b, k))
                    gate = _tanh(total) if 2 * h <= k < 3 * h else _sigmoid(total)
                    store(gates, (b, t, d, k), gate)
                for k in range(0, h, LANES):
                    i, f = load(gates, (b, t, d, k)), load(gates, (b, t, d, h + k))
                    g, o = load(gates, (b, t, d, 2 * h + k)), load(gates, (b, t, d, 3 * h + k))
                    c = f * load(cell, (b, k)) + i * g
                    output = o * _tanh(c)
                    store(cell, (b, k), c)
                    store(cells, (b, t, d, k), c)
                    store(state, (b, k), output)
                    store(states, (b, t, d, k), output)


@kernel
def _backward(
    first: int, last: int, grad: Floats, weights: Floats, lengths: Ints, gates: Floats,
    cells: Floats, of_inputs: Floats,
) -> None:  # fmt: skip
    batch, n, _, h = cells.shape
    for d in range(first, last):
        of_state, of_cell, of_fed = zeros(batch, h), zeros(batch, h), zeros(batch, 4 * h)
        for step in range(n):
            t = step if d else n - 1 - step
            earlier = t + 1 if d else t - 1
            for b in range(batch):
                if t >= lengths[b]:
                    of_inputs[b, t, d] = 0
                    continue
                for k in range(0, h, LANES):
                    i, f = load(gates, (b, t, d, k)), load(gates, (b, t, d, h + k))
                    g, o = load(gates, (b, t, d, 2 * h + k)), load(gates, (b, t, d, 3 * h + k))
                    before = load(cells, (b, earlier, d, k)) if 0 <= earlier < n else spread(0)
                    squashed = _tanh(load(cells, (b, t, d, k)))
                    of_output = load(grad, (b, t, d, k)) + load(of_state, (b, k))
                    of_c = load(of_cell, (b, k)) + of_output * o * (1 - squashed * squashed)
                    store(of_cell, (b, k), of_c * f)
                    store(of_fed, (b, k), of_c * g * i * (1 - i))
                    store(of_fed, (b, h + k), of_c * before * f * (1 - f))
                    store(of_fed, (b, 2 * h + k), of_c * i * (1 - g * g))
                    store(of_fed, (b, 3 * h + k), of_output * squashed * o * (1 - o))
                for k in range(0, 4 * h, LANES):
                    store(of_inputs, (b, t, d, k), load(of_fed, (b, k)))
            multiply(of_fed, weights[d], of_state)
