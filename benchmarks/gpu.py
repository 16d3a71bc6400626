"""The GPU report, in Markdown: steps beside the dense formula, a profile, and `flat` trained.

It uses Resume if LATTICE_DATA and LATTICE_VECTORS are set, and otherwise the tiny stored dataset.
"""

import argparse
import os
import statistics
import time
from collections import Counter
from itertools import islice
from pathlib import Path

import torch
from torch.profiler import DeviceType, profile

import lattice
import lattice_train
from benchmarks import steps
from benchmarks.measure import HEADER, input_path, scratch
from lattice_train.devices import choose_device, default_precision
from tests.training.small import learner_of, untrained


def profiled(dataset: lattice.Dataset, device: torch.device, epochs: int) -> None:
    """Steps of the default recipe, timed in the last of `epochs`."""
    spec, model, loader = untrained(dataset, "flat", precision=default_precision(device))
    learner = learner_of(spec, model, loader, device)

    def learn(most: int | None = None) -> int:
        collated = learner.passes.collated(islice(loader.steps(0), most))
        losses = [learner.step(step) for step in collated]
        losses[-1].item()
        return len(losses)

    for _ in range(epochs):
        start = time.perf_counter()
        count = learn()
    print(f"A step takes {(time.perf_counter() - start) / count * 1e3:.2f} ms, batching included.")
    with profile() as recording:
        count = learn(40 if device.type == "cuda" else 1)
    times, calls = Counter(), Counter()
    for event in recording.key_averages():
        calls[event.key] += event.count / count
        if device.type == "cpu":
            times[event.key] += event.self_cpu_time_total / count
        elif event.device_type == DeviceType.CUDA and not event.is_user_annotation:
            times[event.key] += event.self_device_time_total / count
    kernels = sum(calls[name] for name in times)
    launches = sum(n for name, n in calls.items() if name.startswith("cu") and "Launch" in name)
    print(f"The device runs {kernels:.0f} kernels in {times.total() / 1e3:.2f} ms of that.")
    print(f"The host makes {launches:.0f} launches.\n")
    print("| Kernel | Calls per step | Microseconds per step |\n|---|---|---|")
    for name, spent in times.most_common(12):
        print(f"| `{name[:90]}` | {calls[name]:.1f} | {spent:.0f} |")


def trained(dataset: lattice.Dataset, device: torch.device, folder: Path, seeds: int, **options):
    print("| Seed | Seconds | Dev F1 | Test F1 |\n|---|---|---|---|")
    rows = []
    for seed in range(seeds):
        start = time.perf_counter()
        best = lattice_train.train(dataset, folder, seed=seed, device=str(device), **options)
        seconds = time.perf_counter() - start
        test = lattice_train.evaluate(folder, dataset, split="test", device=str(device))
        rows.append((seconds, 100 * best["dev_f1"], 100 * test["f1"]))
        print("| {} | {:.1f} | {:.2f} | {:.2f} |".format(seed, *rows[-1]), flush=True)
    means = map(statistics.mean, zip(*rows, strict=True))
    print("| mean | {:.1f} | {:.2f} | {:.2f} |".format(*means))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dry-run", action="store_true", help="on the CPU, with tiny sizes")
    args = parser.parse_args()
    device = choose_device("cpu" if args.dry_run else "cuda")
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    with scratch() as work:
        dataset, corpus = lattice.Dataset(steps.STORED), "the stored dataset"
        if {"LATTICE_DATA", "LATTICE_VECTORS"} <= set(os.environ) and not args.dry_run:
            files, gaz = input_path("LATTICE_DATA") / "resume", input_path("LATTICE_VECTORS")
            dataset, corpus = lattice.build(files, gaz=gaz, output=Path(work, "data")), "Resume"
        print(f"{name}, {default_precision(device)}, torch {torch.__version__}, on {corpus}.")
        print(f"\n## Steps of flat-paper\n\n{HEADER}")
        steps.compare(dataset.path, device, [10] if args.dry_run else [50, 100, 200, 300], False)
        print("\n## A profile of flat\n")
        profiled(dataset, device, 1 if args.dry_run else 2)
        print("\n## Training flat\n")
        options = {"seeds": 1, "epochs": 1} if args.dry_run else {"seeds": 3}
        trained(dataset, device, Path(work, "model"), **options)
        if not args.dry_run:
            print("\n## Training flat, with cuda_graphs\n")
            trained(dataset, device, Path(work, "model"), settings={"cuda_graphs": True}, **options)


if __name__ == "__main__":
    main()
