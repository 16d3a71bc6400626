"""Run pure tasks on this machine's cores or on a Dask cluster. Results come back in order."""

import logging
import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeVar

from lattice.processes import Process, WorkerError, run_pickled

log = logging.getLogger(__name__)
T = TypeVar("T")
R = TypeVar("R")

CONNECT_SECONDS = 30
# Threads start at once, but share Python's lock. Processes take over once a job proves large.
TASKS_ON_THREADS = 8


@dataclass(frozen=True)
class Workers:
    submit: Callable[..., Any]  # (function, task) to a future
    threads: Callable[[], int]  # asked again and again, since a cluster may grow

    def map(self, function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
        """Only a few tasks per thread are drawn ahead, so memory stays flat however many come."""
        running: deque[Any] = deque()
        for task in tasks:
            running.append(self.submit(function, task))
            if len(running) > 2 * self.threads():
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def ordered_map(
    function: Callable[[T], R], tasks: Iterable[T], threads: int | None = None
) -> Iterator[R]:
    """`map` on threads, by default one for each core, for work that releases Python's lock."""
    if (count := threads or cores()) == 1:
        yield from map(function, tasks)
        return
    pool = ThreadPoolExecutor(count)
    try:
        yield from Workers(pool.submit, lambda: count).map(function, tasks)
    finally:
        pool.shutdown(cancel_futures=True)


def start_workers(jobs: int | None, scheduler: str | None) -> AbstractContextManager[Workers]:
    return _cluster(scheduler) if scheduler else _local(jobs or cores())


def cores(*, physical: bool = False) -> int:
    """Those that this process may use: under taskset, Slurm or a container's quota, not all."""
    import loky

    return int(loky.cpu_count(only_physical_cores=physical))


@contextmanager
def _local(jobs: int) -> Iterator[Workers]:
    pool, submitted = ThreadPoolExecutor(jobs), count()
    processes: dict[int, Process] = {}  # by the thread that feeds it

    def in_process(function: Callable[[T], R], task: T) -> R:
        if (thread := threading.get_ident()) not in processes:
            processes[thread] = Process()
        return processes[thread].run(function, task)

    def submit(function: Callable[[T], R], task: T) -> Future[R]:
        if jobs == 1 or next(submitted) < TASKS_ON_THREADS:
            return pool.submit(function, task)
        return pool.submit(in_process, function, task)

    try:
        yield Workers(submit, lambda: jobs)
    finally:
        pool.shutdown(cancel_futures=True)
        for process in processes.values():
            process.close()


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    from distributed import Client, KilledWorker
    from distributed.client import ClosedClientError
    from distributed.comm.core import CommClosedError

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        hint = "Start one with `dask scheduler`, and give the address that it prints."
        raise WorkerError(f"no Dask scheduler answers at {address} ({error})", hint) from None

    def threads() -> int:
        try:
            return max(1, sum(client.nthreads().values()))
        except (OSError, RuntimeError, AttributeError) as error:  # as far as the closing has got
            raise CommClosedError from error

    def submit(function: Callable[[T], R], task: T) -> Any:
        return client.submit(run_pickled, pickle.dumps((function, task)), pure=False)

    again = "run the same command again: it goes on from where it stopped."
    with client:
        try:
            if not client.nthreads():
                log.info("Waiting for a worker to join %s", address)
            yield Workers(submit, threads)
        except KilledWorker:
            cause = "the same slice killed several Dask workers in turn"
            raise WorkerError(cause, f"Give each thread more memory, then {again}") from None
        except (CancelledError, ClosedClientError, CommClosedError):
            cause = f"lost the Dask scheduler at {address}"
            raise WorkerError(cause, f"Start it, then {again}") from None
