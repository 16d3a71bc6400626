"""An unfinished run, as one file that is replaced whole."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file

from lattice.errors import LatticeError
from lattice_train.renames import tensor_name
from lattice_train.serialization import CHECKPOINT, save_tensors
from lattice_train.training.learner import Learner
from lattice_train.training.migration import named_tensors

VERSION = 2


@dataclass
class Run:
    """What a run is, and how far it has come."""

    recipe: str
    changes: dict[str, Any]  # the user's, to the recipe
    identity: dict[str, Any]  # all that decides the weights: settings, and fingerprints
    epochs: list[dict[str, float]] = field(default_factory=list)  # the finished ones' metrics
    best_epoch: int = 0  # counted from 1
    samples: int = 0  # done in the epoch under way
    loss: float = 0.0  # summed over those

    @property
    def best(self) -> dict[str, float]:
        return self.epochs[self.best_epoch - 1]


def save_checkpoint(folder: Path, run: Run, learner: Learner) -> None:
    """A tensor's key is PART/PARAMETER, such as `ema/pool.linear.bias`."""
    weights, optimizer = learner.weights, learner.optimizer
    parts = {"weights": weights.learned, "ema": weights.ema, "best": weights.best}
    tensors = {f"{part}/{name}": t for part, held in parts.items() for name, t in held.items()}
    for name, moments in optimizer.moments().items():
        tensors |= {f"optimizer.{moment}/{name}": tensor for moment, tensor in moments.items()}
    metadata = {
        "format_version": VERSION,
        "run": asdict(run),
        "learner": {"steps": optimizer.steps, "scaler": optimizer.scaler.state_dict()},
    }
    save_tensors(folder / CHECKPOINT, tensors, {k: json.dumps(v) for k, v in metadata.items()})


def saved_run(folder: Path) -> Run | None:
    return Run(**_metadata(folder)["run"]) if (folder / CHECKPOINT).is_file() else None


@contextmanager
def discard_if_unbegun(folder: Path) -> Iterator[None]:
    """When torch fails, as for want of memory, keep no checkpoint that holds no learning."""
    try:
        yield
    except RuntimeError:
        if (run := saved_run(folder)) and not (run.epochs or run.samples):
            (folder / CHECKPOINT).unlink()
        raise


@torch.no_grad()
def restore(folder: Path, learner: Learner) -> None:
    weights, optimizer = learner.weights, learner.optimizer
    metadata, tensors = _metadata(folder), load_file(folder / CHECKPOINT)
    if "format_version" not in metadata:
        tensors = named_tensors(tensors, weights.learned, learner.pretrained)
    parts: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
    moments: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        part, name = key.split("/")
        if part.startswith("optimizer."):
            moments[tensor_name(name)][part.removeprefix("optimizer.")] = tensor.clone()
        else:
            parts[part][tensor_name(name)] = tensor
    for part, held in (("weights", weights.learned), ("ema", weights.ema)):
        for name, tensor in held.items():
            tensor.copy_(parts[part][name])
    weights.best = parts["best"]
    optimizer.load_moments(moments)
    optimizer.scaler.load_state_dict(metadata["learner"]["scaler"])
    optimizer.steps = metadata["learner"]["steps"]


def _metadata(folder: Path) -> dict[str, Any]:
    path = folder / CHECKPOINT
    try:
        with safe_open(path, "pt") as file:
            return {name: json.loads(text) for name, text in file.metadata().items()}
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise LatticeError(f"damaged ({error})", "Delete it to start afresh.", path) from None
