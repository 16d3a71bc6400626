"""A bidirectional LSTM's recurrence as one Triton kernel, and its gradient as another.

One program walks one sample in one direction, with the recurrent weights in registers. cuDNN
launches kernels for every character instead. The arguments are those of `lstm.stepwise`.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor


def recurrence(inputs: Tensor, weights: Tensor, lengths: Tensor) -> Tensor:
    apply: Callable[..., Tensor] = _Recurrence.apply
    return apply(inputs.contiguous(), weights.contiguous(), lengths)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weights: Tensor, lengths: Tensor) -> Tensor:
        shape = *inputs.shape[:3], weights.shape[2]
        gates, cells, states = (
            torch.empty_like(inputs),
            inputs.new_empty(shape),
            inputs.new_zeros(shape),
        )
        _launch(forward_kernel, inputs, weights, lengths, gates, cells, states)
        ctx.save_for_backward(weights, lengths, gates, cells, states)
        return states

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        weights, lengths, gates, cells, states = ctx.saved_tensors
        of_inputs, before = torch.zeros_like(gates), torch.zeros_like(states)
        saved = gates, cells, states
        _launch(backward_kernel, grad.contiguous(), weights, lengths, *saved, of_inputs, before)
        of_weights = of_inputs.flatten(0, 1).permute(1, 2, 0) @ before.flatten(0, 1).transpose(0, 1)
        return of_inputs, of_weights, None


def _launch(kernel: triton.JITFunction, *tensors: Tensor) -> None:
    (batch, n, _, _), hidden = tensors[0].shape, tensors[1].shape[2]
    block = max(triton.next_power_of_2(hidden), 16)
    with torch.cuda.device_of(tensors[0]):  # Triton launches on the current device
        kernel[batch, 2](*tensors, n, hidden, BLOCK=block, num_warps=max(block // 8, 1))


@triton.jit
def _tanh(x):
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _four(pointer, stride, mask):
    """The parts for the input gate, the forget gate, the new cell value and the output gate."""
    return (
        tl.load(pointer, mask, other=0.0),
        tl.load(pointer + stride, mask, other=0.0),
        tl.load(pointer + 2 * stride, mask, other=0.0),
        tl.load(pointer + 3 * stride, mask, other=0.0),
    )


@triton.jit
def _store_four(pointer, stride, mask, i, f, g, o):
    tl.store(pointer, i, mask)
    tl.store(pointer + stride, f, mask)
    tl.store(pointer + 2 * stride, g, mask)
    tl.store(pointer + 3 * stride, o, mask)


@triton.jit
def _walk(lengths, n):
    """This program's steps, its first row among all [B, n, 2], and the rows between two steps."""
    sample, leftward = tl.program_id(0).to(tl.int64), tl.program_id(1)
    length = tl.load(lengths + sample).to(tl.int32)
    return length, (sample * n + leftward * (length - 1)) * 2 + leftward, 2 - 4 * leftward


@triton.jit
def _weights(weights, hidden, BLOCK: tl.constexpr):
    unit = tl.arange(0, BLOCK)
    cell = (tl.program_id(1) * 4 * hidden + unit[:, None]) * hidden + unit[None, :]
    return _four(weights + cell, hidden * hidden, (unit[:, None] < hidden) & (unit < hidden))


@triton.jit(do_not_specialize=["n"])
def forward_kernel(inputs, weights, lengths, gates, cells, states, n, hidden, BLOCK: tl.constexpr):
    length, first, stride = _walk(lengths, n)
    w_i, w_f, w_g, w_o = _weights(weights, hidden, BLOCK)
    unit = tl.arange(0, BLOCK)
    real = unit < hidden
    h, c = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    t = 0
    while t < length:
        row = (first + t * stride) * hidden
        i, f, g, o = _four(inputs + 4 * row + unit, hidden, real)
        i = tl.sigmoid(i + tl.sum(w_i * h[None, :], 1))
        f = tl.sigmoid(f + tl.sum(w_f * h[None, :], 1))
        g = _tanh(g + tl.sum(w_g * h[None, :], 1))
        o = tl.sigmoid(o + tl.sum(w_o * h[None, :], 1))
        c = f * c + i * g
        h = o * _tanh(c)
        _store_four(gates + 4 * row + unit, hidden, real, i, f, g, o)
        tl.store(cells + row + unit, c, real)
        tl.store(states + row + unit, h, real)
        t += 1


@triton.jit(do_not_specialize=["n"])
def backward_kernel(
    grad, weights, lengths, gates, cells, states, of_inputs, before, n, hidden, BLOCK: tl.constexpr
):
    """Also fills `before` with the state that each step started from."""
    length, first, stride = _walk(lengths, n)
    w_i, w_f, w_g, w_o = _weights(weights, hidden, BLOCK)
    unit = tl.arange(0, BLOCK)
    real = unit < hidden
    of_h, of_c = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    t = length
    while t > 0:
        t -= 1
        row = (first + t * stride) * hidden
        earlier, has_earlier = row - stride * hidden + unit, real & (t > 0)
        i, f, g, o = _four(gates + 4 * row + unit, hidden, real)
        squashed = _tanh(tl.load(cells + row + unit, real, other=0.0))
        of_h += tl.load(grad + row + unit, real, other=0.0)
        of_c += of_h * o * (1 - squashed * squashed)
        of_i = of_c * g * i * (1 - i)
        of_f = of_c * tl.load(cells + earlier, has_earlier, other=0.0) * f * (1 - f)
        of_g = of_c * i * (1 - g * g)
        of_o = of_h * squashed * o * (1 - o)
        _store_four(of_inputs + 4 * row + unit, hidden, real, of_i, of_f, of_g, of_o)
        tl.store(before + row + unit, tl.load(states + earlier, has_earlier, other=0.0), real)
        of_c *= f
        spread = w_i * of_i[:, None] + w_f * of_f[:, None] + w_g * of_g[:, None]
        of_h = tl.sum(spread + w_o * of_o[:, None], 0)
