"""The forward and backward passes of one step. Nothing here reads a value back from the device."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from lattice_train.batches import Packed
from lattice_train.devices import autocast
from lattice_train.settings import Settings
from lattice_train.training.data.loader import Step
from lattice_train.training.distributed import DistributedContext
from lattice_train.training.graphs import GraphedPasses
from lattice_train.training.objectives.base import Objective

log = logging.getLogger(__name__)

_CPU_AHEAD = 16  # steps


class _Loss(nn.Module):
    """An objective's loss as a module's forward pass, which is what DDP wraps."""

    def __init__(self, objective: Objective, device: torch.device, precision: str) -> None:
        super().__init__()
        self.model, self._loss = objective.model, objective.loss
        self._device, self._precision = device, precision

    def forward(self, batch: Packed) -> Tensor:
        with autocast(self._device, self._precision):
            return self._loss(batch)


class ForwardBackward:
    """Make a new one whenever parameters are frozen or thawed: DDP and graphs fix them at first."""

    def __init__(
        self,
        objective: Objective,
        context: DistributedContext,
        settings: Settings,
        scale: Callable[[Tensor], Tensor],
    ) -> None:
        self._objective, self._device, self._scale = objective, context.device, scale
        self._loss: nn.Module = _Loss(objective, context.device, settings.precision)
        self._parameters, self._graphs = list(objective.model.parameters()), None
        if settings.cuda_graphs and (context.count > 1 or context.device.type != "cuda"):
            log.warning("cuda_graphs has no effect here: it needs a single process on a GPU.")
        if context.count > 1:
            self._loss = DistributedDataParallel(self._loss)
        elif settings.cuda_graphs and context.device.type == "cuda":
            learned = [p for p in self._parameters if p.requires_grad]
            self._graphs = GraphedPasses(self._loss, scale, learned)

    def collated(self, steps: Iterable[Step]) -> Iterator[Step]:
        """The steps, with their samples as batches on the device.

        The host does not wait for a GPU, so it makes and sends the next batch while one runs. A
        CPU makes many in a row, since a step in between drives that code out of its caches.
        """
        steps, ahead = iter(steps), _CPU_AHEAD if self._device.type == "cpu" else 1
        while ready := [self._collated(step) for step in islice(steps, ahead)]:
            yield from ready

    def _collated(self, step: Step) -> Step:
        batches = [
            replace(each, data=self._objective.collate(each.data).to(self._device))
            for each in step.batches
        ]
        return replace(step, batches=batches)

    def __call__(self, step: Step) -> Tensor:
        """Leave a collated step's gradients in the parameters, and return its summed loss."""
        if self._graphs:
            self._graphs.zero_grad()
        else:
            for parameter in self._parameters:  # sooner than walking the model
                parameter.grad = None
        total = torch.zeros((), device=self._device)
        for batch in step.batches:
            _seed_dropout(batch.seed, self._device)
            with self._syncing(batch is step.batches[-1]):
                loss = (self._graphs or self._backward)(batch.data, batch.weight)
            if batch.weight:
                total += loss
        return total

    def _backward(self, batch: Packed, weight: float) -> Tensor:
        loss: Tensor = self._loss(batch)
        self._scale(loss * weight).backward()
        return loss.detach()

    def _syncing(self, now: bool) -> AbstractContextManager[Any]:
        if isinstance(self._loss, DistributedDataParallel) and not now:
            return self._loss.no_sync()
        return nullcontext()


def _seed_dropout(seed: int, device: torch.device) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
