"""A CRF's loss and best paths, by whichever means suits the device.

Emissions are [B, n, K], tags [B, n] and lengths [B], each at least 1; the padding is ignored.
Transitions are [K, K], from row to column, and start and end [K]: -inf where forbidden.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lattice.decoding.tags import TagScores, allowed_transitions
from lattice_train.devices import autocast
from lattice_train.nn.kernels import crf_scan
from lattice_train.nn.kernels.dispatch import Kernel, applied


def negative_log_likelihood(
    emissions: Tensor, tags: Tensor, lengths: Tensor, *transitions: Tensor
) -> Tensor:
    """Summed over the batch, in float32. `tags` must be well formed."""
    loss = _HostLoss if emissions.is_cpu else _Loss
    with autocast(emissions.device, "fp32"):
        return applied(loss, emissions.float(), tags, lengths, *transitions)


def partial_log_loss(
    emissions: Tensor, fits: Tensor, lengths: Tensor, *transitions: Tensor
) -> Tensor:
    """log Z less the log of the sum over the paths whose every tag `fits` [B, n, K]. Summed over
    the batch, in float32. Each sample must have such a path."""
    with autocast(emissions.device, "fp32"):
        return applied(_PartialLoss, emissions.float(), fits, lengths, *transitions)


def best_tags(emissions: Tensor, lengths: Tensor, *transitions: Tensor) -> Tensor:
    """[B, n], with O in the padding."""
    viterbi = VITERBI.on(emissions.device, emissions.shape[2]) or _host_viterbi
    tags: Tensor = viterbi(emissions.float(), lengths, *transitions)
    return tags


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
        fitting = _forward_backward(emissions.masked_fill(~fits, -torch.inf), lengths, *rest)
        losses, marginals, pairs = map(torch.sub, every, fitting)
        last = (torch.arange(len(lengths), device=lengths.device), lengths - 1)
        ctx.save_for_backward(marginals, pairs, marginals[:, 0].sum(0), marginals[last].sum(0))
        return losses.sum().float()


def _forward_backward(emissions: Tensor, *rest: Tensor) -> tuple[Tensor, ...]:
    if emissions.device.type == "cpu":
        log_z, _, *counts = on_host(emissions, *rest).forward_backward()
        return torch.from_numpy(log_z), *(torch.from_numpy(c.astype(np.float32)) for c in counts)
    kernel = FORWARD_BACKWARD.on(emissions.device, emissions.shape[2])
    return tuple((kernel or crf_scan.forward_backward)(emissions, *rest))


def _host_viterbi(emissions: Tensor, *rest: Tensor) -> Tensor:
    return torch.from_numpy(on_host(emissions, *rest).best_tags()).to(emissions.device)


def _example(tags: int, random: torch.Generator) -> tuple[Tensor, ...]:
    transitions = (
        torch.randn(allowed.shape, generator=random) + torch.tensor(allowed).log()
        for allowed in allowed_transitions(tags)
    )
    return 3 * torch.randn(3, 7, tags, generator=random), torch.tensor([7, 1, 4]), *transitions


_TRITON = "lattice_train.nn.kernels.crf_triton"
FORWARD_BACKWARD = Kernel(f"{_TRITON}:forward_backward", crf_scan.forward_backward, _example, 128)
VITERBI = Kernel(f"{_TRITON}:viterbi", _host_viterbi, _example, 128)
