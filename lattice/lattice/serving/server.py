"""A tagger on a port: uvicorn's workers, and the process that starts, replaces and stops them.

That process reads the model and its lists, and gives each worker a pickle of the tagger. So every
worker has the same one, whatever has happened to the files since. The pickle only names the
lexicon, whose vectors each worker maps from the same file.
"""

import asyncio
import ctypes
import errno
import gc
import logging
import multiprocessing
import os
import pickle
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from tempfile import TemporaryDirectory

import uvicorn
from fastapi import FastAPI
from prometheus_client.multiprocess import mark_process_dead
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.supervisors.multiprocess import Multiprocess, Process

from lattice.errors import Hint, LatticeError, no_effect
from lattice.serving import TOKEN_VARIABLE, Limits, bearer_token
from lattice.serving.app import METRICS_VARIABLE, application
from lattice.tagging.tagger import Tagger
from lattice.workers import cores

log = logging.getLogger(__name__)

# In seconds.
IDLE = 10  # between two looks at a connection, which is closed if it has not moved
LAST_CALL = 2  # in which a worker that stops still takes a request on an open connection
DRAIN = 7  # for a worker that stops to finish its requests
STOP = 9  # after which it is killed. Docker waits for 10.
WARM_UP = 600  # for a new worker to be ready
REPEAT = 60  # before the same complaint of uvicorn's or asyncio's is logged again

_STALE = 75  # the exit status of a worker that found its lexicon replaced or gone


def listen(host: str, port: int, *, no_token: bool = False) -> socket.socket:
    """Take the port. Connections wait there, unanswered, until a worker is ready."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        address = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)[0][4]
        _check_exposure(host, ip_address(address[0]).is_loopback, no_token)
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = f"cannot listen on {host}, port {port}"
        code = getattr(error, "errno", None)
        if reason := {errno.EADDRINUSE: "in use", errno.EACCES: "not allowed"}.get(code or 0):
            hint = Hint("Choose another {port}, or 0 for any free one.", port=...)
            raise LatticeError(f"{cause}: the port is {reason}", hint) from None
        hint = Hint("Give an address with no port, as in {host}.", host="127.0.0.1")
        raise LatticeError(f"{cause}: that is not an address of this machine", hint) from None
    # asyncio sets this only on sockets that it made. Without it, each answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _check_exposure(host: str, is_loopback: bool, no_token: bool) -> None:
    if no_token and bearer_token():
        log.warning(no_effect("no_token", f"while {TOKEN_VARIABLE} is set"))
    if not (is_loopback or no_token or bearer_token()):
        hint = f"Set {TOKEN_VARIABLE} to a secret that clients must send, or add {{no_token}}."
        cause = f"anyone who can reach {host} could use this server, since there is no token"
        raise LatticeError(cause, Hint(hint, no_token=True))


def serve(
    load: Callable[[], Tagger], limits: Limits, listener: socket.socket, workers: int
) -> None:
    """Answer until SIGTERM or Ctrl-C, and `load` again on SIGHUP.

    It takes over the process: its signals, its environment and its children.
    """
    if workers > 1:
        os.environ.setdefault("OMP_NUM_THREADS", str(max(1, cores() // workers)))
    with TemporaryDirectory(prefix="lattice-metrics-") as folder:
        os.environ[METRICS_VARIABLE] = folder
        supervisor = _Supervisor(load, limits, listener, workers)
        try:
            # uvicorn would only note these, and act once a load or a reload had ended.
            for stop in (signal.SIGINT, signal.SIGTERM):
                signal.signal(stop, signal.default_int_handler)
            with suppress(KeyboardInterrupt):
                supervisor.run()
        finally:
            listener.close()
            _stop_workers()


def _stop_workers() -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    deadline = time.monotonic() + STOP
    workers = multiprocessing.active_children()  # with any that a reload has just started
    for worker in workers:
        worker.terminate()
    for worker in workers:
        worker.join(max(0, deadline - time.monotonic()))
        worker.kill()


class _Supervisor(Multiprocess):
    """On SIGHUP, uvicorn replaces each worker in turn, as soon as its successor is warm."""

    def __init__(
        self, load: Callable[[], Tagger], limits: Limits, listener: socket.socket, workers: int
    ) -> None:
        super().__init__(worker_config("", workers), [listener])
        self._load, self._limits = load, limits
        self._pids: set[int | None] = set()

    def init_processes(self) -> None:
        self._load_tagger()
        super().init_processes()
        if not all(worker.wait_until_ready(WARM_UP) for worker in self.processes):
            raise LatticeError("a worker could not start", "Its message is above.")
        host, port = self.sockets[0].getsockname()[:2]
        log.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, port)

    def handle_hup(self) -> None:
        old_app, old_workers = self.config.app, set(self.processes)
        try:
            fingerprint = self._load_tagger()
            self.restart_all()
            if not old_workers.isdisjoint(self.processes):
                raise LatticeError("a worker could not start")
        except Exception as error:
            self.config.app = old_app
            log.error("The reload failed, so the old model stays: %s", error)
            if old_workers != set(self.processes):  # some have the new one already
                self.restart_all()
        else:
            log.info("Reloaded. The fingerprint is %s.", fingerprint)

    def keep_subprocess_alive(self) -> None:
        """uvicorn would ping each worker, and wait a long time for one that had just died."""
        self._pids |= {worker.pid for worker in self.processes}
        for place, worker in enumerate(self.processes):
            if (status := worker.exitcode) is not None:
                log.warning("Worker %d ended with status %d, and is replaced.", worker.pid, status)
                self.processes[place] = Process(self.config, self.sockets)
                self.processes[place].start()
                if status == _STALE:  # only the new files can be served now
                    self.handle_hup()
        for pid in self._pids - {worker.pid for worker in self.processes}:  # by a reload too
            # Its counts stay in the sums, and its queue leaves them.
            mark_process_dead(pid)  # type: ignore[no-untyped-call]
            self._pids.remove(pid)

    def _load_tagger(self) -> str:
        """For the workers that start from now on. Returns its fingerprint."""
        tagger = self._load()
        pickled = pickle.dumps(tagger)
        # Through the pipe that starts a worker, it would hold this process until it was read.
        shared = multiprocessing.RawArray(ctypes.c_char, len(pickled))
        shared.raw = pickled
        self.config.app = partial(_start_worker, shared, self._limits)
        return tagger.fingerprint


def worker_config(factory: Callable[[], FastAPI] | str, workers: int = 1) -> uvicorn.Config:
    return uvicorn.Config(
        factory,
        factory=True,
        workers=workers,
        http=_Connection,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="warning",
        access_log=False,  # a client may put its text in the URL
        timeout_lame_duck=1,  # from its start, each answer says that it is the connection's last
        timeout_graceful_shutdown=DRAIN,
        timeout_worker_healthcheck=WARM_UP,
    )


def _start_worker(pickled: ctypes.Array[ctypes.c_char], limits: Limits) -> FastAPI:
    if hasattr(signal, "SIGHUP"):  # a terminal or `killall` sends it to the workers too
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    for name in ("uvicorn.error", "asyncio"):
        logging.getLogger(name).addFilter(_Seldom())
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        app = application(pickle.loads(pickled), limits)
    except LatticeError as error:
        log.error("A worker could not start: %s: %s", error.file, error.cause)
        sys.exit(_STALE)
    gc.freeze()  # or each full collection would stall the requests
    return app


def _stop_with_parent() -> None:
    """A parent that is killed must not leave workers that hold the port."""
    if parent := multiprocessing.parent_process():
        parent.join()
        signal.raise_signal(signal.SIGTERM)


class _Seldom(logging.Filter):
    """Clients must not be able to fill the log, by bad requests or by using up the open files."""

    def __init__(self) -> None:
        self._quiet_until: dict[tuple[str, int], float] = {}  # by the line that logs

    def filter(self, record: logging.LogRecord) -> bool:
        line, now = (record.pathname, record.lineno), time.monotonic()
        if due := now >= self._quiet_until.get(line, now):
            self._quiet_until[line] = now + REPEAT
        return due


class _Connection(H11Protocol):
    """uvicorn itself times out only a connection that is silent after an answer."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watchdog.cancel()
        super().connection_lost(exc)

    def _watch(self, before: object) -> None:
        """Close it if its client sends no whole header, or does not read its answer."""
        unread = self.transport.get_write_buffer_size()
        is_working = self.cycle is not None and not self.cycle.response_complete and not unread
        if (now := (self.cycle, is_working, unread)) == before and not is_working:
            self.transport.abort()
        else:
            self._watchdog = self.loop.call_later(IDLE, self._watch, now)

    def shutdown(self) -> None:
        """uvicorn would close it at once, though a request may be on its way."""
        close = super().shutdown
        self.loop.call_later(LAST_CALL, lambda: self.transport.is_closing() or close())
