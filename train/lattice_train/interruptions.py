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
def deferring_signals() -> Iterator[Stop]:
    """The first signal only sets `requested`. A second one acts as it would have."""
    stop = Stop()
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    before = {number: signal.getsignal(number) for number in numbers}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def note(*_: object) -> None:
        stop.requested = True
        restore()

    for number in numbers:
        signal.signal(number, note)
    try:
        yield stop
    finally:
        restore()
