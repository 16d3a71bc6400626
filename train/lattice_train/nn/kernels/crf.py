"""A CRF's loss, by whichever means suits the device.

Emissions are [B, n, K], tags [B, n] and lengths [B], each at least 1; the padding is ignored.
Transitions are [K, K], from row to column, and start and end [K]: -inf where forbidden.
"""

import logging
from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lattice.decoding.tags import TagScores, allowed_transitions
from lattice_train.devices import autocast

log = logging.getLogger(__name__)

# log Z [B], each tag's marginal [B, n, K], and each transition's expected count [K, K]
Counts = tuple[Tensor, ...]

_MOST_TRITON_TAGS = 128  # all their transitions must fit in registers
_TOLERANCE = 1e-3  # of the reference's norm
# The most elements in one intermediate of a matrix product in logarithms, which takes K^3 a pair.
_BUDGET = 2**25


def negative_log_likelihood(
    emissions: Tensor, tags: Tensor, lengths: Tensor, *transitions: Tensor
) -> Tensor:
    """Summed over the batch, in float32. `tags` must be well formed."""
    way: Any = _HostLoss if emissions.is_cpu else _Loss
    with autocast(emissions.device, "fp32"):
        loss: Tensor = way.apply(emissions.float(), tags, lengths, *transitions)
    return loss


def partial_log_loss(
    emissions: Tensor, fits: Tensor, lengths: Tensor, *transitions: Tensor
) -> Tensor:
    """log Z less the log of the sum over the paths whose every tag `fits` [B, n, K]. Summed over
    the batch, in float32. Each sample must have such a path."""
    way: Any = _PartialLoss
    with autocast(emissions.device, "fp32"):
        loss: Tensor = way.apply(emissions.float(), fits, lengths, *transitions)
    return loss


def on_host(emissions: Tensor, lengths: Tensor, *transitions: Tensor) -> TagScores:
    emitted = np.ascontiguousarray(emissions.float().numpy(force=True))
    moves, start, end = (scores.numpy(force=True).astype(np.float64) for scores in transitions)
    return TagScores(emitted, lengths.numpy(force=True), moves, start, end)


def unpadded(lengths: Tensor, n: int) -> Tensor:
    """[B, n], true at the real characters."""
    return torch.arange(n, device=lengths.device) < lengths[:, None]


class _Loss(torch.autograd.Function):
    """log Z less the gold path's score. Its gradient is expected counts less gold counts."""

    @staticmethod
    def forward(
        ctx: Any,
        emissions: Tensor,
        tags: Tensor,
        lengths: Tensor,
        transitions: Tensor,
        start: Tensor,
        end: Tensor,
    ) -> Tensor:
        log_z, marginals, pairs = _forward_backward(emissions, lengths, transitions, start, end)
        real = unpadded(lengths, tags.shape[1])
        last = (torch.arange(len(tags), device=tags.device), lengths - 1)
        pair = tags[:, :-1] * len(transitions) + tags[:, 1:]
        score = torch.where(real, emissions.gather(2, tags[..., None])[..., 0], 0).sum(1)
        score += torch.where(real[:, 1:], transitions.flatten()[pair], 0).sum(1)
        score += start[tags[:, 0]] + end[tags[last]]

        minus_one = -real.float()
        marginals.scatter_add_(2, tags[..., None], minus_one[..., None])
        pairs.view(-1).scatter_add_(0, pair.flatten(), minus_one[:, 1:].flatten())
        ctx.save_for_backward(marginals, pairs, marginals[:, 0].sum(0), marginals[last].sum(0))
        return (log_z - score).sum().float()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        emissions, transitions, start, end = (grad * saved for saved in ctx.saved_tensors)
        return emissions, None, None, transitions, start, end


class _HostLoss(_Loss):
    """The same in NumPy, whose small operations cost a fraction of torch's."""

    @staticmethod
    def forward(ctx: Any, emissions: Tensor, tags: Tensor, *rest: Tensor) -> Tensor:
        scores, gold = on_host(emissions, *rest), tags.numpy()
        log_z, _, marginals, pairs = scores.forward_backward()
        sample, at = np.nonzero(np.arange(gold.shape[1]) < scores.lengths[:, None])
        path, last = (sample, at, gold[sample, at]), (np.arange(len(gold)), scores.lengths - 1)
        steps = gold[sample, at - 1][at > 0], path[2][at > 0]
        score = scores.emissions[path].sum(dtype=np.float64) + scores.transitions[steps].sum()
        score += scores.start[gold[:, 0]].sum() + scores.end[gold[last]].sum()

        marginals[path] -= 1
        np.subtract.at(pairs, steps, 1)
        counts = marginals, pairs, marginals[:, 0].sum(0), marginals[last].sum(0)
        ctx.save_for_backward(*(torch.from_numpy(each.astype(np.float32)) for each in counts))
        return emissions.new_tensor(log_z.sum() - score)


class _PartialLoss(_Loss):
    """Its gradient is the expected counts over all paths, less those over the paths that fit."""

    @staticmethod
    def forward(
        ctx: Any, emissions: Tensor, fits: Tensor, lengths: Tensor, *rest: Tensor
    ) -> Tensor:
        every = _forward_backward(emissions, lengths, *rest)
        allowed = _forward_backward(emissions.masked_fill(~fits, -torch.inf), lengths, *rest)
        losses, marginals, pairs = map(torch.sub, every, allowed)
        last = (torch.arange(len(lengths), device=lengths.device), lengths - 1)
        ctx.save_for_backward(marginals, pairs, marginals[:, 0].sum(0), marginals[last].sum(0))
        return losses.sum().float()


def _forward_backward(emissions: Tensor, *rest: Tensor) -> Counts:
    if emissions.is_cpu:
        log_z, _, *counts = on_host(emissions, *rest).forward_backward()
        return torch.from_numpy(log_z), *(torch.from_numpy(c.astype(np.float32)) for c in counts)
    return (triton_kernel(emissions.device, emissions.shape[2]) or scan)(emissions, *rest)


@cache
def triton_kernel(device: torch.device, tags: int) -> Callable[..., Counts] | None:
    """The kernel, if it suits this device and number of tags, and agrees with `scan` there."""
    if device.type != "cuda" or tags > _MOST_TRITON_TAGS:
        return None
    return checked(f"{__package__}.crf_triton:forward_backward", device, tags)


def checked(name: str, device: torch.device, tags: int) -> Callable[..., Counts] | None:
    """The "module:function", unless it cannot load or its results are not those of `scan`."""
    problem = [each.to(device) for each in random_problem(tags, torch.Generator().manual_seed(0))]
    try:
        kernel: Callable[..., Counts] = resolve_name(name)
        pairs = zip(kernel(*problem), scan(*problem), strict=True)
        if all((ours - theirs).norm() <= _TOLERANCE * theirs.norm() for ours, theirs in pairs):
            return kernel
        fault = "its results differ from torch's"
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Triton may be missing, lack a C compiler, or not know this GPU
        fault = f"{type(error).__name__}: {error}".strip().splitlines()[-1]
    log.warning("Plain torch, which is slower, replaces %s on %s (%s).", name, device, fault)
    return None


def random_problem(tags: int, random: torch.Generator) -> tuple[Tensor, ...]:
    """Emissions, lengths, transitions, start and end."""
    transitions = (
        torch.randn(allowed.shape, generator=random) + torch.tensor(allowed).log()
        for allowed in allowed_transitions(tags)
    )
    return 3 * torch.randn(3, 7, tags, generator=random), torch.tensor([7, 1, 4]), *transitions


def scan(
    emissions: Tensor,  # [B, n, K]
    lengths: Tensor,  # [B]
    transitions: Tensor,  # [K, K], from row to column; -inf where forbidden
    start: Tensor,  # [K]
    end: Tensor,  # [K]
) -> Counts:
    """Forward-backward in logarithmic depth, for devices that punish a loop over time."""
    batch, n, tags = emissions.shape
    real = unpadded(lengths, n)
    # Taking out each position's best emission keeps the sums small, and so float32 accurate.
    shift = emissions.amax(-1, keepdim=True)
    emissions = emissions - shift
    stay = torch.eye(tags, device=emissions.device).log()  # what padding does to a path
    steps = torch.where(real[:, 1:, None, None], transitions + emissions[:, 1:, None, :], stay)

    # The backward scores are the forward scores of the reversed sequence: scan both at once.
    first = torch.cat([start + emissions[:, 0], end.expand(batch, tags)])
    both = _prefixes(first, torch.cat([steps, steps.flip(1).transpose(2, 3)]))
    alpha, beta = both[:batch], both[batch:].flip(1)

    log_z = (alpha[:, -1] + end).logsumexp(-1) + (shift[..., 0] * real).sum(1)
    marginals = (alpha + beta).softmax(-1) * real[..., None]
    pairs = (alpha[:, :-1, :, None] + steps + beta[:, 1:, None, :]).flatten(2).softmax(-1)
    return log_z, marginals, (pairs * real[:, 1:, None]).sum((0, 1)).view(tags, tags)


def _prefixes(first: Tensor, steps: Tensor) -> Tensor:
    """[B, T + 1, K]: `first` [B, K] after each number of `steps` [B, T, K, K], from none to all."""
    batch, count, tags, _ = steps.shape
    at_once = _BUDGET // (batch * tags**3)
    if count < 4 or at_once < 4:  # with very many tags, products cost more than a loop saves
        states = [first]
        for step in steps.unbind(1):
            states.append(_advance(states[-1], step))
        return torch.stack(states, 1)
    left, right = steps[:, :-1:2].split(at_once, 1), steps[:, 1::2].split(at_once, 1)
    doubled = [_advance(a, b[:, :, None]) for a, b in zip(left, right, strict=True)]
    even = _prefixes(first, torch.cat(doubled, 1))
    merged = first.new_empty(batch, count + 1, tags)
    merged[:, 0::2] = even
    merged[:, 1::2] = _advance(even[:, : (count + 1) // 2], steps[:, 0::2])
    return merged


def _advance(state: Tensor, step: Tensor) -> Tensor:
    """state [..., K] times step [..., K, K], in logarithms."""
    return (state[..., None] + step).logsumexp(-2)
