"""Run pure tasks on this machine's cores or on a Dask cluster. Results come back in order."""

import logging
import os
import pickle
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import Any, TypeVar

from lattice.errors import Hint, LatticeError

log = logging.getLogger(__name__)
T = TypeVar("T")
R = TypeVar("R")

CONNECT_SECONDS = 30
# Threads start at once, but share Python's lock. Processes take over once a job proves large.
TASKS_ON_THREADS = 8
_WORKER_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # glibc keeps freed memory: faulting it in again for each slice costs a third of the reading.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # a mapped lexicon is no leak to restart a worker for
}
_AGAIN = "run the same command again: it goes on from where it stopped."


class WorkerError(LatticeError):
    """The workers failed, not the input: the work done so far is worth keeping."""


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


def start_workers(jobs: int | None, scheduler: str | None) -> AbstractContextManager[Workers]:
    return _cluster(scheduler) if scheduler else _local(jobs or _cores())


def _cores() -> int:
    """Those this process may use, which under Slurm or taskset is not all of them."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def _local(jobs: int) -> Iterator[Workers]:
    """Every task passes through a thread, so no more than `jobs` are at work at once."""
    threads, submitted = ThreadPoolExecutor(jobs), count()
    with ExitStack() as stack:
        processes = cache(lambda: stack.enter_context(_processes(jobs)))

        def submit(function: Callable[[T], R], task: T) -> Future[Any]:
            if jobs == 1 or next(submitted) < TASKS_ON_THREADS or not (pool := processes()):
                return threads.submit(function, task)
            return threads.submit(
                lambda: pool.submit(_run, pickle.dumps((function, task))).result()
            )

        try:
            yield Workers(submit, lambda: jobs)
        except BrokenExecutor as error:
            hint = Hint(f"If memory ran out, lower {{jobs}}. Then {_AGAIN}", jobs=...)
            raise WorkerError("a worker process ended unexpectedly", hint) from error
        finally:
            threads.shutdown(cancel_futures=True)


@contextmanager
def _processes(jobs: int) -> Iterator[Any]:
    """loky's pool, which needs no `__main__` guard; None where this process cannot have one."""
    import multiprocessing

    with ExitStack() as stack:
        pool = None
        if not multiprocessing.current_process().daemon:
            with suppress(OSError, NotImplementedError):  # the system has no semaphores
                from loky import ProcessPoolExecutor

                line, _ = map(stack.enter_context, multiprocessing.Pipe(duplex=False))
                pool = ProcessPoolExecutor(
                    jobs, initializer=_end_with_parent, initargs=[line], env=_WORKER_ENVIRONMENT
                )
                stack.enter_context(pool)
        yield pool


def _end_with_parent(line: Any) -> None:
    """loky's workers would outlive a parent that is killed. That closes this pipe's other end."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            line.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    threading.Thread(target=watch, daemon=True).start()


def _run(message: bytes) -> object:
    """Run a pickled (function, task). Unpickling opens the lexicon, so it is part of the task."""
    try:
        function, task = pickle.loads(message)
    except (LatticeError, OSError) as error:
        hint = "Every worker must see the output folder, at the same path."
        raise WorkerError(f"a worker cannot open the lexicon: {error}", hint) from None
    return function(task)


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
        return client.submit(_run, pickle.dumps((function, task)), pure=False)

    with client:
        try:
            if not client.nthreads():
                log.info("Waiting for a worker to join %s", address)
            yield Workers(submit, threads)
        except KilledWorker:
            cause = "the same slice killed several Dask workers in turn"
            raise WorkerError(cause, f"Give each thread more memory, then {_AGAIN}") from None
        except (CancelledError, ClosedClientError, CommClosedError):
            cause = f"lost the Dask scheduler at {address}"
            raise WorkerError(cause, f"Start it, then {_AGAIN}") from None
