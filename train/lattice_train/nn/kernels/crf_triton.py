"""Forward-backward as one Triton kernel. One program walks one sample.

The arguments and results are those of `crf.scan`, its reference. A program holds all
K x K transitions in registers, so K is limited. The loops are `while`, because Triton's
interpreter, which the tests use, cannot take a range of a loaded value under NumPy 2.4.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import torch
import triton
import triton.language as tl
from torch import Tensor

# Stands for -inf, whose difference from itself is NaN.
_NEVER = tl.constexpr(-1e30)


def forward_backward(
    emissions: Tensor, lengths: Tensor, transitions: Tensor, start: Tensor, end: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    batch, n, tags = emissions.shape
    log_z, pairs = emissions.new_empty(batch), emissions.new_empty(batch, tags, tags)
    alpha, marginals = emissions.new_empty(emissions.shape), emissions.new_zeros(emissions.shape)
    inputs = [each.contiguous() for each in (emissions, lengths, transitions, start, end)]
    block = max(triton.next_power_of_2(tags), 16)
    with torch.cuda.device_of(alpha):  # Triton launches on the current device
        forward_backward_kernel[(batch,)](
            *inputs, alpha, log_z, marginals, pairs, n, tags, BLOCK=block, num_warps=block // 8
        )
    return log_z, marginals, pairs.sum(0)


@triton.jit
def _scores(pointer, mask):
    return tl.maximum(tl.load(pointer, mask, other=_NEVER), _NEVER)


@triton.jit(do_not_specialize=["n"])
def forward_backward_kernel(
    emissions, lengths, transitions, start, end, alpha, log_z, marginals, pairs, n, tags,
    BLOCK: tl.constexpr,
):  # fmt: skip
    sample = tl.program_id(0).to(tl.int64)
    length = tl.load(lengths + sample).to(tl.int32)
    tag = tl.arange(0, BLOCK)
    real, cell = tag < tags, tag[:, None] * tags + tag[None, :]
    real_cell = real[:, None] & real[None, :]
    transition = _scores(transitions + cell, real_cell)
    row = sample * n * tags + tag

    # Each step's scores are shifted to a maximum of 0, which keeps float32 accurate.
    arriving = _scores(start + tag, real)
    state = tl.zeros([BLOCK], tl.float32)
    shifts = tl.zeros([], tl.float64)
    t = 0
    while t < length:
        state = arriving + tl.load(emissions + row + t * tags, real, other=0.0)
        shift = tl.max(state, 0)
        state = tl.maximum(state - shift, _NEVER)
        shifts += shift.to(tl.float64)
        tl.store(alpha + row + t * tags, state, real)
        offers = state[:, None] + transition
        best = tl.max(offers, 0)
        arriving = best + tl.log(tl.sum(tl.exp(offers - best[None, :]), 0))
        t += 1

    state += _scores(end + tag, real)
    top = tl.max(state, 0)
    marginal = tl.exp(state - top)
    total = tl.sum(marginal, 0)
    marginal /= total
    tl.store(log_z + sample, shifts + top + tl.log(total))
    tl.store(marginals + row + (length - 1) * tags, marginal, real)

    # Each tag hands its marginal back to its predecessors, in proportion to what they gave it.
    tl.debug_barrier()  # other threads wrote alpha
    counts = tl.zeros([BLOCK, BLOCK], tl.float32)
    while t > 1:
        t -= 1
        at = row + (t - 1) * tags
        offers = tl.load(alpha + at, real, other=_NEVER)[:, None] + transition
        given = tl.exp(offers - tl.max(offers, 0)[None, :])
        joint = given * (marginal / tl.sum(given, 0))[None, :]
        counts += joint
        marginal = tl.sum(joint, 1)
        tl.store(marginals + at, marginal, real)
    tl.store(pairs + sample * tags * tags + cell, counts, real_cell)
