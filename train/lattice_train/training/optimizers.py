"""The optimisers, the schedule of their learning rates, and the loss scale."""

from collections.abc import Container, Iterable, Mapping
from typing import Any, Literal

import torch
from torch import Tensor, nn

from lattice_train.settings import OptimizerSettings

OptimizerName = Literal["sgd", "adamw", "bert-adamw", "lamb"]
Group = dict[str, Any]

MAX_TRUST = 10.0
_FADED, _FLUSH_EVERY = 1e-30, 128  # at 0.9 a step, it takes 170 more to become subnormal


class ScheduledOptimizer:
    """From gradients to new weights: the loss scale, clipping, the schedule and the update."""

    def __init__(
        self,
        learned: Mapping[str, Tensor],
        pretrained: Container[Tensor],
        settings: OptimizerSettings,
        device: torch.device,
    ) -> None:
        self._learned, self._settings = learned, settings
        groups = [
            {
                "params": [p for p in learned.values() if (p in pretrained) == old],
                "lr": rate,
                "full_rate": rate,
            }
            for old, rate in ((False, settings.rate), (True, settings.backbone_rate))
        ]
        self._optimizer = make_optimizer(
            settings.optimizer,
            groups,
            weight_decay=settings.weight_decay,
            momentum=settings.momentum,
        )
        self.scaler = torch.amp.GradScaler(device.type, enabled=settings.precision == "fp16")
        self.steps = 0

    def step(self, position: int, total: int) -> None:
        settings = self._settings
        factor = rate_factor(position, total, settings.warmup, settings.decay)
        for group in self._optimizer.param_groups:
            group["lr"] = group["full_rate"] * factor
        if settings.clip:
            self.scaler.unscale_(self._optimizer)
            nn.utils.clip_grad_norm_(self._learned.values(), settings.clip)
        self.scaler.step(self._optimizer)
        self.scaler.update()
        self.steps += 1
        if self.steps % _FLUSH_EVERY == 0:
            self._flush()

    def _flush(self) -> None:
        """The momentum of a table's rare rows fades into subnormal numbers, on which a CPU is many
        times slower. It has stopped moving its weights long before."""
        for moments in self._optimizer.state.values():
            for name in moments.keys() & {"exp_avg", "momentum_buffer"}:
                if moments[name] is not None and moments[name].is_cpu:
                    moments[name].masked_fill_(moments[name].abs() < _FADED, 0)

    def moments(self) -> dict[str, dict[str, Tensor]]:
        """What the optimiser keeps for each parameter, by the parameter's name."""
        return {name: self._optimizer.state.get(p, {}) for name, p in self._learned.items()}

    def load_moments(self, moments: Mapping[str, dict[str, Tensor]]) -> None:
        order = [p for group in self._optimizer.param_groups for p in group["params"]]
        numbers = {parameter: number for number, parameter in enumerate(order)}
        state = {numbers[self._learned[name]]: each for name, each in moments.items()}
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": state})


def make_optimizer(
    name: OptimizerName, groups: Iterable[Group], *, weight_decay: float, momentum: float = 0.9
) -> torch.optim.Optimizer:
    """An optimiser over `groups`, each with "params" and "lr". `momentum` is SGD's.

    Only matrices decay, so a group may become two in `param_groups`; both keep its other keys.
    """
    groups = [part for group in groups for part in _split_by_decay(group, weight_decay)]
    parameters = [parameter for group in groups for parameter in group["params"]]
    fused = all(parameter.device.type in ("cpu", "cuda") for parameter in parameters)
    match name:
        case "sgd":
            sgd = torch.optim.SGD(groups, momentum=momentum, fused=fused)
            # The fused kernel makes all of a group's buffers on its first step. That fails if some
            # parameters thaw later, and leaves them uninitialised if a GradScaler skips the step.
            for parameter in parameters if momentum else ():
                sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
            return sgd
        case "adamw":
            return torch.optim.AdamW(groups, fused=fused)
        case "bert-adamw":
            return BertAdamW(groups)
        case "lamb":
            return Lamb(groups)


def rate_factor(step: int, total_steps: int, warmup: float, decay: bool = True) -> float:
    """The share of the full rate at `step`, counted from 0.

    It rises to 1 over the share `warmup` of the steps, then falls towards 0 or stays. No step of
    the run gets 0.
    """
    warm_steps = round(warmup * total_steps)
    if step < warm_steps:
        return (step + 1) / warm_steps
    return max(total_steps - step, 0) / max(total_steps - warm_steps, 1) if decay else 1.0


def _split_by_decay(group: Group, weight_decay: float) -> list[Group]:
    parameters = list(group["params"])
    parts = [
        {**group, "params": [p for p in parameters if p.ndim >= 2], "weight_decay": weight_decay},
        {**group, "params": [p for p in parameters if p.ndim < 2], "weight_decay": 0.0},
    ]
    return [part for part in parts if part["params"]]


class BertAdamW(torch.optim.Optimizer):
    """AdamW without bias correction:  θ -= rate · update,  update = m / (√v + ε) + decay · θ."""

    def __init__(self, groups: Iterable[Group]) -> None:
        super().__init__(groups, {"betas": (0.9, 0.999), "eps": 1e-6, "weight_decay": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if parameters := [p for p in group["params"] if p.grad is not None]:
                updates = self._updates(parameters, group)
                torch._foreach_add_(parameters, updates, alpha=-group["lr"])

    def _updates(self, parameters: list[Tensor], group: Group) -> list[Tensor]:
        """Advance the moments m and v, and return each parameter's update."""
        for p in parameters:
            if not self.state[p]:
                self.state[p] = {"exp_avg": torch.zeros_like(p), "exp_avg_sq": torch.zeros_like(p)}
        gradients = [p.grad for p in parameters if p.grad is not None]
        means = [self.state[p]["exp_avg"] for p in parameters]
        squares = [self.state[p]["exp_avg_sq"] for p in parameters]
        beta1, beta2 = group["betas"]
        torch._foreach_lerp_(means, gradients, 1 - beta1)
        torch._foreach_mul_(squares, beta2)
        torch._foreach_addcmul_(squares, gradients, gradients, 1 - beta2)

        # Worked in place, so that a step holds only one more copy of the weights.
        updates = list(torch._foreach_sqrt(squares))
        torch._foreach_add_(updates, group["eps"])
        torch._foreach_reciprocal_(updates)
        torch._foreach_mul_(updates, means)
        if group["weight_decay"]:
            torch._foreach_add_(updates, parameters, alpha=group["weight_decay"])
        return updates


class Lamb(BertAdamW):
    """BERT's AdamW, with each matrix's update scaled by the trust ratio ‖θ‖ / ‖update‖.

    The ratio is at most 10, and 1 where either norm is 0. Biases, LayerNorm and gates go unscaled:
    many start at 0, and steps in proportion to their norm would keep them there.
    """

    def _updates(self, parameters: list[Tensor], group: Group) -> list[Tensor]:
        updates = super()._updates(parameters, group)
        if matrices := [p for p in parameters if p.ndim >= 2]:
            scaled = [update for update in updates if update.ndim >= 2]
            sizes = torch.stack(torch._foreach_norm(matrices))
            steps = torch.stack(torch._foreach_norm(scaled))
            trust = torch.where((sizes > 0) & (steps > 0), sizes / steps, 1.0).clamp(max=MAX_TRUST)
            torch._foreach_mul_(scaled, trust.unbind())
        return updates
