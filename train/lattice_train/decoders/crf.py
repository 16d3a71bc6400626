"""From scores of BMES tags to a loss, and to well-formed tag sequences.

Tag 0 is O, and tags 1 + 4t to 4 + 4t are B, M, E and S of entity type t. Emissions are
[B, n, K], tags [B, n] and lengths [B]; whatever stands in the padding is ignored.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lattice_train.devices import autocast
from lattice_train.ops import crf_cpu as chain_kernels
from lattice_train.ops import crf_scan as chain_scan
from lattice_train.ops.crf_cpu import Doubles, Longs


class Found(NamedTuple):
    """A batch's entities, one entry each."""

    sample: Longs
    start: Longs
    end: Longs  # half-open
    label: Longs
    score: Doubles  # the posterior probability that the sample holds this very entity


class Decoder(nn.Module):
    """Decodes under the tag scheme's rules. Subclasses add a loss, and may score the moves."""

    barred_moves: Tensor
    barred_start: Tensor
    barred_end: Tensor

    def __init__(self, tags: int) -> None:
        super().__init__()
        tag = torch.arange(tags)
        role, kind = (tag - 1) % 4, (tag - 1) // 4  # O takes the role of S
        leaves_open, continues = role < 2, (role == 1) | (role == 2)
        allowed = torch.where(leaves_open[:, None], continues & (kind[:, None] == kind), ~continues)
        for name, free in (("moves", allowed), ("start", ~continues), ("end", ~leaves_open)):
            self.register_buffer(f"barred_{name}", free.float().log(), persistent=False)

    def chain(self) -> tuple[Tensor, Tensor, Tensor]:
        """Scores of moves [K, K], of first tags and of last tags [K]: -inf where forbidden."""
        return self.barred_moves, self.barred_start, self.barred_end

    def best_tags(self, emissions: Tensor, lengths: Tensor) -> Longs:
        tags = np.zeros(emissions.shape[:2], np.int64)
        chain_kernels.viterbi(*_on_host(emissions, lengths, *self.chain()), tags)
        return tags

    def entities(self, emissions: Tensor, lengths: Tensor) -> Found:
        """The entities of each sample's best tags. This runs on the host, where they are wanted."""
        emissions, lengths = emissions.cpu(), lengths.cpu()
        tags = self.best_tags(emissions, lengths)
        role = (tags - 1) % 4
        sample, start = np.nonzero((tags > 0) & ((role == 0) | (role == 3)))
        _, last = np.nonzero((tags > 0) & (role >= 2))

        # P(tags[s..e]) = P(tag e) x the product of P(tag t - 1 | tag t) for t in s + 1..e
        arrays = emitted, _, moves, _, _ = _on_host(emissions, lengths, *self.chain())
        _, alpha, marginals, _ = _forward_backward(arrays)
        path = (*np.indices(tags.shape, sparse=True), tags)
        steps = np.zeros(tags.shape)
        steps[:, 1:] = (
            moves[tags[:, :-1], tags[:, 1:]] + emitted[path][:, 1:] - np.diff(alpha[path])
        )
        reached = steps.cumsum(1)
        inner = np.exp(reached[sample, last] - reached[sample, start])
        score = (marginals[sample, last, tags[sample, last]] * inner).clip(max=1)
        return Found(sample, start, last + 1, (tags[sample, start] - 1) // 4, score)


class Softmax(Decoder):
    def forward(self, emissions: Tensor, tags: Tensor, lengths: Tensor) -> Tensor:
        """Cross-entropy, summed over the batch's characters."""
        gold = emissions.float().log_softmax(-1).gather(2, tags[..., None])[..., 0]
        return -(gold * _real(tags, lengths)).sum()


class CRF(Decoder):
    def __init__(self, tags: int) -> None:
        super().__init__(tags)
        self.moves = nn.Parameter(torch.zeros(tags, tags))
        self.start = nn.Parameter(torch.zeros(tags))
        self.end = nn.Parameter(torch.zeros(tags))

    def chain(self) -> tuple[Tensor, Tensor, Tensor]:
        moves, start, end = super().chain()
        return self.moves + moves, self.start + start, self.end + end

    def forward(self, emissions: Tensor, tags: Tensor, lengths: Tensor) -> Tensor:
        """Negative log-likelihood, summed over the batch. `tags` must be well formed."""
        with autocast(emissions.device, "fp32"):
            apply: Callable[..., Tensor] = _Loss.apply
            return apply(emissions.float(), tags, lengths, *self.chain())


class _Loss(torch.autograd.Function):
    """log Z less the gold path's score. Its gradient is expected counts less gold counts."""

    @staticmethod
    def forward(
        ctx: Any,
        emissions: Tensor,
        tags: Tensor,
        lengths: Tensor,
        moves: Tensor,
        start: Tensor,
        end: Tensor,
    ) -> Tensor:
        chain = emissions, lengths, moves, start, end
        if emissions.device.type == "cpu":
            exact, _, *counts = _forward_backward(_on_host(*chain))
            log_z = torch.from_numpy(exact)
            marginals, pairs = (torch.from_numpy(count.astype(np.float32)) for count in counts)
        else:
            log_z, marginals, pairs = chain_scan.forward_backward(*chain)

        real = _real(tags, lengths)
        last = (torch.arange(len(tags), device=tags.device), lengths - 1)
        move = tags[:, :-1] * len(moves) + tags[:, 1:]
        score = torch.where(real, emissions.gather(2, tags[..., None])[..., 0], 0).sum(1)
        score += torch.where(real[:, 1:], moves.flatten()[move], 0).sum(1)
        score += start[tags[:, 0]] + end[tags[last]]

        minus_one = -real.float()
        marginals.scatter_add_(2, tags[..., None], minus_one[..., None])
        pairs.view(-1).scatter_add_(0, move.flatten(), minus_one[:, 1:].flatten())
        ctx.save_for_backward(marginals, pairs, marginals[:, 0].sum(0), marginals[last].sum(0))
        return (log_z - score).sum().float()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        emissions, moves, start, end = (grad * saved for saved in ctx.saved_tensors)
        return emissions, None, None, moves, start, end


def overconfidence(emissions: Tensor, lengths: Tensor) -> Tensor:
    """Label smoothing's penalty: KL(uniform, softmax of the emissions), summed over characters."""
    divergence = -emissions.float().log_softmax(-1).mean(-1) - math.log(emissions.shape[-1])
    return (divergence * _real(divergence, lengths)).sum()


def _real(tags: Tensor, lengths: Tensor) -> Tensor:
    return torch.arange(tags.shape[1], device=tags.device) < lengths[:, None]


_Arrays = tuple[chain_kernels.Singles, Longs, Doubles, Doubles, Doubles]


def _on_host(emissions: Tensor, lengths: Tensor, *chain: Tensor) -> _Arrays:
    moves, start, end = (scores.numpy(force=True).astype(np.float64) for scores in chain)
    emitted = np.ascontiguousarray(emissions.float().numpy(force=True))
    return emitted, lengths.numpy(force=True), moves, start, end


def _forward_backward(arrays: _Arrays) -> tuple[Doubles, Doubles, Doubles, Doubles]:
    """log Z, alpha, marginals and pairs."""
    shape = arrays[0].shape
    results = np.zeros(shape[0]), np.zeros(shape), np.zeros(shape), np.zeros(arrays[2].shape)
    chain_kernels.forward_backward(*arrays, *results)
    return results
