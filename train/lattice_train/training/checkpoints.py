"""An unfinished run, as one file that is replaced whole."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file

from lattice.errors import LatticeError
from lattice_train.serialization import CHECKPOINT, save_tensors
from lattice_train.training.learner import Learner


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


def save_checkpoint(folder: Path, run: Run, learner: Learner) -> None:
    tensors, numbers = learner.state()
    metadata = {"run": json.dumps(asdict(run)), "learner": json.dumps(numbers)}
    save_tensors(folder / CHECKPOINT, tensors, metadata)


def saved_run(folder: Path) -> Run | None:
    return Run(**_metadata(folder, "run")) if (folder / CHECKPOINT).is_file() else None


@contextmanager
def discard_if_unbegun(folder: Path) -> Iterator[None]:
    """When torch fails, as for want of memory, keep no checkpoint that holds no learning."""
    try:
        yield
    except RuntimeError:
        if (run := saved_run(folder)) and not (run.epochs or run.samples):
            (folder / CHECKPOINT).unlink()
        raise


def restore(folder: Path, learner: Learner) -> None:
    learner.restore(load_file(folder / CHECKPOINT), _metadata(folder, "learner"))


def _metadata(folder: Path, name: str) -> Any:
    path = folder / CHECKPOINT
    try:
        with safe_open(path, "pt") as file:
            return json.loads(file.metadata()[name])
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise LatticeError(f"damaged ({error})", "Delete it to start afresh.", path) from None
