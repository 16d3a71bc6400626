"""Compile a plain function with numba on its first call, and not before."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import ParamSpec, TypeVar, cast

import numpy as np

log = logging.getLogger(__name__)

P = ParamSpec("P")
R = TypeVar("R")

_interpreting = ContextVar("interpreting", default=False)
is_interpreting = _interpreting.get


@contextmanager
def interpreted() -> Iterator[None]:
    """Run kernels as plain Python, for a job that is over sooner than numba would load."""
    token = _interpreting.set(True)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _interpreting.reset(token)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Run `function` as machine code that releases the GIL. One kernel cannot call another."""
    return _lazily(function, fastmath=False)


def summing_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """A `kernel` whose sums may be regrouped, so that they can use vector instructions."""
    return _lazily(function, fastmath={"reassoc", "contract"})


def _lazily(function: Callable[P, R], fastmath: bool | set[str]) -> Callable[P, R]:
    options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}

    @cache
    def compiled() -> Callable[P, R]:
        try:
            import numba
        except ImportError as error:  # as when numpy is newer than numba allows
            log.warning("numba cannot load (%s), so %s runs slowly.", error, function.__name__)
            return function
        try:
            jit = numba.njit(function, cache=True, **options)
        except RuntimeError:  # nowhere to write numba's cache: compile in every process
            jit = numba.njit(function, **options)
        return cast(Callable[P, R], jit)

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        return (function if _interpreting.get() else compiled())(*args, **kwargs)

    return call
