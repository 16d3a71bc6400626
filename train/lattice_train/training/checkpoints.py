"""The state of a run, and its checkpoint: one file that is replaced whole.

A tensor's key is PART/PARAMETER, such as `ema/pool.linear.bias`. The metadata's values are JSON.
"""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file

from lattice.errors import Hint, LatticeError
from lattice.io.manifests import FolderFormat
from lattice.tagging.manifest import CHECKPOINT, METRICS, read_metrics, write_metrics
from lattice_train.renames import tensor_name
from lattice_train.serialization import save_tensors, stored_changes, stored_settings
from lattice_train.settings import Settings
from lattice_train.training.migration import named_tensors, split_identity
from lattice_train.training.step import Learner


@dataclass
class Run:
    recipe: str
    changes: dict[str, Any]  # the user's, to the recipe
    settings: Settings  # resolved when the run began, and kept whatever the recipe becomes
    fingerprints: dict[str, str | None] = field(default_factory=dict)  # of what it reads
    epochs: list[dict[str, int | float]] = field(default_factory=list)  # the finished ones' metrics
    best_epoch: int = 0  # counted from 1
    samples: int = 0  # done in the epoch under way
    loss: float = 0.0  # summed over those

    @property
    def best(self) -> dict[str, float]:
        return self.epochs[self.best_epoch - 1]

    @property
    def has_begun(self) -> bool:
        return bool(self.epochs or self.samples)


class _Format(FolderFormat):
    def damaged(self, path: Path, detail: str) -> LatticeError:
        return LatticeError(
            f"damaged ({detail})", Hint("Start anew with {overwrite}.", overwrite=True), path
        )


FORMAT = _Format("checkpoint", CHECKPOINT, 2, frozenset(), "lattice train")


def save_checkpoint(folder: Path, run: Run, learner: Learner) -> None:
    """The leading rank saves it, unless that would put broken weights in place of sound ones."""
    if not (learner.process.leads and learner.is_finite()):
        return
    optimizer = learner.optimizer
    parts = {"weights": learner.weights, "ema": learner.ema, "best": learner.best}
    tensors = {f"{part}/{name}": t for part, named in parts.items() for name, t in named.items()}
    for name, moments in optimizer.moments().items():
        tensors |= {f"optimizer.{moment}/{name}": tensor for moment, tensor in moments.items()}
    metadata = {
        "format_version": FORMAT.version,
        "run": asdict(run),
        "learner": {"steps": optimizer.steps, "scaler": optimizer.scaler.state_dict()},
    }
    save_tensors(folder / CHECKPOINT, tensors, {k: json.dumps(v) for k, v in metadata.items()})
    if run.epochs:
        write_metrics(folder, run.epochs)


def saved_run(folder: Path) -> Run | None:
    if not (path := folder / CHECKPOINT).is_file():
        return None
    try:
        metadata = _metadata(path)
        if (version := metadata["format_version"]) > FORMAT.version:
            cause = f"this checkpoint has format version {version}, and this release reads up to "
            raise LatticeError(f"{cause}version {FORMAT.version}", "Upgrade flat-lattice.", path)
        run = metadata["run"] if version > 1 else split_identity(metadata["run"])
        return _stored_run(FORMAT, folder, run)
    except (SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise FORMAT.damaged(path, str(error)) from None


def stored_result(kind: FolderFormat, folder: Path, **fields: Any) -> Run:
    """The finished run that made a folder, from the `fields` that its record gives."""
    run = _stored_run(kind, folder, fields | {"epochs": read_metrics(folder, kind)})
    if run.best_epoch > len(run.epochs):
        raise kind.damaged(folder / METRICS, f"it lacks epoch {run.best_epoch}")
    return run


def _stored_run(kind: FolderFormat, folder: Path, fields: dict[str, Any]) -> Run:
    settings = stored_settings(kind, folder, fields["settings"])
    changes = stored_changes(kind, folder, fields["changes"])
    return kind.validate(folder, fields | {"settings": settings, "changes": changes}, Run, "run")


def restore(folder: Path, learner: Learner) -> None:
    path = folder / CHECKPOINT
    try:
        # Not mapped: Windows could then not replace the file at the next save.
        _restore(_metadata(path), load_file(path, backend="pread"), learner)
    except (LookupError, ValueError) as error:
        raise FORMAT.damaged(path, f"its tensors are not this model's: {error}") from None


@torch.no_grad()
def _restore(metadata: dict[str, Any], tensors: dict[str, torch.Tensor], learner: Learner) -> None:
    optimizer = learner.optimizer
    if metadata["format_version"] == 1:
        tensors = named_tensors(tensors, learner.weights, learner.pretrained)
    parts: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
    moments: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        part, name = key.split("/")
        if part.startswith("optimizer."):
            moments[tensor_name(name)][part.removeprefix("optimizer.")] = tensor
        else:
            parts[part][tensor_name(name)] = tensor
    for part, named in (("weights", learner.weights), ("ema", learner.ema)):
        for name, tensor in named.items():
            if parts[part][name].shape != tensor.shape:
                raise ValueError(f"{name} has another shape")
            tensor.copy_(parts[part][name])
    learner.best = parts["best"]
    optimizer.load_moments(moments)
    optimizer.scaler.load_state_dict(metadata["learner"]["scaler"])
    optimizer.steps = metadata["learner"]["steps"]


def _metadata(path: Path) -> dict[str, Any]:
    with safe_open(path, "pt", backend="pread") as file:
        return {"format_version": 1} | {k: json.loads(v) for k, v in file.metadata().items()}
