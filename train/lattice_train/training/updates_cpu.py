"""Clipping and an update in one pass, for a small model on the CPU.

There torch's optimisers spend as long on finding their tensors as on updating them. These loops
work on the optimiser's own state, so either may take the next step.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lattice.kernels import summing_kernel
from lattice.texts import Floats
from lattice_train.nn.kernels.dispatch import suits_cpu_kernels

_STATE = {
    torch.optim.AdamW: ("exp_avg", "exp_avg_sq", "step"),
    torch.optim.SGD: ("momentum_buffer",),
}
_MOST_WEIGHTS = 4_000_000  # beyond this, torch's threads gain more than its overhead loses


class Updates:
    """Make a new one whenever the optimiser's state is replaced."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self._optimizer, self._names = optimizer, _STATE.get(type(optimizer), ())
        self._arrays: dict[Tensor, list[Floats]] = {}  # a parameter and its state, flat
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        self._usable = (
            sum(p.numel() for p in parameters) <= _MOST_WEIGHTS
            and all(p.is_contiguous() for p in parameters)
            and all(map(suits_cpu_kernels, parameters))
        )

    def step(self, clip: float) -> bool:
        """Whether it could. A parameter's first step, which makes its state, is left to torch."""
        if not (self._usable and self._names):
            return False
        work: list[tuple[dict[str, Any], Floats, list[Floats]]] = []
        for group in self._optimizer.param_groups:
            for p in group["params"]:
                if (grad := p.grad) is None:
                    continue
                if (arrays := self._arrays.get(p)) is None:
                    if not (state := self._optimizer.state.get(p)):
                        return False
                    held = p, *(state[name] for name in self._names)
                    arrays = self._arrays[p] = [t.detach().view(-1).numpy() for t in held]
                work.append((group, grad.numpy().ravel(), arrays))
        norm = math.sqrt(sum(_squares(grad) for _, grad, _ in work)) if clip else 0
        scale = clip / (norm + 1e-6) if norm > clip else 1.0
        for group, grad, arrays in work:
            common = grad, scale, float(group["lr"]), float(group["weight_decay"])
            if "betas" in group:
                beta1, beta2 = group["betas"]
                _adamw(*common, beta1, beta2, group["eps"], *arrays)
            else:
                _sgd(*common, group["momentum"], *arrays)
        return True


@summing_kernel
def _squares(grad: Floats) -> float:
    total = 0.0
    for i in range(len(grad)):
        total += grad[i] * grad[i]
    return total


@summing_kernel
def _adamw(
    grad: Floats, scale: float, rate: float, decay: float, beta1: float, beta2: float, eps: float,
    weights: Floats, means: Floats, squares: Floats, steps: Floats,
) -> None:  # fmt: skip
    f = np.float32
    steps[0] += 1
    size, unbiased = rate / (1 - beta1 ** steps[0]), (1 - beta2 ** steps[0]) ** -0.5
    for i in range(len(grad)):
        g = grad[i] * f(scale)
        means[i] = mean = means[i] + (g - means[i]) * f(1 - beta1)
        squares[i] = square = squares[i] * f(beta2) + g * g * f(1 - beta2)
        change = f(size) * mean / (np.sqrt(square) * f(unbiased) + f(eps))
        weights[i] = weights[i] * f(1 - rate * decay) - change


@summing_kernel
def _sgd(
    grad: Floats, scale: float, rate: float, decay: float, momentum: float,
    weights: Floats, speeds: Floats,
) -> None:  # fmt: skip
    f = np.float32
    for i in range(len(grad)):
        speeds[i] = speed = speeds[i] * f(momentum) + grad[i] * f(scale) + weights[i] * f(decay)
        weights[i] -= f(rate) * speed
