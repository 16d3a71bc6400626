"""A training step: forward, backward, update, average. Nothing here waits for the device."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from lattice_train.batches import Packed
from lattice_train.devices import autocast
from lattice_train.training.data.loader import Step
from lattice_train.training.graphs import GraphedPasses
from lattice_train.training.objectives.base import Objective
from lattice_train.training.optimizers import ScheduledOptimizer

log = logging.getLogger(__name__)

_CPU_AHEAD = 16  # steps
# The EMA is updated every few steps, and spans about the last eighth of the steps so far.
_EMA_EVERY, _EMA_SPAN = 4, 1 / 8


class Learner:
    """An objective's model with its optimiser, the exponential moving average (EMA) of the weights
    that it learns, and their best copy."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.process = objective, objective.process
        self.settings = settings = objective.settings
        self.model = objective.model.to(self.process.device)
        parameters, old = dict(self.model.named_parameters()), {*objective.pretrained_parameters()}
        self.pretrained = {name: p for name, p in parameters.items() if p in old}
        frozen = self.pretrained if settings.freeze >= settings.epochs else {}
        self.weights: dict[str, Tensor] = {
            name: p for name, p in parameters.items() if name not in frozen
        }
        self.ema = {n: p.detach().clone() for n, p in self.weights.items() if settings.average}
        self.best: dict[str, Tensor] = {}
        self.optimizer = ScheduledOptimizer(self.weights, old, settings, self.process.device)
        self._frozen: bool | None = None

    def learn(self, epoch: int, done: int = 0) -> Iterator[tuple[Tensor, int]]:
        """Take an epoch's steps after its first `done` samples, and yield each loss and size."""
        self.begin_epoch(epoch)
        samples = self.objective.samples
        for step in self.collated(_after(self.objective.steps(epoch), done)):
            # The schedule counts samples, since the number of steps is not known ahead.
            middle = epoch * samples + done + step.samples // 2
            yield self.step(step, middle, self.settings.epochs * samples), step.samples
            done += step.samples

    def step(self, step: Step, position: int = 0, total: int = 1) -> Tensor:
        """Learn from a collated step at `position` of `total` samples. Return its summed loss."""
        device, summed = self.process.device, torch.zeros((), device=self.process.device)
        if self._graphs:
            self._graphs.zero_grad()
        else:
            for parameter in self.weights.values():
                parameter.grad = None

        for batch in step.batches:
            torch.default_generator.manual_seed(batch.seed)
            if device.type == "cuda":
                torch.cuda.manual_seed(batch.seed)
            if self._graphs:
                loss = self._graphs(batch.data, batch.weight)
            else:
                with self._syncing(batch is step.batches[-1]):
                    loss = self._loss(batch.data)
                    self.optimizer.scaler.scale(loss * batch.weight).backward()
            if batch.weight:
                summed += loss.detach()

        self.optimizer.step(position, total)
        if self.ema and (self.optimizer.steps - 1) % _EMA_EVERY == 0:
            share = min(_EMA_EVERY / (_EMA_SPAN * self.optimizer.steps), 1.0)
            with torch.no_grad():
                torch._foreach_lerp_([*self.ema.values()], [*self.weights.values()], share)
        return summed

    def begin_epoch(self, epoch: int) -> None:
        self.objective.begin_epoch(epoch, self.best)
        self.model.train()
        if (frozen := epoch < self.settings.freeze) == self._frozen:
            return
        # DDP and graphs fix the parameters that learn, so they are made anew after a thaw.
        for parameter in self.pretrained.values():
            parameter.requires_grad_(not frozen)
        self._frozen, self._graphs = frozen, None
        self._loss: nn.Module = _Loss(self.objective)
        if self.process.ranks > 1:
            self._loss = DistributedDataParallel(self._loss)
        elif self.settings.cuda_graphs and self.process.device.type == "cuda":
            learned = [p for p in self.weights.values() if p.requires_grad]
            self._graphs = GraphedPasses(self._loss, self.optimizer.scaler.scale, learned)
        if self.settings.cuda_graphs and not self._graphs:
            log.warning("cuda_graphs has no effect here: it needs a single process on a GPU.")

    def collated(self, steps: Iterable[Step]) -> Iterator[Step]:
        """The steps, with their samples as batches on the device.

        The host does not wait for a GPU, so it makes and sends the next batch while one runs. A
        CPU makes many in a row, since a step in between drives that code out of its caches.
        """
        device, collate = self.process.device, self.objective.collate
        ready = (
            replace(
                step, batches=[replace(b, data=collate(b.data).to(device)) for b in step.batches]
            )
            for step in steps
        )
        while ahead := list(islice(ready, _CPU_AHEAD if device.type == "cpu" else 1)):
            yield from ahead

    def is_finite(self) -> bool:
        return bool(torch.stack([p.sum() for p in self.weights.values()]).isfinite().all())

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """For a while, the model is as it would be saved: with no dropout, and with the EMA."""
        self.model.eval()
        self._swap_ema()
        try:
            yield
        finally:
            self._swap_ema()

    def keep_as_best(self) -> None:
        scored = self.ema or self.weights
        self.best = {name: p.detach().to("cpu", copy=True) for name, p in scored.items()}

    @torch.no_grad()
    def _swap_ema(self) -> None:
        for name, average in self.ema.items():
            kept = self.weights[name].clone()
            self.weights[name].copy_(average)
            average.copy_(kept)

    def _syncing(self, now: bool) -> AbstractContextManager[Any]:
        if isinstance(self._loss, DistributedDataParallel) and not now:
            return self._loss.no_sync()
        return nullcontext()


class _Loss(nn.Module):
    """An objective's loss as a module's forward pass, which is what DDP wraps."""

    def __init__(self, objective: Objective) -> None:
        super().__init__()
        self.model, self._objective = objective.model, objective

    def forward(self, batch: Packed) -> Tensor:
        with autocast(self._objective.process.device, self._objective.settings.precision):
            return self._objective.loss(batch)


def _after(steps: Iterable[Step], done: int) -> Iterator[Step]:
    for step in steps:
        done -= step.samples
        if done < 0:
            yield step
