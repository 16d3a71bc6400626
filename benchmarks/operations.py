"""What a training step asks of a GPU: operations, transfers and waits. It needs no GPU.

The step runs on torch's `meta` device, whose tensors hold no values, so a wait for one would raise.
A Triton kernel counts as one operation. So does an LSTM. A CUDA graph launches all at once.
"""

import argparse
from collections import Counter
from itertools import islice
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import lattice
from benchmarks.steps import STORED
from lattice_train.nn.kernels.dispatch import Kernel
from tests.training.small import learner_of, untrained


class Counting(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        if operation is torch.ops.aten._to_copy.default and args[0].is_cpu and result.is_meta:
            self.counts.update(transfers=1, bytes=args[0].nbytes)
        elif not operation.is_view and any(torch.is_tensor(x) and x.is_meta for x in args):
            self.counts.update(operations=1)
        return result


def count(dataset: lattice.Dataset, recipe: str, steps: int) -> dict[str, float]:
    """For the forward and backward pass, as means over the first steps of an epoch."""
    spec, model, loader = untrained(dataset, recipe)
    passes, chosen = (
        learner_of(spec, model, loader, "meta").passes,
        [*islice(loader.steps(0), steps)],
    )
    with (
        Counting() as counting,
        patch.object(Kernel, "on", lambda kernel, *_: resolve_name(kernel.name)),
        patch("lattice_train.nn.kernels.crf_triton._launch") as crf,
        patch.object(
            torch.nn.LSTM, "forward", lambda lstm, x: (x @ lstm.weight_hh_l0[: x.shape[2]],)
        ),
    ):
        for step in passes.collated(chosen):
            passes(step)
    characters = sum(len(step.batches[0].data.lattices.texts.codes) for step in chosen)
    operations = counting.counts["operations"] + crf.call_count
    return {
        "operations": operations / len(chosen),
        "transfers": counting.counts["transfers"] / len(chosen),
        "bytes": counting.counts["bytes"] / characters,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=STORED)
    dataset = lattice.Dataset(parser.parse_args().data)
    print("| Recipe | Operations | Transfers | Bytes per character |\n|---|---|---|---|")
    for recipe in ("flat", "flat-paper"):
        figures = " | ".join(f"{value:,.0f}" for value in count(dataset, recipe, 20).values())
        print(f"| {recipe} | {figures} |")


if __name__ == "__main__":
    main()
