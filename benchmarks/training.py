"""An epoch of `fast` beside `flat`, a step beside the dense formula, the CRF beside pytorch-crf,
a profile, and whole runs. It uses Resume, or the tiny stored dataset if LATTICE_DATA is not set."""

import argparse
import json
import multiprocessing
import os
import resource
import statistics
import time
from collections import Counter
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch.profiler import DeviceType, profile

import lattice_train
from benchmarks.measure import LATTICE, RSS_MEGABYTES, beside, rounded, row, run, take_turns
from benchmarks.work import ROOT, Work
from lattice import Dataset
from lattice.dataset.lattices import make_lattices
from lattice.texts import Texts
from lattice_cli.process import reuse_freed_memory
from lattice_train.devices import default_precision
from lattice_train.training.data.loader import MicroBatch, Samples, Step
from lattice_train.training.step import Learner
from tests.training.dense import DenseEncoder
from tests.training.small import learner_of, untrained


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", type=torch.device, default="cpu", help="cpu, cuda or cuda:N")


def _data(work: Work) -> Path:
    stored = ROOT / "tests" / "stored" / "v1" / "dataset"
    return work.dataset(work.corpus("resume")) if os.environ.get("LATTICE_DATA") else stored


def _learner(dataset: Dataset, recipe: str, device: torch.device, dense: bool = False) -> Learner:
    reuse_freed_memory()  # as the command does
    spec, model, loader = untrained(dataset, recipe, precision=default_precision(device))
    if dense:
        model.lattice = DenseEncoder(model.lattice)
    return learner_of(spec, model, loader, device)


def machine(work: Work) -> None:
    device, dataset = work.options.device, Dataset(_data(work))
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "one CPU thread"
    software = {"Precision": default_precision(device), "torch": torch.__version__}
    row({"Device": name, **software, "Train documents": len([*dataset.documents("train")])})


def epoch(work: Work) -> None:
    """The second epoch with its dev score, since the first also loads the kernels."""
    seconds = {}
    with work.scratch() as name:
        for recipe in ("fast", "flat"):
            options = [f"--recipe={recipe}", "--epochs=2", f"--device={work.options.device}"]
            run(*LATTICE, "train", _data(work), "-o", Path(name, recipe), *options)
            last = Path(name, recipe, "metrics.jsonl").read_text().splitlines()[-1]
            seconds[recipe] = json.loads(last)["seconds"]
    beside("An epoch of `fast`", seconds["fast"], "`flat`", seconds["flat"])


def _step(data: Path, device: torch.device, length: int, dense: bool) -> tuple[float, float]:
    """A step's milliseconds, and the megabytes by which it raises the peak."""
    dataset, on_gpu = Dataset(data), device.type == "cuda"
    learner = _learner(dataset, "flat-paper", device, dense)
    text = "".join(document.text for document in dataset.documents("train")) * 2

    def milliseconds(n: int, repeats: int) -> float:
        texts = Texts.of([text[i * n : (i + 1) * n] for i in range(10)])
        lattices = make_lattices(texts, dataset.lexicon, max_chars=n, max_tokens=10**6)
        samples = Samples(replace(lattices, label_ids=np.zeros(10 * n, np.int64)))
        steps, start = [Step([MicroBatch(samples, 0.1, 0)], 10)] * repeats, time.perf_counter()
        sum(map(learner.step, learner.collated(steps))).item()
        return (time.perf_counter() - start) / repeats * 1e3

    def peak() -> float:
        if on_gpu:
            return torch.cuda.max_memory_allocated(device) / 1e6
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RSS_MEGABYTES

    milliseconds(5, 1)  # libraries, kernels and gradients are in memory after this
    if on_gpu:
        torch.cuda.reset_peak_memory_stats(device)
    before = peak()
    best = min(milliseconds(length, 50 if on_gpu else 1) for _ in range(2 if dense else 5))
    return best, max(peak() - before, 0.1)


def steps(work: Work) -> None:
    """The dense formula is the tests' twin: FLAT with a vector for every pair of tokens."""
    data, device = _data(work), work.options.device

    def measure(length: int, dense: bool) -> tuple[float, float]:
        if device.type == "cuda" or work.quick:
            return _step(data, device, length, dense)
        with multiprocessing.get_context("forkserver").Pool(1) as pool:  # for a peak of its own
            return pool.apply(_step, (data, device, length, dense))

    for n in [10] if work.quick else [50, 100, 200, 300] if device.type == "cuda" else [50, 300]:
        (ours, memory), (dense, dense_memory) = measure(n, False), measure(n, True)
        job = f"A step of `flat-paper` on ten sentences of {n} characters"
        beside(job, ours, "the dense formula", dense, " ms")
        beside("Its peak memory", memory, "the dense formula", dense_memory, " MB")


def crf(work: Work) -> None:
    """Both take train in batches of ten of like length, with random emissions."""
    import torchcrf

    device, shards = work.options.device, lattice_train.ShardDataset(_data(work))
    samples = sorted(islice(shards, 1000), key=lambda sample: sample["n_chars"])
    ours = lattice_train.CRF(shards.dataset.labels).to(device)
    theirs = torchcrf.CRF(len(ours.labels), batch_first=True).to(device)
    names = "transitions", "start_transitions", "end_transitions"
    scores = (each.detach().clamp(min=-1e4) for each in ours._scores())
    theirs.load_state_dict(dict(zip(names, scores, strict=True)))
    batches = []
    for first in range(0, len(samples), 10):
        batch = lattice_train.collate(samples[first : first + 10])
        tags = batch["label_ids"].to(device)
        emissions = torch.randn(*tags.shape, len(ours.labels), device=device, requires_grad=True)
        batches.append((emissions, batch, tags.clamp(min=0), tags >= 0))
    emissions, batch, tags, mask = batches[-1]
    torch.testing.assert_close(ours.loss(emissions, batch), -theirs(emissions, tags, mask, "mean"))
    assert ours.decode(emissions, batch) == theirs.decode(emissions, mask)

    def both(job: str, our_call, their_call) -> None:
        calls = {
            "ours": lambda: [our_call(e, batch) for e, batch, _, _ in batches],
            "theirs": lambda: [their_call(e, tags, mask) for e, _, tags, mask in batches],
        }
        mine, peer = take_turns(calls, 3).values()
        beside(f"{job}, {len(samples):,} sentences", mine * 1e3, "pytorch-crf", peer * 1e3, " ms")

    both(  # reading the loss waits for a GPU
        "The CRF's loss and gradient",
        lambda e, batch: torch.autograd.grad(ours.loss(e, batch), e)[0].sum().item(),
        lambda e, tags, mask: torch.autograd.grad(theirs(e, tags, mask), e)[0].sum().item(),
    )
    with torch.no_grad():
        both("The CRF's decoding", ours.decode, lambda e, _, mask: theirs.decode(e, mask))


def kernels(work: Work) -> None:
    """Where a step of `flat` goes, batching included."""
    device, count = work.options.device, 1 if work.quick else 40
    learner = _learner(Dataset(_data(work)), "flat", device)

    def learn() -> int:
        losses = [loss for loss, _ in islice(learner.learn(0), count)]
        losses[-1].item()
        return len(losses)

    seconds = take_turns({"steps": learn}, 2)["steps"]
    with profile() as recording:
        count = learn()
    times, calls = Counter(), Counter()
    for event in recording.key_averages():
        calls[event.key] += event.count / count
        if device.type == "cpu":
            times[event.key] += event.self_cpu_time_total / count
        elif event.device_type == DeviceType.CUDA and not event.is_user_annotation:
            times[event.key] += event.self_device_time_total / count
    launches = sum(n for name, n in calls.items() if name.startswith("cu") and "Launch" in name)
    step, busy = rounded(seconds / count * 1e3, " ms"), rounded(times.total() / 1e3, " ms")
    counts = {"Kernels": rounded(sum(calls[name] for name in times)), "Launches": rounded(launches)}
    row({"A step of `flat`": step, "In kernels": busy, **counts})
    for name, spent in times.most_common(12):
        row({"Kernel": f"`{name[:90]}`", "Calls": rounded(calls[name]), "µs": rounded(spent)})


def runs(work: Work) -> None:
    """`flat` with three seeds; on a GPU, without CUDA graphs and with them."""
    data, device = _data(work), str(work.options.device)
    for graphs in (False,) if device == "cpu" else (False, True):
        options = {"settings": {"cuda_graphs": graphs}, "epochs": 1 if work.quick else None}
        results = []
        for seed in range(1 if work.quick else 3):
            with work.scratch() as model:
                start = time.perf_counter()
                best = lattice_train.train(data, model, seed=seed, device=device, **options)
                seconds = time.perf_counter() - start
                test = lattice_train.evaluate(model, data, split="test", device=device)
            results.append((seconds, 100 * best["dev_f1"], 100 * test["f1"]))
        means = map(statistics.mean, zip(*results, strict=True))
        for seed, figures in [*enumerate(results), ("mean", means)]:
            cells = zip(
                ("Seconds", "Dev F1", "Test F1"), map("{:.2f}".format, figures), strict=True
            )
            row({"Seed of `flat`": seed, "CUDA graphs": "on" if graphs else "off", **dict(cells)})


PARTS = {part.__name__: part for part in (machine, epoch, steps, crf, kernels, runs)}
