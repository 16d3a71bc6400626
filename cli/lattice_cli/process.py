"""The command owns its process, so it may tune what the library must leave alone."""

import ctypes
import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from lattice.workers import cores


class _Stopped(BaseException):
    """A signal that asks the process to end. Its argument is the signal's number."""


@contextmanager
def cleaning_up_when_stopped() -> Iterator[None]:
    """Have SIGTERM and SIGHUP unwind the stack, as Ctrl-C does, so no half-written file stays."""

    def stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once
        raise _Stopped(number)

    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", None)):
        if number and signal.getsignal(number) == signal.SIG_DFL:  # nohup ignores SIGHUP
            signal.signal(number, stop)
    try:
        yield
    except _Stopped as stopped:
        signal.raise_signal(stopped.args[0])  # so that the parent sees what ended it


def restart_in_utf8() -> None:
    """In an ASCII locale, Python has already garbled any Chinese word or path in the arguments."""
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        arguments = [sys.executable, *sys.orig_argv[1:]]
        os.execve(sys.executable, arguments, os.environ | {"PYTHONUTF8": "1"})


def tune_process(runs_a_model: bool) -> None:
    """Call it before numpy or torch is imported, since they read the environment once."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's idle threads only spin
    gc.set_threshold(50_000)  # at the usual 700, collecting takes a tenth of the imports' time
    reuse_freed_memory()
    if runs_a_model:
        _share_the_cores()
        _keep_within_the_quota()


def reuse_freed_memory() -> None:
    """Have glibc keep the pages of freed arrays. Faulting them in again slows every batch."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3
        mallopt(trim_threshold, 256 << 20)
        mallopt(mmap_threshold, 32 << 20)


def _share_the_cores() -> None:
    """Let torch's idle threads sleep soon, or they spin on the core that a working one waits for.

    The first variable is read by GNU's OpenMP (Linux), and the second by LLVM's and Intel's.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "5000")
        os.environ.setdefault("KMP_BLOCKTIME", "0")


def _keep_within_the_quota() -> None:
    """torch starts a thread for each core, even if its container may use only a few of them."""
    free = sys.platform == "linux" and "OMP_NUM_THREADS" not in os.environ
    if free and cores() < len(os.sched_getaffinity(0)):
        os.environ["OMP_NUM_THREADS"] = str(cores(physical=True))
