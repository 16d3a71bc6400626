"""A real server on a free loopback port, and a tagger that can be held up."""

import threading
import time
from contextlib import contextmanager

import httpx2
import uvicorn

import lattice
from lattice.serving.server import listen

PATIENCE = 60  # seconds after which a test that waits has failed


@contextmanager
def serving(tagger, **limits):
    """A client of the running server."""
    app = lattice.create_app(tagger, **limits)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
    with listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            with httpx2.Client(base_url=url, trust_env=False, verify=False, timeout=PATIENCE) as c:
                yield c
        finally:
            server.should_exit = True
            thread.join(PATIENCE)


class Held:
    """Records its batches. It waits for `release` at a text that begins 等, and fails at 坏."""

    def __init__(self, tagger):
        self.tagger, self.batches = tagger, []
        self.reached, self.release = threading.Event(), threading.Event()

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
        time.sleep(0.01)
