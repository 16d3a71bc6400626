"""One training step of flat-paper on ten long sentences, beside the dense formula."""

import multiprocessing
import resource
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import lattice
from benchmarks.measure import row
from lattice.dataset.lattices import make_lattices
from lattice.texts import Texts
from lattice_cli.process import reuse_freed_memory
from lattice_train.devices import default_precision
from lattice_train.training.data.loader import MicroBatch, Samples, Step
from tests.training import small
from tests.training.dense import DenseEncoder

STORED = Path(__file__).parents[1] / "tests" / "stored" / "v1" / "dataset"
PEER = "the dense formula"


def learner_of(dataset: lattice.Dataset, device: torch.device, dense: bool):
    reuse_freed_memory()
    spec, model, feed = small.untrained(dataset, "flat-paper", precision=default_precision(device))
    if dense:
        model.lattice = DenseEncoder(model.lattice)
    return small.learner_of(spec, model, feed, device), feed


def learn(learner, steps) -> list[torch.Tensor]:
    return [learner.step(step) for step in learner.passes.collated(steps)]


def step_of(lattices) -> Step:
    return Step([MicroBatch(Samples(lattices), 0.1, 0)], len(lattices))


def peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def measure(data: Path, device: torch.device, n: int, dense: bool) -> tuple[float, float]:
    """A step's seconds, and the bytes by which it raises the peak."""
    dataset = lattice.Dataset(data)
    learner, _ = learner_of(dataset, device, dense)
    text = "".join(document.text for document in dataset.documents("train")) * 2

    def step_on(length: int) -> Step:
        texts = Texts.of([text[i * length : (i + 1) * length] for i in range(10)])
        lattices = make_lattices(texts, dataset.lexicon, max_chars=length, max_tokens=10**6)
        return step_of(replace(lattices, label_ids=np.zeros(10 * length, np.int64)))

    learn(learner, [step_on(5)])  # libraries, kernels and gradients are in memory after this
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    before, step = peak_bytes(device), step_on(n)
    warm_up, repeats = (3, 50) if device.type == "cuda" else (1, 1 if dense else 5)
    learn(learner, [step] * warm_up)[-1].item()
    start = time.perf_counter()
    learn(learner, [step] * repeats)[-1].item()
    return (time.perf_counter() - start) / repeats, peak_bytes(device) - before


def compare(data: Path, device: torch.device, lengths: list[int], apart: bool) -> None:
    """A CPU's peak memory is the process's, so there each side must run `apart`."""
    for n in lengths:
        figures = []
        for dense in (False, True):
            if not apart:
                figures.append(measure(data, device, n, dense))
                continue
            with multiprocessing.get_context("forkserver").Pool(1) as pool:
                figures.append(pool.apply(measure, (data, device, n, dense)))
        (seconds, peak), (dense_seconds, dense_peak) = figures
        job = f"A step on ten sentences of {n}"
        row(
            f"{job} ({10 * n / seconds:,.0f} characters/s)",
            seconds * 1e3,
            PEER,
            dense_seconds * 1e3,
            "ms",
        )
        row(f"{job}: peak memory", max(peak, 1) / 1e6, PEER, dense_peak / 1e6, "MB")
