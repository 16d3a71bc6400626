"""The weights that a run learns, with their exponential moving average and their best copy."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

# The EMA is updated every few steps, and spans about the last eighth of the steps so far.
_EMA_EVERY, _EMA_SPAN = 4, 1 / 8


class Weights:
    def __init__(self, learned: Mapping[str, Tensor], ema: bool) -> None:
        self.learned = dict(learned)
        self.ema = {name: p.detach().clone() for name, p in learned.items()} if ema else {}
        self.best: dict[str, Tensor] = {}

    def are_finite(self) -> bool:
        return bool(torch.stack([p.sum() for p in self.learned.values()]).isfinite().all())

    @torch.no_grad()
    def update_ema(self, steps: int) -> None:
        """Call it after every step, with the number of steps taken."""
        if self.ema and (steps - 1) % _EMA_EVERY == 0:
            share = min(_EMA_EVERY / (_EMA_SPAN * steps), 1.0)
            torch._foreach_lerp_([*self.ema.values()], [*self.learned.values()], share)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Put the EMA in the model for a while, if there is one."""
        self._swap_ema()
        try:
            yield
        finally:
            self._swap_ema()

    @torch.no_grad()
    def _swap_ema(self) -> None:
        for name, average in self.ema.items():
            kept = self.learned[name].clone()
            self.learned[name].copy_(average)
            average.copy_(kept)

    def keep_as_best(self) -> None:
        scored = self.ema or self.learned
        self.best = {name: p.detach().to("cpu", copy=True) for name, p in scored.items()}

    @torch.no_grad()
    def return_to_best(self) -> None:
        for name, parameter in self.learned.items():
            parameter.copy_(self.best[name])
