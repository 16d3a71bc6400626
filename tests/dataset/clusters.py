"""A real Dask cluster on 127.0.0.1."""

import subprocess
import sys
from contextlib import contextmanager, nullcontext

import pytest

from lattice import progress

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def cluster(home):
    """A Dask scheduler's address, and its process followed by two workers'."""
    distributed = pytest.importorskip("distributed", reason="the extra `cluster` is not installed")
    home.mkdir()
    common = [*LOOPBACK, "--scheduler-file", home / "scheduler.json"]
    worker = ["worker", "--no-nanny", "--nthreads", "1", "--local-directory", home]
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *role, *common], cwd=home)
        for role in (["scheduler", "--port", "0"], worker, worker)
    ]
    try:
        with distributed.Client(scheduler_file=home / "scheduler.json", timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address, processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def killing(process, task, after):
    """Kill `process` once the progress of `task` has advanced so many times."""
    done = []

    def advance(units):
        done.append(units)
        if len(done) == after:
            process.kill()

    return progress.watching(lambda name, _: nullcontext(advance if task in name else int))
