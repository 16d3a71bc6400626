"""Real servers on a free loopback port, and a tagger that can be held up."""

import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import httpx2
import pytest
import uvicorn

import lattice
from lattice.serving.server import listen, worker_config

PATIENCE = 120  # seconds after which a test that waits has failed


def client_of(url):
    return httpx2.Client(base_url=url, trust_env=False, verify=False, timeout=PATIENCE)


def connected(port, sent=b""):
    connection = socket.create_connection(("127.0.0.1", port), PATIENCE)
    connection.sendall(sent)
    return connection


def begin_request(port, body, length=None):
    """A connection that has sent a request or, if `length` is more, the start of one."""
    head = "POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return connected(port, f"{head}Content-Length: {length or len(body)}\r\n\r\n".encode() + body)


class Command:
    """`lattice serve` as a process, with its output in a file."""

    def __init__(self, log, *arguments, **popen):
        command = [sys.executable, "-m", "lattice_cli", "serve", "--port=0", *map(str, arguments)]
        with log.open("w") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output, **popen)
        self._log = log

    def __enter__(self):
        try:
            self.port = int(self.wait_for(r"Serving on http://127.0.0.1:(\d+)\n")[1])
        except BaseException:
            self.process.kill()
            raise
        self.client = client_of(f"http://127.0.0.1:{self.port}")
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.terminate()
        self.process.wait(PATIENCE)

    @property
    def said(self):
        return self._log.read_text("utf-8")

    def wait_for(self, pattern):
        until(lambda: re.search(pattern, self.said) or self.process.poll() is not None)
        return re.search(pattern, self.said) or pytest.fail(self.said)


@contextmanager
def serving(tagger, **limits):
    """A client of one worker, which runs in a thread."""
    app = lattice.create_app(tagger, **limits)
    config = worker_config(lambda: app)
    config.timeout_lame_duck = 0
    server = uvicorn.Server(config)
    with listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            with client_of(url) as client:
                yield client
        finally:
            server.should_exit = server.force_exit = True
            thread.join(PATIENCE)


class Held:
    """Records its batches. It waits for `release` at a text that begins 等, and fails at 坏."""

    def __init__(self, tagger):
        self.tagger, self.batches = tagger, []
        self.reached, self.release = threading.Event(), threading.Event()

    def __getattr__(self, name):
        return getattr(self.tagger, name)

    def __call__(self, texts):
        self.batches.append(texts)
        if any(text.startswith("等") for text in texts):
            self.reached.set()
            assert self.release.wait(PATIENCE)
        if bad := [text for text in texts if text.startswith("坏")]:
            raise KeyError(bad[0])
        return self.tagger(texts)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
