import os
import socket
import subprocess
import sys
import time

import pytest

import lattice
from lattice import LatticeError
from lattice.dataset.building import TASKS_ON_THREADS
from lattice.workers import cores, ordered_map, start_workers
from tests.dataset.clusters import cluster, killing
from tests.dataset.folders import contents, names


def test_any_number_of_jobs_gives_the_same_bytes(build_fixtures, small_slices):
    alone = build_fixtures("alone", jobs=1)
    assert len(alone.shards("train")) > TASKS_ON_THREADS  # so processes take part
    assert contents(build_fixtures("three", jobs=3).path) == contents(alone.path)


def test_only_a_few_tasks_are_drawn_ahead():
    tasks = iter(range(100))
    with start_workers(1, None) as workers:
        assert next(workers.map(str, tasks)) == "0"
    assert next(tasks) == 3


@pytest.mark.parametrize("threads", [1, 3])
def test_results_come_in_the_order_of_their_tasks(threads):
    def slower_first(number):
        time.sleep((5 - number) / 500)
        return number

    assert list(ordered_map(slower_first, range(5), threads)) == [0, 1, 2, 3, 4]


def test_a_quota_limits_the_workers(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # loky takes the least of this and the cgroup's
    with start_workers(None, None) as workers:
        assert workers.count() == cores() == 1


def test_an_error_in_a_process_keeps_its_file_and_line(fixtures, tmp_path, small_slices):
    rows = (fixtures / "corpus" / "train.bmes").read_text("utf-8")
    (tmp_path / "train.bmes").write_text(f"{rows}山 what\n", "utf-8")
    with pytest.raises(LatticeError) as caught:
        lattice.build(tmp_path, gaz=fixtures / "terms.txt", output=tmp_path / "d", jobs=2)
    assert caught.value.line == rows.count("\n") + 1


def test_a_process_that_dies_is_reported():
    with pytest.raises(LatticeError, match="process ended"), start_workers(2, None) as workers:
        list(workers.map(os._exit, [7]))


# No __main__ guard. Its workers inherit its standard error, and hold that open while they live.
SCRIPT = """
import os, signal
from lattice.workers import start_workers
print("started", flush=True)
with start_workers(2, None) as workers:
    print(*workers.map(os.getenv, ["MALLOC_TRIM_THRESHOLD_"]), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_workers_need_no_guard_and_end_with_a_killed_parent(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, timeout=60)
    assert done.stdout.split() == [b"started", b"%d" % (64 << 20)]


@pytest.fixture
def running(tmp_path):
    with cluster(tmp_path / "cluster") as started:
        yield started


def test_a_cluster_that_loses_a_worker_and_then_its_scheduler(
    build_fixtures, small_slices, running, tmp_path, caplog
):
    address, (scheduler, first, second) = running
    expected = contents(build_fixtures("alone", jobs=1).path)
    with killing(first, "train", after=4):
        assert contents(build_fixtures("spread", scheduler=address).path) == expected
    assert first.wait() != 0
    assert second.poll() is None

    with (
        killing(scheduler, "train", after=4),
        pytest.raises(LatticeError, match="lost the Dask scheduler"),
    ):
        build_fixtures("again", scheduler=address)
    with caplog.at_level("INFO", "lattice"):
        assert contents(build_fixtures("again", jobs=1).path) == expected
    assert "Reused" in caplog.text


def test_no_scheduler_answers(build_fixtures, tmp_path, monkeypatch):
    pytest.importorskip("distributed", reason="the extra `cluster` is not installed")
    monkeypatch.setattr("lattice.workers.CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:  # ours, and not listening
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(LatticeError, match="no Dask scheduler answers"):
            build_fixtures(scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")
    assert names(tmp_path) == []
