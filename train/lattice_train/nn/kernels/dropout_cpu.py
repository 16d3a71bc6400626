"""Dropout in one pass, for the CPU. It drops exactly what `layers.dropout` does in plain torch.

An element is kept, and multiplied by `scale`, if its 16 random bits are at least `least`.
"""

from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numba import float32, uint32, uint64
from torch import Tensor

from lattice.kernels import kernel
from lattice.texts import Floats, Ints
from lattice_train.nn.kernels.dispatch import applied, arrays

_WORDS = 624  # in the state of a Mersenne Twister


def dropout(least: int, scale: float, x: Tensor) -> Tensor:
    return applied(_Dropout, (least, scale), x)


def dropped_linear(least: int, scale: float, linear: torch.nn.Linear, *parts: Tensor) -> Tensor:
    """`linear` of the parts [..., w] side by side, each after its dropout."""
    return applied(_DroppedLinear, (least, scale), linear.weight, linear.bias, *parts)


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rule: tuple[int, float], x: Tensor) -> Tensor:
        ctx.rule, [ctx.draws] = rule, _draws(x)
        return _dropped(x, ctx.draws, rule, x.new_empty(x.shape))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, _dropped(grad, ctx.draws, ctx.rule, grad.new_empty(grad.shape))


class _DroppedLinear(torch.autograd.Function):
    """One product each way, and none for the gradient of the frozen parts that come first."""

    @staticmethod
    def forward(
        ctx: Any, rule: tuple[int, float], weight: Tensor, bias: Tensor, *parts: Tensor
    ) -> Tensor:
        ctx.rule, ctx.draws = rule, _draws(*parts)
        ctx.columns = [0, *accumulate(part.shape[-1] for part in parts)]
        joined = weight.new_empty(*parts[0].shape[:-1], weight.shape[1])
        for part, draws, column in zip(parts, ctx.draws, ctx.columns, strict=False):
            _dropped(part, draws, rule, joined, column)
        ctx.save_for_backward(weight, joined)
        return torch.nn.functional.linear(joined, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (weight, joined), learned = ctx.saved_tensors, ctx.needs_input_grad[3:]
        first = ctx.columns[(*learned, True).index(True)]
        of_joined, rows = grad @ weight[:, first:], grad.flatten(0, -2)
        of_parts: list[Tensor | None] = [None] * len(learned)
        for i in np.flatnonzero(learned):
            part = of_joined[..., ctx.columns[i] - first : ctx.columns[i + 1] - first]
            of_parts[i] = _dropped(part, ctx.draws[i], ctx.rule, part.new_empty(part.shape))
        return None, rows.T @ joined.flatten(0, -2), rows.sum(0), *of_parts


def _dropped(
    x: Tensor, draws: Any, rule: tuple[int, float], out: Tensor, column: int = 0
) -> Tensor:
    """Fill `out` from this column on."""
    source, target = (each.reshape(len(draws), each.shape[-1]) for each in arrays(x, out))
    _drop(source, draws, *rule, target, column)
    return out


@kernel
def _drop(
    source: Floats, draws: Ints, least: int, scale: float, target: Floats, column: int
) -> None:
    for i in range(len(source)):
        for j in range(uint64(source.shape[1])):
            factor = float32(scale) if draws[i, j] >= np.int16(least) else float32(0)
            target[i, uint64(column) + j] = source[i, j] * factor


def _draws(*parts: Tensor) -> list[Any]:
    """For each part, int16 [rows, columns] from torch's generator. Each begins a new 64 bits."""
    draw = _own_bits if _twists_like_torch() else _torchs_bits
    *starts, count = accumulate(((part.numel() + 3) // 4 for part in parts), initial=0)
    draws = draw(count, torch.default_generator).view(np.int16)
    return [
        draws[4 * start :][: part.numel()].reshape(part.shape[:-1].numel(), part.shape[-1])
        for part, start in zip(parts, starts, strict=True)
    ]


def _torchs_bits(count: int, generator: torch.Generator) -> Any:
    return (
        torch.empty(count, dtype=torch.int64).random_(-(2**63), None, generator=generator).numpy()
    )


def _own_bits(count: int, generator: torch.Generator) -> Any:
    """The same, several times sooner: torch steps its Mersenne Twister one number at a time."""
    state, bits = generator.get_state(), np.empty(count, np.int64)
    # The fields: the seed; 1 more than the words left, beside a flag; the next word; the words.
    fields = state.numpy().view(np.uint64)
    left, words = fields[1:2].view(np.int32), fields[3 : 3 + _WORDS].astype(np.uint32)
    fields[2] = at = _twist(words, _WORDS + 1 - int(left[0]), bits.view(np.uint32))
    left[0], fields[3 : 3 + _WORDS] = _WORDS + 1 - at, words
    generator.set_state(state)
    return bits


@cache
def _twists_like_torch() -> bool:
    """A later torch may keep its state in another way."""
    ours, theirs = (torch.Generator().manual_seed(1) for _ in range(2))
    if len(ours.get_state()) != 5056:
        return False
    alike = all(np.array_equal(_own_bits(n, ours), _torchs_bits(n, theirs)) for n in (5, 700))
    return alike and ours.get_state().equal(theirs.get_state())


@kernel
def _twist(words: Ints, at: int, out: Ints) -> int:
    """Fill `out` by MT19937, from `words[at]` on, and return the next place in `words`."""
    done, mixed = 0, np.empty(_WORDS, np.uint32)
    while done < len(out):
        if at == _WORDS:
            for k in range(_WORDS - 1):
                y = uint32(words[k] & 0x80000000 | words[k + 1] & 0x7FFFFFFF)
                mixed[k] = y >> 1 ^ (y & 1) * 0x9908B0DF
            for k in range(227):
                words[k] = words[k + 397] ^ mixed[k]
            y = uint32(words[-1] & 0x80000000 | words[0] & 0x7FFFFFFF)
            mixed[-1] = y >> 1 ^ (y & 1) * 0x9908B0DF
            for k in range(397):
                words[k + 227] = words[k] ^ mixed[k + 227]
            at = 0
        count = min(_WORDS - at, len(out) - done)
        source, target = words[at : at + count], out[done : done + count]
        for k in range(count):
            y = uint32(source[k] ^ source[k] >> 11)
            y = uint32(y ^ y << 7 & 0x9D2C5680)
            y = uint32(y ^ y << 15 & 0xEFC60000)
            target[k] = y ^ y >> 18
        at, done = at + count, done + count
    pairs = out.view(np.uint64)
    for k in range(len(pairs)):  # torch takes the first of two words as the high half
        pairs[k] = pairs[k] << uint64(32) | pairs[k] >> uint64(32)
    return at
