"""`lattice serve` under 32 clients at 127.0.0.1, beside the same server's empty route, /health.

Each request is one sentence of the model's test split. A load ends after 10,000 requests or ten
seconds. The clients share the machine with the server.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.measure import LATTICE, rounded, row
from benchmarks.work import Work, add_model_option

HOST, CLIENTS, MOST_REQUESTS, MOST_SECONDS = "127.0.0.1", 32, 10_000, 10


def add_options(parser: argparse.ArgumentParser) -> None:
    add_model_option(parser, "a model to serve. With none, CLUENER's fast and flat are trained")
    parser.add_argument("--workers", type=int, default=1)


@contextmanager
def _server(model: Path, workers: int) -> Iterator[int]:
    """Yields the port."""
    command = [*LATTICE, "serve", model, f"--host={HOST}", "--port=0", f"--workers={workers}"]
    env = {name: value for name, value in os.environ.items() if name != "LATTICE_TOKEN"}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = ""
            while not (address := re.search(r"http://\S+:(\d+)", said)):
                said += server.stderr.readline() or sys.exit(f"The server failed:\n{said}")
            yield int(address[1])
        finally:
            server.terminate()


def _request(route: str, body: str = "") -> bytes:
    headers = f"Host: {HOST}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"{route} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode("ascii")


async def _load(port: int, requests: list[bytes], count: int) -> tuple[float, list[float]]:
    """Requests a second, and each one's seconds. An HTTP library would cost more than the route."""
    waiting, times, start = islice(cycle(requests), count), [], time.perf_counter()

    async def client() -> None:
        reader, writer = await asyncio.open_connection(HOST, port)
        for request in waiting:
            if (sent := time.perf_counter()) > start + MOST_SECONDS:
                break
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200"), head
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            times.append(time.perf_counter() - sent)
        writer.close()

    await asyncio.wait_for(asyncio.gather(*(client() for _ in range(CLIENTS))), MOST_SECONDS + 60)
    return len(times) / (time.perf_counter() - start), times


def load(work: Work) -> None:
    count = 100 if work.quick else MOST_REQUESTS
    for name in work.given or ["cluener/fast", "cluener/flat"]:
        bodies = (json.dumps({"texts": [text]}) for text in work.texts(name.split("/")[0], "test"))
        routes = {
            "/health": [_request("GET /health")],
            "/predict": [_request("POST /predict", body) for body in bodies],
        }
        rates = []
        with _server(work.exported(name), work.options.workers) as port:
            for route, requests in routes.items():
                asyncio.run(_load(port, requests, count // 10))  # to warm up
                rate, times = asyncio.run(_load(port, requests, count))
                rates.append(rate)
                cells = {
                    "Model": name,
                    "Workers": work.options.workers,
                    "Route": f"`{route}`",
                    "Requests a second": rounded(rate),
                    "Share of the empty route's": f"{rate / rates[0]:.0%}",
                    "99th percentile": rounded(np.percentile(times, 99) * 1e3, " ms"),
                }
                row(cells)


PARTS = {"load": load}
