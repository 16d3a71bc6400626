"""Ctrl-C and SIGTERM, held back until the run is at a point where it can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


class Interrupted(Exception):
    """A signal asked the run to stop, and it is at a point where it can."""


@dataclass
class Stop:
    requested: bool = False

    def check(self) -> None:
        if self.requested:
            raise Interrupted


@contextmanager
def deferring_signals(stop: Stop) -> Iterator[None]:
    """Signals only set `requested`, except that a second Ctrl-C acts as it would have.

    SIGTERM may well come twice: from a scheduler, and passed on by torchrun.
    """
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    before = {number: signal.getsignal(number) for number in numbers}

    def note(number: int, _: object) -> None:
        stop.requested = True
        if number == signal.SIGINT:
            signal.signal(number, before[signal.SIGINT])

    for number in numbers:
        signal.signal(number, note)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
