"""A frozen backbone's states, computed once and kept in the user's cache."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray

from lattice import progress
from lattice.dataset.lattices import Lattices
from lattice.features.batches import cut_batches, input_ids
from lattice.io.cache import Hold, cache_folder, trim
from lattice.io.files import replacing
from lattice_train.batches import States
from lattice_train.devices import autocast, quick_precision
from lattice_train.models.base import Model
from lattice_train.spec import ModelSpec
from lattice_train.training.distributed import Process

log = logging.getLogger(__name__)

Matrix = NDArray[np.float16]  # [characters, D]

_SAMPLES_PER_FILE = 512  # so that an interrupted run loses little
_BATCH_SIZE, _BATCH_COST = 16, 100_000
_OPEN_FILES = 32  # a mapped file stays open, and some systems allow a process only 256


@dataclass(frozen=True, eq=False)
class _File:
    path: Path
    lattices: Lattices
    precision: str


class _StoredStates(Sequence[Matrix]):
    """Each sample's states, read when they are asked for."""

    def __init__(self, files: list[_File], matrix_of: Callable[[_File], Matrix]) -> None:
        self._samples = [(file, i) for file in files for i in range(len(file.lattices))]
        self._matrix_of = matrix_of

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, sample: Any) -> Any:
        file, i = self._samples[sample]
        start, end = file.lattices.texts.bounds[i : i + 2]
        return np.array(self._matrix_of(file)[start:end])


class FrozenStates:
    def __init__(self, spec: ModelSpec, model: Model, fingerprint: str, process: Process) -> None:
        """`fingerprint` is that of the weights of the model's backbone."""
        self._spec, self._model, self._process = spec, model, process
        name = f"{fingerprint[:32]}-{spec.settings.backbone_layers}"
        self._folder = cache_folder() / "states" / name
        self._hold = Hold(self._folder)
        log.info("The backbone is frozen. Its states are kept in %s", self._folder)

    def for_training(self, shards: list[Lattices]) -> States:
        """Dropout swamps bfloat16's error, so it is used wherever it is quicker."""
        return self._states(shards, quick_precision(self._process.device))

    def for_scoring(self, lattices: Lattices) -> States:
        return self._states([lattices], "fp32")

    def _states(self, shards: list[Lattices], precision: str) -> States:
        files = [
            self._file(shard.take(np.arange(len(shard))[i : i + _SAMPLES_PER_FILE]), precision)
            for shard in shards
            for i in range(0, len(shard), _SAMPLES_PER_FILE)
        ]
        matrix_of = lru_cache(_OPEN_FILES)(self._matrix)
        # Ranks share the work, since each begins at another file.
        first = len(files) * self._process.rank // self._process.ranks
        with progress.task("Reading with the backbone", sum(map(len, shards))) as advance:
            for file in files[first:] + files[:first]:
                matrix_of(file)
                advance(len(file.lattices))
        trim()
        return _StoredStates(files, matrix_of)

    def _file(self, lattices: Lattices, precision: str) -> _File:
        key = hashlib.sha256(self._ids(lattices).numpy().tobytes())
        key.update(lattices.texts.bounds.tobytes())
        return _File(self._folder / f"{key.hexdigest()[:32]}-{precision}.npy", lattices, precision)

    def _matrix(self, file: _File) -> Matrix:
        """Computed if the file is missing, even if it was deleted in the middle of this run."""
        assert self._spec.backbone
        shape = len(file.lattices.texts.codes), self._spec.backbone.width
        if (matrix := _opened(file.path, shape)) is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            with FileLock(file.path.with_suffix(".lock")):
                if (matrix := _opened(file.path, shape)) is None:
                    computed = self._computed(file.lattices, shape, file.precision)
                    with replacing(file.path) as partial, partial.open("wb") as stream:
                        np.save(stream, computed)
                    matrix = _opened(file.path, shape)
        return computed if matrix is None else matrix

    def _ids(self, part: Lattices) -> torch.Tensor:
        return torch.from_numpy(input_ids(self._spec.inputs.vocabulary, part.texts)).long()

    @torch.inference_mode()
    def _computed(self, part: Lattices, shape: tuple[int, int], precision: str) -> Matrix:
        matrix, device = np.empty(shape, np.float16), self._process.device
        assert self._model.backbone
        self._model.backbone.eval()
        lengths, bounds = part.texts.lengths, part.texts.bounds
        with self._process.interruptible(), autocast(device, precision):
            for chosen in cut_batches(lengths, lengths, _BATCH_SIZE, _BATCH_COST):
                ids = self._ids(part.take(chosen)).to(device)
                states = self._model.read(ids, torch.from_numpy(lengths[chosen]).to(device))
                for sample, rows in zip(chosen, states.half().cpu().numpy(), strict=True):
                    matrix[bounds[sample] : bounds[sample + 1]] = rows[: lengths[sample]]
        return matrix


def _opened(path: Path, shape: tuple[int, int]) -> Matrix | None:
    """The stored matrix, unless it is missing or damaged."""
    try:
        matrix: Matrix = np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError):
        return None
    return matrix if matrix.shape == shape and matrix.dtype == np.float16 else None
