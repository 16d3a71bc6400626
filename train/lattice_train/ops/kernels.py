"""GPU kernels that must agree with their torch reference on a device before they are used there."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from lattice_train.devices import autocast

log = logging.getLogger(__name__)

_TOLERANCE = 1e-3  # of the reference's norm


@dataclass(frozen=True)
class Kernel:
    name: str  # "module:function". Triton loads with that module, so only where there is a GPU.
    reference: Callable[..., Any]
    example: Callable[[int, torch.Generator], tuple[Tensor, ...]]  # arguments of a given size
    largest: int  # the size that still fits in registers

    def on(self, device: torch.device, size: int) -> Callable[..., Any] | None:
        """The kernel, if it can be used on this device for arguments of this size."""
        usable = device.type == "cuda" and size <= self.largest
        return checked(self, device, size) if usable else None


@cache
def checked(kernel: Kernel, device: torch.device, size: int) -> Callable[..., Any] | None:
    try:
        function: Callable[..., Any] = resolve_name(kernel.name)
        found, expected = (_outcome(f, kernel, device, size) for f in (function, kernel.reference))
        pairs = zip(found, expected, strict=True)
        if all((ours - theirs).norm() <= _TOLERANCE * theirs.norm() for ours, theirs in pairs):
            return function
        fault = "its results differ from torch's"
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Triton may be missing, lack a C compiler, or not know this GPU
        fault = f"{type(error).__name__}: {error}".strip().splitlines()[-1]
    log.warning("Plain torch, which is slower, replaces %s on %s (%s).", kernel.name, device, fault)
    return None


def _outcome(
    function: Callable[..., Any], kernel: Kernel, device: torch.device, size: int
) -> list[Tensor]:
    with autocast(device, "fp32"):
        arguments = kernel.example(size, torch.Generator().manual_seed(0))
        results = tree_leaves(function(*(x.to(device) for x in arguments)))
    return [result.double() for result in results]
