"""`lattice serve` under load: python -m benchmarks.serving [MODEL]

Without a MODEL, it trains the default recipe on Resume for one epoch, and exports it. Each request
holds one sentence of Resume, and each answer is compared with what `lattice predict` prints.
"""

import asyncio
import json
import re
import statistics
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path

import psutil

import lattice
from benchmarks.measure import LATTICE, input_path, scratch, whole_process

HEAD = "POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
PATIENCE = 600  # seconds for one job


async def client(port: int, texts, answers: list) -> None:
    """One connection, which sends its next request as soon as the last is answered."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for text in texts:
        body = json.dumps({"texts": [text]}).encode()
        start = time.perf_counter()
        writer.write(f"{HEAD}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        head = await reader.readuntil(b"\r\n\r\n")
        answer = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        if not head.startswith(b"HTTP/1.1 200"):
            sys.exit(f"A request failed: {answer.decode()}")
        answers.append((text, answer, time.perf_counter() - start))
    writer.close()


async def load(server: psutil.Process, port: int, texts: list[str], clients: int, long: str):
    """The answers, the seconds in all, and the server's memory at each quarter of the run."""
    answers, memory = [], []

    def shared():
        for place, text in enumerate(texts):
            if place % (len(texts) // 4) == 0:
                memory.append(server.memory_info().rss)
            yield text

    beside = asyncio.create_task(client(port, [long] * (20 if long else 0), []))
    queue, start = shared(), time.perf_counter()
    async with asyncio.timeout(PATIENCE):
        await asyncio.gather(*(client(port, queue, answers) for _ in range(clients)))
    seconds = time.perf_counter() - start
    assert not (long and beside.done()), "the long texts ran out"
    return answers, seconds, [*memory[1:], server.memory_info().rss]


def predicted(model: Path, texts: list[str]) -> dict[str, dict]:
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()
    done = subprocess.run([*LATTICE, "predict", model], input=lines, stdout=subprocess.PIPE)
    done.check_returncode()
    return dict(zip(texts, map(json.loads, done.stdout.splitlines()), strict=True))


def score_gap(answer: bytes, expected: dict) -> float:
    """The largest difference in a score. All else must be equal."""
    (found,), gaps = json.loads(answer)["predictions"], [0.0]
    for ours, theirs in zip(found["entities"], expected["entities"], strict=True):
        gaps.append(abs(ours["score"] - theirs["score"]))
        ours["score"] = theirs["score"]
    assert found == expected, (found, expected)
    return max(gaps)


def measure(model: Path, texts: list[str]) -> None:
    expected, long = predicted(model, texts), "".join(islice(cycle(texts), 10_000))[:100_000]
    jobs = {
        "1 client": (1000, 1, ""),
        "32 clients": (10_000, 32, ""),
        "1 client, beside texts of 100,000 characters": (200, 1, long),
    }
    print("| Load | Requests | Per second | Median | 99th percentile | Memory, by quarter |")
    print("|---|---|---|---|---|---|")
    command, gaps = [*LATTICE, "serve", model, "--port=0"], []
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(next(s for s in server.stderr if s.startswith("Serving")).split(":")[-1])
            for job, (count, *more) in jobs.items():
                sent = list(islice(cycle(texts), count))
                answers, seconds, memory = asyncio.run(load(server, port, sent, *more))
                gaps += [score_gap(answer, expected[text]) for text, answer, _ in answers]
                cuts = statistics.quantiles([1000 * wait for *_, wait in answers], n=100)
                sizes = ", ".join(f"{size / 1e6:.0f}" for size in memory)
                print(
                    f"| {job} | {count:,} | {count / seconds:,.0f} | {cuts[49]:.1f} ms "
                    f"| {cuts[98]:.1f} ms | {sizes} MB |",
                    flush=True,
                )
        finally:
            server.kill()
    print(f"\nAll {len(gaps):,} answers have predict's entities.", end=" ")
    print(f"{sum(map(bool, gaps)):,} differ in a score, by at most {max(gaps):.4f}.")


def main() -> None:
    corpus = input_path("LATTICE_DATA") / "resume"
    with scratch() as name:
        data, trained, model = (Path(name, part) for part in ("data", "trained", "exported"))
        if sys.argv[1:]:
            model = Path(sys.argv[1])
        else:
            lattice.build(corpus, gaz=input_path("LATTICE_VECTORS"), output=data)
            whole_process([*LATTICE, "train", data, "--epochs=1", "-o", trained])
            whole_process([*LATTICE, "export", trained, "-o", model])
        documents = lattice.read_corpus(next(corpus.glob("train*")))
        measure(model, [document.text for document in documents])


if __name__ == "__main__":
    main()
