"""Forward-backward as a scan of logarithmic depth, for devices that punish a loop over time."""

import torch
from torch import Tensor

# The most elements in one intermediate of a matrix product in logarithms, which takes K^3 a pair.
_BUDGET = 2**25


def forward_backward(
    emissions: Tensor,  # [B, n, K]
    lengths: Tensor,  # [B]
    transitions: Tensor,  # [K, K], from row to column; -inf where forbidden
    start: Tensor,  # [K]
    end: Tensor,  # [K]
) -> tuple[Tensor, Tensor, Tensor]:
    """Return log Z [B], each tag's marginal [B, n, K], and the transitions' expected counts."""
    batch, n, tags = emissions.shape
    real = torch.arange(n, device=emissions.device) < lengths[:, None]
    # Taking out each position's best emission keeps the sums small, and so float32 accurate.
    shift = emissions.amax(-1, keepdim=True)
    emissions = emissions - shift
    stay = torch.eye(tags, device=emissions.device).log()  # what padding does to a path
    steps = torch.where(real[:, 1:, None, None], transitions + emissions[:, 1:, None, :], stay)

    # The backward scores are the forward scores of the reversed sequence: scan both at once.
    first = torch.cat([start + emissions[:, 0], end.expand(batch, tags)])
    both = _scan(first, torch.cat([steps, steps.flip(1).transpose(2, 3)]))
    alpha, beta = both[:batch], both[batch:].flip(1)

    log_z = (alpha[:, -1] + end).logsumexp(-1) + (shift[..., 0] * real).sum(1)
    marginals = (alpha + beta).softmax(-1) * real[..., None]
    pairs = (alpha[:, :-1, :, None] + steps + beta[:, 1:, None, :]).flatten(2).softmax(-1)
    return log_z, marginals, (pairs * real[:, 1:, None]).sum((0, 1)).view(tags, tags)


def _scan(first: Tensor, steps: Tensor) -> Tensor:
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
    even = _scan(first, torch.cat(doubled, 1))
    merged = first.new_empty(batch, count + 1, tags)
    merged[:, 0::2] = even
    merged[:, 1::2] = _advance(even[:, : (count + 1) // 2], steps[:, 0::2])
    return merged


def _advance(state: Tensor, step: Tensor) -> Tensor:
    """state [..., K] times step [..., K, K], in logarithms."""
    return (state[..., None] + step).logsumexp(-2)
