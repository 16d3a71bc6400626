"""A frozen backbone's states, computed once and kept in the user's cache."""

import hashlib
import logging
import sys
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray

from lattice import progress
from lattice.io.cache import cache_folder
from lattice.io.files import replacing
from lattice.lattices.lattices import Lattices
from lattice.tagging.batches import input_ids
from lattice.tagging.batching import cut_batches
from lattice_train.data.batches import States
from lattice_train.devices import autocast, has_bf16
from lattice_train.models.base import Model
from lattice_train.spec import ModelSpec
from lattice_train.training.distributed import DistributedContext
from lattice_train.training.signals import Stop

log = logging.getLogger(__name__)

_SAMPLES_A_FILE = 512  # so that an interrupted run loses little
_BATCH_SIZE, _BATCH_COST = 16, 100_000
_OPEN_FILES = 10_240  # the most that macOS grants


class FrozenStates:
    def __init__(
        self, spec: ModelSpec, model: Model, fingerprint: str, ranks: DistributedContext, stop: Stop
    ) -> None:
        self._spec, self._model, self._ranks, self._stop = spec, model, ranks, stop
        name = f"{fingerprint[:32]}-{spec.settings.backbone_layers}"
        self._folder = cache_folder() / "states" / name
        self._folder.mkdir(parents=True, exist_ok=True)
        _allow_open_files()
        log.info("The backbone is frozen. Its states are kept in %s", self._folder)

    def for_training(self, lattices: Lattices) -> States:
        """Dropout swamps bfloat16's error, so it is used wherever it is quicker."""
        return self._states(lattices, "bf16" if has_bf16(self._ranks.device) else "fp32")

    def for_scoring(self, lattices: Lattices) -> States:
        return self._states(lattices, "fp32")

    def _states(self, lattices: Lattices, precision: str) -> States:
        parts = np.split(
            np.arange(len(lattices)), range(_SAMPLES_A_FILE, len(lattices), _SAMPLES_A_FILE)
        )
        states: dict[int, States] = {}
        with progress.task("Reading with the backbone", len(lattices)) as advance:
            # Ranks start at different files, and so share the work.
            first = len(parts) * self._ranks.rank // self._ranks.count
            for number in np.roll(np.arange(len(parts)), -first).tolist():
                states[number] = self._kept(lattices.take(parts[number]), precision)
                advance(len(parts[number]))
        return [sample for number in sorted(states) for sample in states[number]]

    def _kept(self, part: Lattices, precision: str) -> States:
        if not len(part):
            return []
        assert self._spec.backbone
        shape = len(part.texts.codes), self._spec.backbone.width
        key = hashlib.sha256(self._ids(part).numpy().tobytes())
        key.update(part.texts.bounds.tobytes())
        path = self._folder / f"{key.hexdigest()[:32]}-{precision}.npy"
        if (matrix := _opened(path, shape)) is None:
            with FileLock(path.with_suffix(".lock")):
                if (matrix := _opened(path, shape)) is None:
                    matrix = self._computed(part, shape, precision)
                    with replacing(path) as partial, partial.open("wb") as file:
                        np.save(file, matrix)
                    matrix = np.load(path, mmap_mode="r")
        return np.split(np.asarray(matrix), part.texts.bounds[1:-1])

    def _ids(self, part: Lattices) -> torch.Tensor:
        return torch.from_numpy(input_ids(self._spec.inputs.vocabulary, part.texts)).long()

    @torch.inference_mode()
    def _computed(
        self, part: Lattices, shape: tuple[int, int], precision: str
    ) -> NDArray[np.float16]:
        matrix, device = np.empty(shape, np.float16), self._ranks.device
        lengths, bounds = part.texts.lengths, part.texts.bounds
        assert self._model.backbone
        self._model.backbone.eval()
        with autocast(device, precision):
            for chosen in cut_batches(lengths, lengths, _BATCH_SIZE, _BATCH_COST):
                self._stop.check()
                ids = self._ids(part.take(chosen)).to(device)
                states = self._model.read(ids, torch.from_numpy(lengths[chosen]).to(device))
                for sample, rows in zip(chosen, states.half().cpu().numpy(), strict=True):
                    matrix[bounds[sample] : bounds[sample + 1]] = rows[: lengths[sample]]
        return matrix


def _allow_open_files() -> None:
    """Each mapped file stays open, and a full shuffle buffer has more than the usual limit."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:  # a negative limit is none
            wanted = min(_OPEN_FILES, hard) if hard >= 0 else _OPEN_FILES
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _opened(path: Path, shape: tuple[int, int]) -> NDArray[np.float16] | None:
    """The stored matrix, unless it is missing or damaged."""
    try:
        matrix: NDArray[np.float16] = np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError):
        return None
    return matrix if matrix.shape == shape and matrix.dtype == np.float16 else None
