"""`lattice serve` as real processes: stopped, reloaded, killed and starved of files."""

import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import pytest

from tests.serving.servers import PATIENCE, Command, begin_request, connected, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it finds the workers in /proc")

JSON = {"Content-Type": "application/json"}
CLIENTS, MOST_REQUESTS = 32, 2000  # for each client


def workers(server):
    pid = server.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [int(c) for c in children if b"spawn_main" in Path(f"/proc/{c}/cmdline").read_bytes()]


def refuses(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def metric(server, name):
    return float(re.search(f"^{name} (.*)", server.client.get("/metrics").text, re.M)[1])


@contextmanager
def under_load(port):
    """Gives each request's label or error. Half of the clients keep their connection open."""
    outcomes, stop = [], threading.Event()

    def client(number):
        connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
        for _ in range(MOST_REQUESTS):
            try:
                connection.request("POST", "/predict", json.dumps({"texts": ["兰州"]}), JSON)
                (prediction,) = json.load(connection.getresponse())["predictions"]
                outcomes.append(prediction["entities"][0]["label"])
            except (OSError, HTTPException) as error:
                outcomes.append(error)
                connection.close()
            if number % 2:
                connection.close()
            if stop.wait(0.1):
                break
        connection.close()

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = pool.map(client, range(CLIENTS))
        try:
            until(lambda: len(outcomes) > CLIENTS)
            yield outcomes
        finally:
            stop.set()
        list(clients)


def test_a_reload_a_failed_reload_and_a_killed_worker_under_load(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # a killed server leaves its metrics behind
    (terms := tmp_path / "terms.csv").write_text("兰州,OLD\n", "utf-8")
    with Command(tmp_path / "log", terms, "--workers", 2) as server:
        old = server.client.get("/info").json()["fingerprint"]
        with under_load(server.port) as outcomes:
            terms.write_text("兰州,NEW\n", "utf-8")
            server.process.send_signal(signal.SIGHUP)
            new = server.wait_for(r"Reloaded. The fingerprint is (\w+)")[1]
        assert set(outcomes) == {"OLD", "NEW"}
        assert metric(server, 'lattice_requests_total{status="200"}') == len(outcomes)
        assert metric(server, "lattice_characters_total") == 2 * len(outcomes)

        with under_load(server.port) as outcomes:
            terms.unlink()
            server.process.send_signal(signal.SIGHUP)
            server.wait_for("The reload failed, so the old model stays: .*terms.csv")
        assert set(outcomes) == {"NEW"}

        # Each in turn, so that in the end a worker answers that started with the file gone.
        for pid in workers(server):
            with under_load(server.port) as outcomes:
                os.kill(pid, signal.SIGKILL)
                server.wait_for(f"Worker {pid} ended")
                enough = len(outcomes) + 2 * CLIENTS
                until(lambda enough=enough: len(outcomes) > enough)
            assert outcomes.count("NEW") >= len(outcomes) - CLIENTS
            assert outcomes[-CLIENTS // 2 :] == ["NEW"] * (CLIENTS // 2)
        assert server.client.get("/info").json()["fingerprint"] == new != old
        assert len(workers(server)) == 2
        assert metric(server, "lattice_queue_depth") == 0

        server.process.kill()  # its workers must not live on
        until(lambda: refuses(server.port))
    assert "Traceback" not in server.said


def test_vectors_are_shared_and_a_worker_outlives_its_models_folder(fixtures, tmp_path):
    stored = fixtures.parent / "tests/stored/v2"
    model = shutil.copytree(stored / "exported", tmp_path / "model")
    with Command(tmp_path / "log", model) as server:
        (worker,) = workers(server)
        assert re.search(r" r--s .*/lexicon/vectors", Path(f"/proc/{worker}/maps").read_text())
        before = server.client.post("/predict", json={"texts": ["李白在北京"]}).json()
        shutil.rmtree(model)
        assert server.client.post("/predict", json={"texts": ["李白在北京"]}).json() == before

        model.write_text("李白,POET\n", "utf-8")
        os.kill(worker, signal.SIGKILL)
        server.wait_for("A worker could not start(?s:.*)Reloaded")
        assert server.client.get("/info").json()["labels"] == ["POET"]
    assert "Traceback" not in server.said


def test_sigterm_finishes_a_request_but_waits_for_no_client_that_never_reads(fixtures, tmp_path):
    with Command(tmp_path / "log", fixtures / "dictionary.csv") as server, ExitStack() as stack:
        large = json.dumps({"texts": ["北京" * 50_000] * 3}, ensure_ascii=False).encode()
        deaf = stack.enter_context(begin_request(server.port, large))
        assert deaf.recv(12) == b"HTTP/1.1 200"  # of an answer of 10 MB

        body = json.dumps({"texts": ["李白 secret"]}).encode()
        client = HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)
        stack.callback(client.close)
        headers = JSON | {"Content-Length": len(body), "Expect": "100-continue"}
        client.request("POST", "/predict?secret", None, headers)
        assert client.sock.recv(100).startswith(b"HTTP/1.1 100")  # so it is being handled

        server.process.terminate()
        began = time.monotonic()
        until(lambda: refuses(server.port))
        client.send(body)
        assert json.load(client.getresponse())["predictions"][0]["entities"][0]["text"] == "李白"
        assert server.process.wait(PATIENCE) == 0
        assert time.monotonic() - began < 20  # twice what is stated, for a busy machine
    assert "secret" not in server.said


def test_at_the_limit_of_open_files_it_recovers_and_the_log_stays_small(fixtures, tmp_path):
    import resource

    with Command(tmp_path / "log", fixtures / "dictionary.csv") as server, ExitStack() as stack:
        (worker,) = workers(server)
        resource.prlimit(worker, resource.RLIMIT_NOFILE, (64, 64))
        for _ in range(20):
            with connected(server.port, b"not HTTP\r\n\r\n") as connection:
                assert connection.recv(12) == b"HTTP/1.1 400"
        for number in range(70):
            stack.enter_context(connected(server.port, b"POST /predict HT" * (number % 2)))
        assert server.client.post("/predict", json={"texts": ["北京"]}).status_code == 200
    assert "out of system resource" in server.said
    assert len(server.said) < 3000


@pytest.mark.skipif(not shutil.which("curl"), reason="there is no curl on PATH")
def test_the_manuals_recipes_run_as_one_shell_session(fixtures, tmp_path):
    page = (fixtures.parent / "docs/deployment.md").read_text("utf-8")
    lines = "".join(re.findall(r"^```console\n(.*?)^```", page, re.M | re.S)).splitlines()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script = "\n".join(line[2:] for line in lines if line.startswith("$ "))
    script = script.replace(":8000", f":{port}").replace(
        "lattice serve", f"{shlex.quote(sys.executable)} -m lattice_cli serve --port {port}"
    )
    (tmp_path / "fixtures").symlink_to(fixtures)
    shell = subprocess.Popen(
        ["bash", "-ec", script],
        cwd=tmp_path,
        env=os.environ | {"no_proxy": "127.0.0.1"},
        stdout=subprocess.PIPE,
        encoding="utf-8",
        start_new_session=True,
    )
    try:
        printed = shell.communicate(timeout=2 * PATIENCE)[0]
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)  # the group that this test started
    assert shell.returncode == 0
    assert printed.strip() == "".join(line for line in lines if not line.startswith("$ "))
