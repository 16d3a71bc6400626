"""Run pure tasks on this machine's cores or on a Dask cluster. Results come back in order."""

import logging
import os
import pickle
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import Any, TypeVar

from lattice.errors import Hint, LatticeError

log = logging.getLogger(__name__)
T = TypeVar("T")
R = TypeVar("R")

CONNECT_SECONDS = 30
_AGAIN = "run the same command again."
_PROCESS_ENVIRONMENT = {
    # A worker has one core: for numpy, for torch, and for whatever asks `cores`.
    **dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "LOKY_MAX_CPU_COUNT"), "1"),
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # loky takes the pages of a mapped lexicon for a leak
    # glibc keeps freed memory: faulting it in again for each slice costs a third of the reading.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}


class WorkerError(LatticeError):
    """The workers failed, not the input: the work done so far is worth keeping."""


@dataclass(frozen=True)
class Workers:
    submit: Callable[..., Any]  # (function, task) to a future
    count: Callable[[], int]  # asked again and again, since a cluster may grow

    def map(self, function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
        """Only two tasks per worker are drawn ahead, so memory stays flat however many come."""
        running: deque[Any] = deque()
        for task in tasks:
            running.append(self.submit(function, task))
            if len(running) > 2 * self.count():
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def cores(*, physical: bool = False) -> int:
    """Those that this process may use: under taskset, Slurm or a container's quota, not all."""
    import loky

    return int(loky.cpu_count(only_physical_cores=physical))


def ordered_map(
    function: Callable[[T], R], tasks: Iterable[T], threads: int | None = None
) -> Iterator[R]:
    """`map` on threads, by default one for each core, for work that releases Python's lock."""
    if (threads := threads or cores()) == 1:
        yield from map(function, tasks)
    else:
        with _local(threads, on_threads=sys.maxsize) as workers:
            yield from workers.map(function, tasks)


def check_workers(jobs: int | None, scheduler: str | None) -> None:
    if jobs is not None and jobs < 1:
        raise LatticeError(Hint("{jobs} is too small", jobs=jobs), "Give a number of at least 1.")
    if jobs and scheduler:
        cause = Hint("{jobs} and {scheduler} were both given", jobs=..., scheduler=...)
        hint = Hint("Leave out {jobs}: every thread of the cluster's workers is used.", jobs=...)
        raise LatticeError(cause, hint)


def start_workers(
    jobs: int | None, scheduler: str | None, *, on_threads: int = 0
) -> AbstractContextManager[Workers]:
    """A cluster's workers, or `jobs` processes: by default, one for each core.

    The first `on_threads` tasks run on threads, which share Python's lock but start at once.
    """
    if scheduler:
        return _cluster(scheduler)
    jobs = jobs or cores()
    return _local(jobs, on_threads if jobs > 1 else sys.maxsize)


@contextmanager
def _local(jobs: int, on_threads: int) -> Iterator[Workers]:
    stack, submitted = ExitStack(), count()
    threads = ThreadPoolExecutor(jobs)
    stack.callback(threads.shutdown, cancel_futures=True)

    @cache
    def processes() -> Any:
        # Not multiprocessing's: forking is unsafe beside threads, and spawning runs the user's
        # script again unless it has a `__main__` guard.
        from loky import ProcessPoolExecutor

        pool = ProcessPoolExecutor(
            jobs, initializer=_follow_parent, initargs=[os.getpid()], env=_PROCESS_ENVIRONMENT
        )
        stack.callback(pool.shutdown, kill_workers=True)
        return pool

    def submit(function: Callable[[T], R], task: T) -> Any:
        if next(submitted) < on_threads:
            return threads.submit(function, task)
        return _Remote(processes().submit(_run_pickled, pickle.dumps((function, task))))

    try:
        with stack:
            yield Workers(submit, lambda: jobs)
    except BrokenExecutor:
        hint = Hint(f"If memory ran out, lower {{jobs}}. Then {_AGAIN}", jobs=...)
        raise WorkerError("a worker process ended before its task did", hint) from None


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when the parent does, even if it is killed."""

    def watch() -> None:
        if sys.platform == "win32":
            from multiprocessing import parent_process

            parent_process().join()
        else:
            while os.getppid() == parent:  # an orphan is given a new parent
                time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@dataclass(frozen=True)
class _Remote:
    """The future of `_run_pickled`. The task's warnings are logged here, where the user looks."""

    future: Any

    def result(self) -> Any:
        value, warnings = self.future.result()
        for warning in warnings:
            log.warning(warning)
        return value


class _Warnings(logging.Handler):
    """Keeps those of the thread that made it. A `Hint` is logged whole, with no arguments."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.thread = threading.get_ident()
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self.thread:
            self.messages.append(record.getMessage() if record.args else record.msg)


def _run_pickled(message: bytes) -> tuple[object, list[str]]:
    """Run a pickled (function, task). Unpickling may open files, so it is part of the task."""
    try:
        function, task = pickle.loads(message)
    except (LatticeError, OSError) as error:
        hint = "Every worker must see the output folder, at the same path."
        raise WorkerError(f"a worker cannot open what its task needs: {error}", hint) from None
    logging.getLogger("lattice").addHandler(warnings := _Warnings())
    try:
        return function(task), warnings.messages
    finally:
        logging.getLogger("lattice").removeHandler(warnings)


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
        return _Remote(client.submit(_run_pickled, pickle.dumps((function, task)), pure=False))

    with client:
        try:
            if not client.nthreads():
                log.info("Waiting for a worker to join %s", address)
            yield Workers(submit, threads)
        except KilledWorker:
            cause = "the same task killed several Dask workers in turn"
            raise WorkerError(cause, f"Give each thread more memory, then {_AGAIN}") from None
        except (CancelledError, ClosedClientError, CommClosedError):
            cause = f"lost the Dask scheduler at {address}"
            raise WorkerError(cause, f"Start it, then {_AGAIN}") from None
