"""A model with all that learning adds to it: optimiser, loss scale, mean and best weights."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from lattice_train.data.batches import make_batch
from lattice_train.data.loader import Part
from lattice_train.devices import autocast
from lattice_train.models.base import Model
from lattice_train.spec import ModelSpec
from lattice_train.training.distributed import DistributedContext
from lattice_train.training.optimizers import make_optimizer

# The running mean of the weights is updated every few steps, and spans about the last eighth of
# the steps so far.
_AVERAGE_EVERY, _AVERAGE_SPAN = 4, 1 / 8


class Learner:
    def __init__(self, spec: ModelSpec, model: Model, ranks: DistributedContext) -> None:
        self.model = model.to(ranks.device).train()
        self._spec, self._ranks = spec, ranks
        self._settings = settings = spec.settings
        self._backbone = set(model.backbone_parameters())
        never = self._backbone if settings.freeze >= settings.epochs else set()
        self._learned: list[Tensor] = [p for p in model.parameters() if p not in never]
        groups = [
            {"params": [p for p in self._learned if (p in self._backbone) == old], "lr": rate}
            for old, rate in ((False, settings.rate), (True, settings.backbone_rate))
        ]
        self._optimizer = make_optimizer(
            settings.optimizer,
            [group | {"full_rate": group["lr"]} for group in groups],
            weight_decay=settings.weight_decay,
            momentum=settings.momentum,
        )
        self._scaler = torch.amp.GradScaler(ranks.device.type, enabled=settings.precision == "fp16")
        self._mean = [p.detach().clone() for p in self._learned] if settings.average else []
        self._best: list[Tensor] = []
        self._steps = 0
        self._frozen: bool | None = None
        self._wrapped: nn.Module = model

    def freeze(self, frozen: bool) -> None:
        """Say whether the backbone is frozen. Call it before the first step."""
        if frozen == self._frozen:
            return
        self._frozen = frozen
        for parameter in self._backbone:
            parameter.requires_grad_(not frozen)
        if self._ranks.count > 1:  # DDP fixes its parameters when it is made
            self._wrapped = DistributedDataParallel(self.model)

    def step(self, parts: list[Part], rate_factor: float) -> Tensor:
        """Learn from a step's batches, and return their summed loss. Nothing here reads a value
        back from the device."""
        settings, device = self._settings, self._ranks.device
        if not self.model.training:
            self.model.train()
        self._optimizer.zero_grad()
        total = torch.zeros((), device=device)
        for part in parts:
            batch = make_batch(self._spec, part.lattices, part.states).to(device)
            seed_dropout(part.seed, device)
            with self._syncing(part is parts[-1]):
                with autocast(device, settings.precision):
                    loss = self._wrapped(batch)
                self._scaler.scale(loss * part.weight).backward()
            if part.weight:
                total += loss.detach()
        if settings.clip:
            self._scaler.unscale_(self._optimizer)
            nn.utils.clip_grad_norm_(self._learned, settings.clip)
        for group in self._optimizer.param_groups:
            group["lr"] = group["full_rate"] * rate_factor
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._steps += 1
        if self._mean and (self._steps - 1) % _AVERAGE_EVERY == 0:
            with torch.no_grad():
                share = min(_AVERAGE_EVERY / (_AVERAGE_SPAN * self._steps), 1.0)
                torch._foreach_lerp_(self._mean, list(self._learned), share)
        return total

    def _syncing(self, now: bool) -> Any:
        if isinstance(self._wrapped, DistributedDataParallel) and not now:
            return self._wrapped.no_sync()
        return nullcontext()

    def is_finite(self) -> bool:
        return bool(torch.stack([p.sum() for p in self._learned]).isfinite().all())

    @contextmanager
    def scored_weights(self) -> Iterator[None]:
        """Put the model in eval mode, with the mean weights if there are any."""
        self.model.eval()
        self._swap_mean()
        try:
            yield
        finally:
            self._swap_mean()

    @torch.no_grad()
    def _swap_mean(self) -> None:
        for parameter, mean in zip(self._learned, self._mean, strict=False):
            kept = parameter.clone()
            parameter.copy_(mean)
            mean.copy_(kept)

    def keep_as_best(self) -> None:
        self._best = [p.detach().to("cpu", copy=True) for p in self._mean or self._learned]

    @torch.no_grad()
    def return_to_best(self) -> None:
        for parameter, best in zip(self._learned, self._best, strict=True):
            parameter.copy_(best)

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """All that `restore` needs: tensors, and numbers."""
        lists = {"learned": self._learned, "mean": self._mean, "best": self._best}
        tensors = {f"{name}.{i}": t for name, held in lists.items() for i, t in enumerate(held)}
        for i, moments in self._optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{i}.{name}": tensor for name, tensor in moments.items()}
        return tensors, {"steps": self._steps, "scaler": self._scaler.state_dict()}

    @torch.no_grad()
    def restore(self, tensors: Mapping[str, Tensor], numbers: Mapping[str, Any]) -> None:
        for name, held in (("learned", self._learned), ("mean", self._mean)):
            for i, tensor in enumerate(held):
                tensor.copy_(tensors[f"{name}.{i}"])
        if "best.0" in tensors:
            self._best = [tensors[f"best.{i}"] for i in range(len(self._learned))]
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            if key.startswith("optimizer."):
                _, index, name = key.split(".")
                moments[int(index)][name] = tensor.clone()
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})
        self._scaler.load_state_dict(numbers["scaler"])
        self._steps = numbers["steps"]


def seed_dropout(seed: int, device: torch.device) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
