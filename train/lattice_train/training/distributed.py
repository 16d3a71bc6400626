"""This process's part in a run: its device, its rank under torchrun, and whether it must stop."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as distributed

from lattice_train.devices import choose_device

T = TypeVar("T")


class Interrupted(Exception):
    """A signal asked the run to stop, and it is at a point where it can."""


@dataclass
class Process:
    """Without torchrun, it is rank 0 of 1."""

    device: torch.device
    rank: int = 0
    ranks: int = 1
    stopping: bool = False
    _at_once: bool = False

    @property
    def leads(self) -> bool:
        """Only the leading rank writes files and reports progress."""
        return self.rank == 0

    def gather(self, value: T) -> list[T]:
        """Every rank's value, in rank order. All ranks must call it together."""
        if self.ranks == 1:
            return [value]
        values: list[Any] = [None] * self.ranks
        distributed.all_gather_object(values, value)
        return values

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """For long work that changes no weights, which a signal may stop at any moment."""
        self._at_once = True
        try:
            if self.stopping:
                raise Interrupted
            yield
        finally:
            self._at_once = False

    @contextmanager
    def deferring_signals(self) -> Iterator[None]:
        """Ctrl-C and SIGTERM only set `stopping`, except that a second Ctrl-C acts at once.

        SIGTERM may well come twice: from a scheduler, and passed on by torchrun.
        """
        on_main_thread = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
        before = {number: signal.getsignal(number) for number in numbers}

        def note(number: int, _: object) -> None:
            self.stopping = True
            if number == signal.SIGINT:
                signal.signal(number, before[signal.SIGINT])
            if self._at_once:
                raise Interrupted

        for number in numbers:
            signal.signal(number, note)
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


@contextmanager
def joined(device_name: str) -> Iterator[Process]:
    """Join the process group that torchrun's environment describes, if it describes one."""
    device = choose_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Process(device)
        return
    if device.type == "cuda":
        device = choose_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
        torch.cuda.set_device(device)
    with ExitStack() as stack:
        if not distributed.is_initialized():
            nccl = device.type == "cuda" and distributed.is_nccl_available()  # Windows has none
            distributed.init_process_group("nccl" if nccl else "gloo")
            stack.callback(distributed.destroy_process_group)
        process = Process(device, distributed.get_rank(), distributed.get_world_size())
        if not process.leads:  # it would only repeat the leader's messages
            logger = logging.getLogger("lattice_train")
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield process
