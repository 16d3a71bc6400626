"""Run pure tasks on threads or on a Dask cluster, and hand back their results in order."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from lattice.errors import LatticeError

log = logging.getLogger(__name__)
T = TypeVar("T")
R = TypeVar("R")

CONNECT_SECONDS = 15


class ClusterError(LatticeError):
    """The cluster failed, not the input: the work done so far is worth keeping."""


@dataclass(frozen=True)
class Workers:
    submit: Callable[..., Any]  # (function, task) to a future
    threads: Callable[[], int]  # asked again and again, since a cluster may grow

    def map(self, function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
        """Only a few tasks a thread are drawn ahead, so memory does not grow with their number."""
        running: deque[Any] = deque()
        for task in tasks:
            running.append(self.submit(function, task))
            if len(running) > 2 * self.threads():
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def start_workers(jobs: int | None, scheduler: str | None) -> AbstractContextManager[Workers]:
    return _cluster(scheduler) if scheduler else _threads(jobs or _cores())


def _cores() -> int:
    """Those this process may use, which under Slurm or taskset is not all of them."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def _threads(jobs: int) -> Iterator[Workers]:
    pool = ThreadPoolExecutor(jobs)
    try:
        yield Workers(pool.submit, lambda: jobs)
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    from distributed import Client, KilledWorker
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        cure = "Start one with `dask scheduler`, and give the address that it prints."
        raise ClusterError(f"no Dask scheduler answers at {address} ({error})", cure) from None

    def threads() -> int:
        try:
            return max(1, sum(client.nthreads().values()))
        except (OSError, RuntimeError, AttributeError) as error:  # as far as the closing has got
            raise CommClosedError from error

    again = "run the same command again: it goes on from where it stopped."
    with client:
        try:
            if not client.nthreads():
                log.info("Waiting for a worker to join %s", address)
            yield Workers(partial(client.submit, pure=False), threads)
        except KilledWorker:
            cause = "the same slice killed several Dask workers in turn"
            raise ClusterError(cause, f"Give each thread more memory, then {again}") from None
        except (CancelledError, ClosedClientError, CommClosedError):
            cause = f"lost the Dask scheduler at {address}"
            raise ClusterError(cause, f"Start it, then {again}") from None
