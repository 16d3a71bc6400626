"""When a kernel takes the place of plain torch. On a GPU, it must first agree with a reference."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

log = logging.getLogger(__name__)


def suits_cpu_kernels(x: Tensor) -> bool:
    """They take float32, and a trace would not see what they do."""
    traced = torch.compiler.is_compiling() or torch.jit.is_tracing()  # type: ignore[attr-defined,no-untyped-call]
    plain = x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return plain and not traced and _numba_loads()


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
