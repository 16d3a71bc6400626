"""`lattice serve`. Every socket here is on 127.0.0.1, whatever the command asks for."""

import json
import re
import signal
import socket
import subprocess
import sys
from http.client import HTTPConnection

import pytest
from fastapi.testclient import TestClient

from tests.serving.servers import PATIENCE, until


@pytest.fixture
def started(monkeypatch):
    """Keeps the command on loopback, and gives its application in place of running it."""
    apps, create = [], socket.create_server
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: create(("127.0.0.1", 0)))
    monkeypatch.setattr("lattice.serving.server.serve", lambda app, _: apps.append(app))
    return apps


@pytest.mark.parametrize(
    ("host", "token", "warns"),
    [("0.0.0.0", "", True), ("0.0.0.0", "s3cret", False), ("localhost", "", False)],
)
def test_it_warns_beyond_loopback(run, fixtures, started, monkeypatch, host, token, warns):
    monkeypatch.setenv("LATTICE_TOKEN", token)
    said = run("serve", fixtures / "dictionary.csv", "--host", host).stderr
    assert ("Warning: Anyone who can reach 0.0.0.0" in said) == warns


def test_the_options_have_their_effect(run, fixtures, started, tmp_path):
    options = ["--max-texts", 1]
    for name, row in {"gaz": "兰州,LOC", "always": "白日,WORK", "never": "北京"}.items():
        (tmp_path / f"{name}.csv").write_text(row, "utf-8")
        options += [f"--{name}", tmp_path / f"{name}.csv"]
    run("serve", fixtures / "dictionary.csv", *options)
    client = TestClient(*started)
    (found,) = client.post("/predict", json={"texts": ["李白日到北京和兰州"]}).json()["predictions"]
    assert [entity["text"] for entity in found["entities"]] == ["白日", "兰州"]
    assert client.post("/predict", json={"texts": ["", ""]}).status_code == 422


def test_a_port_in_use_is_refused_before_the_model_loads(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        said = run("serve", "no-model", "--port", taken.getsockname()[1], code=1).stderr
    assert "the port is in use\nChoose another --port" in said


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to catch")
def test_sigterm_finishes_the_request_in_flight_and_no_text_is_logged(fixtures):
    def refuses():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) != 0

    command = [
        sys.executable,
        "-m",
        "lattice_cli",
        "serve",
        fixtures / "dictionary.csv",
        "--port=0",
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    with subprocess.Popen(command, **pipes) as server:
        try:
            line = next(line for line in server.stdout if line.startswith("Serving"))
            port = int(re.fullmatch(r"Serving on http://127.0.0.1:(\d+)\n", line)[1])
            body = json.dumps({"texts": ["李白 secret"]}).encode()
            headers = {"Content-Type": "application/json", "Content-Length": len(body)}
            client = HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
            client.request("POST", "/predict?secret", None, headers | {"Expect": "100-continue"})
            assert client.sock.recv(100).startswith(b"HTTP/1.1 100")  # so it is being handled
            server.send_signal(signal.SIGTERM)
            until(refuses)
            client.send(body)
            assert (
                json.load(client.getresponse())["predictions"][0]["entities"][0]["text"] == "李白"
            )
            assert server.wait(PATIENCE) == 0
            assert server.stdout.read() == ""
        finally:
            server.kill()
