"""A Python process that runs pickled tasks, one at a time.

Not multiprocessing's: forking is unsafe beside threads, and spawning runs the user's script again
unless it has a `__main__` guard. This one also ends by itself when its parent is killed.
Not loky's: its workers outlive a killed parent, importing it patches multiprocessing in the host,
and starting it costs half a second more.
"""

import os
import pickle
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import IO, TypeVar, cast

from lattice.errors import Hint, LatticeError

T = TypeVar("T")
R = TypeVar("R")

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # glibc keeps freed memory: faulting it in again for each slice costs a third of the reading.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}


class WorkerError(LatticeError):
    """The workers failed, not the input: the work done so far is worth keeping."""


class Process:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ENVIRONMENT,
            start_new_session=True,  # Ctrl-C is for the parent to handle
        )
        self._tasks = cast(IO[bytes], self._process.stdin)
        self._results = cast(IO[bytes], self._process.stdout)

    def run(self, function: Callable[[T], R], task: T) -> R:
        try:
            pickle.dump(pickle.dumps((function, task)), self._tasks)
            self._tasks.flush()
            result: R | Exception = pickle.load(self._results)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise WorkerError(
                f"a worker process ended with status {self._process.wait()}",
                Hint("If memory ran out, lower {jobs}. The work so far is kept.", jobs=...),
            ) from None
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._results.close()
        with suppress(OSError):
            self._tasks.close()


def run_pickled(message: bytes) -> object:
    """Run a pickled (function, task). Unpickling opens the lexicon, so it is part of the task."""
    try:
        function, task = pickle.loads(message)
    except (LatticeError, OSError) as error:
        hint = "Every worker must see the output folder, at the same path."
        raise WorkerError(f"a worker cannot open the lexicon: {error}", hint) from None
    return function(task)


def serve() -> None:
    """The process's own side: tasks on standard input, results on standard output."""
    tasks, results = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing a library prints can pass for a result
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError), results:
        while True:
            message = pickle.load(tasks)
            try:
                result = run_pickled(message)
            except Exception as error:
                error.add_note(traceback.format_exc())
                result = error
            pickle.dump(result, results)
            results.flush()
