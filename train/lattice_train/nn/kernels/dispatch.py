"""When a kernel takes the place of plain torch. On a GPU, it must first agree with a reference."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pkgutil import resolve_name
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils._pytree import tree_leaves

from lattice_train.devices import autocast

log = logging.getLogger(__name__)

_TOLERANCE = 1e-3  # of the reference's norm
_THREADS_WORTH = 4_000_000  # products that take a few times as long as starting a thread

_resolved: Callable[[str], Callable[..., Tensor]] = cache(resolve_name)


def cpu_kernel(name: str, x: Tensor) -> Callable[..., Tensor] | None:
    """The "module:function" of this folder, if it can take `x`. numba loads with that module."""
    return _resolved(f"lattice_train.nn.kernels.{name}") if suits_cpu_kernels(x) else None


def suits_cpu_kernels(x: Tensor) -> bool:
    """They take float32, and a trace would not see what they do."""
    traced = torch.compiler.is_compiling() or torch.jit.is_tracing()  # type: ignore[attr-defined,no-untyped-call]
    plain = x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return plain and not traced and _numba_loads()


def applied(function: type[torch.autograd.Function], *arguments: Any) -> Tensor:
    """`function.apply`, which torch leaves untyped."""
    apply: Callable[..., Tensor] = function.apply
    return apply(*arguments)


def arrays(*tensors: Tensor) -> list[NDArray[Any]]:
    """For a CPU kernel, with gradients off. A tensor that it fills must be contiguous already."""
    return [tensor.contiguous().numpy() for tensor in tensors]


def in_threads(kernel: Callable[..., None], parts: int, work: int, *tensors: Tensor) -> None:
    """Call `kernel(first, last, *arrays)` on shares of `range(parts)`, in as many threads as torch
    uses. `work` is about the number of products in all."""
    threads = max(min(torch.get_num_threads(), parts, work // _THREADS_WORTH), 1)
    own, *others = pairwise(parts * thread // threads for thread in range(threads + 1))
    arguments = arrays(*tensors)
    with ThreadPoolExecutor(threads) as pool:
        running = [pool.submit(kernel, *share, *arguments) for share in others]
        kernel(*own, *arguments)
    for each in running:
        each.result()


@contextmanager
def explaining_compilation(device: torch.device) -> Iterator[None]:
    """Say once why the first steps wait, if numba finds a kernel missing from its cache."""
    if device.type != "cpu" or not _numba_loads():
        yield
        return
    from numba.core import event

    class Listener(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, _: event.Event) -> None:
            if not self.said:
                self.said = True
                log.info("Compiling kernels, which can take half a minute. Later runs reuse them.")

        def on_end(self, _: event.Event) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


@cache
def _numba_loads() -> bool:
    try:
        import numba  # noqa: F401
    except ImportError as error:  # as when numpy is newer than numba allows
        log.warning("numba cannot load (%s), so plain torch, which is slower, is used.", error)
        return False
    return True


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
