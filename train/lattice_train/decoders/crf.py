"""From scores of BMES tags to a loss, and to well-formed tag sequences.

Tag 0 is O, and tags 1 + 4t to 4 + 4t are B, M, E and S of entity type t. Emissions are
[B, n, K], tags [B, n] and lengths [B]; whatever stands in the padding is ignored.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lattice.tagging.decoding import TagScores, allowed_transitions
from lattice_train.devices import autocast
from lattice_train.ops import crf_scan as chain_scan


class Decoder(nn.Module):
    """Decodes under the tag scheme's rules. Subclasses add a loss, and may score the moves."""

    barred_moves: Tensor
    barred_start: Tensor
    barred_end: Tensor

    def __init__(self, tags: int) -> None:
        super().__init__()
        for name, allowed in zip(("moves", "start", "end"), allowed_transitions(tags), strict=True):
            barred = torch.tensor(allowed).float().log()
            self.register_buffer(f"barred_{name}", barred, persistent=False)

    def chain(self) -> tuple[Tensor, Tensor, Tensor]:
        """Scores of moves [K, K], of first tags and of last tags [K]: -inf where forbidden."""
        return self.barred_moves, self.barred_start, self.barred_end

    def scores(self, emissions: Tensor, lengths: Tensor) -> TagScores:
        """All that decoding needs, on the host."""
        return _on_host(emissions, lengths, *self.chain())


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
            exact, _, *counts = _on_host(*chain).forward_backward()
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


def _on_host(emissions: Tensor, lengths: Tensor, *transitions: Tensor) -> TagScores:
    emitted = np.ascontiguousarray(emissions.float().numpy(force=True))
    doubles = (scores.numpy(force=True).astype(np.float64) for scores in transitions)
    return TagScores(emitted, lengths.numpy(force=True), *doubles)
