"""`train` and `predict` on a busy machine, as multiples of their idle time. It needs two cores."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lattice
from benchmarks.measure import LATTICE, input_path, scratch, whole_process


def beside_a_busy_process(command: list[object]) -> float:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            return whole_process(command)[0]
        finally:
            busy.kill()


def main() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with scratch() as name:
        folder, corpus = Path(name), input_path("LATTICE_DATA") / "resume"
        data = lattice.build(corpus, gaz=input_path("LATTICE_VECTORS"), output=folder / "data").path
        commands = {
            "train": lambda i: ["train", data, "--epochs=1", "-o", folder / f"model-{i}"],
            "predict": lambda i: ["predict", folder / "model-0", data, "--split=train"],
        }
        print("| Command | Idle | Beside a busy process | Two at once |\n|---|---|---|---|")
        for job, arguments in commands.items():
            pair = [[*LATTICE, *arguments(i), "--device=cpu"] for i in range(2)]
            idle, busy = whole_process(pair[0])[0], beside_a_busy_process(pair[0])
            with ThreadPoolExecutor(2) as pool:
                both = max(pool.map(whole_process, pair))[0]
            print(f"| {job} | {idle:.1f} s | {busy / idle:.2f}x | {both / idle:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
