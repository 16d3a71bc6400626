"""Trained models as teachers. What each says of a chunk of raw text is kept in the user's cache."""

import hashlib
import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray

from lattice import progress
from lattice.dataset.lattices import Lattices
from lattice.errors import Hint, LatticeError
from lattice.io.cache import Hold, cache_folder, trim
from lattice.io.files import replacing, sha256
from lattice.tagging import onnx as exported
from lattice.tagging.loading import is_dictionary
from lattice.tagging.manifest import RULES, is_exported, record_of
from lattice.tagging.network import Backend
from lattice.texts import Ints
from lattice_train.backend import load_network
from lattice_train.devices import autocast, quick_precision
from lattice_train.tagger import Tagger
from lattice_train.training.data.raw_text import Chunk, RawText
from lattice_train.training.distributed import DistributedContext
from lattice_train.training.signals import Stop

log = logging.getLogger(__name__)

FLOOR = 0.01  # a span that is less probable is not kept
_VERSION = 1  # of what the cache holds
_FIRST_ESTIMATE, _BETWEEN_ESTIMATES = 20, 600  # seconds

# Spans as rows. A place counts the characters of a chunk's texts, laid end to end.
Candidates = NDArray[np.void]
_ROW = np.dtype([("start", "<i4"), ("end", "<i4"), ("label", "<i4"), ("probability", "<f4")])


class Teacher:
    def __init__(self, folder: Path, labels: Sequence[str], context: DistributedContext) -> None:
        """The model is only loaded when there is something to tag. `labels` are the student's."""
        if is_dictionary(folder):
            hint = "Give a folder made by `lattice train` or `lattice export`."
            raise LatticeError("a teacher must be a model, and this is a file", hint, folder)
        record = record_of(folder)
        _check_labels(folder, record.labels, labels)
        if context.leads and record.sha256.keys() & RULES:
            log.warning("Only the network of %s teaches, and not its built-in rules.", folder)
        self._record = folder / record.kind.record  # which holds the hashes of the other files
        self._folder, self._labels, self._context = folder, labels, context
        self.fingerprint = sha256(self._record)
        name = hashlib.sha256(f"{self.fingerprint} {_VERSION}".encode()).hexdigest()[:32]
        self._kept = cache_folder() / "teachers" / name
        self._hold = Hold(self._kept)

    def tag(self, raw: RawText, stop: Stop) -> None:
        """Tag the chunks that are not in the cache."""
        chunks, context = raw.chunks, self._context
        # Ranks that share a cache share the work, since each begins with a part of its own.
        order = dict.fromkeys(chunks[context.rank :: context.count] + chunks)
        missing = [chunk for chunk in order if self._stored(chunk) is None]
        total, left = (sum(chunk.characters for chunk in each) for each in (chunks, missing))
        if context.leads:
            state = f"has {left:,} of {total:,} characters left to tag"
            log.info("Teacher %s %s. Its work is kept in %s", self._folder, state, self._kept)
        if not missing:
            return
        with progress.task(f"Tagging with {self._folder}", left) as advance:

            def on_batch(characters: int) -> None:
                stop.check()
                pace.reach(min(pace.done + characters, end))

            tagger = self._load(on_batch)
            pace = _Pace(left, advance, context)
            for chunk in missing:
                end = pace.done + chunk.characters
                self._tagged(raw, chunk, tagger)
                pace.reach(end)
        trim()

    def candidates(self, raw: RawText, chunk: Chunk) -> Candidates:
        """Tagged again if the cache was deleted in the middle of the run."""
        stored = self._stored(chunk)
        return self._tagged(raw, chunk, self._reloaded) if stored is None else stored

    @cached_property
    def _reloaded(self) -> Tagger:
        return self._load(lambda _: None)

    def _load(self, on_batch: progress.Advance) -> Tagger:
        if sha256(self._record) != self.fingerprint:
            cause = "this teacher was replaced after the run began"
            raise LatticeError(cause, "Run the same again.", self._folder)
        if is_exported(self._folder):
            network = exported.load_network(self._folder, (), {})
        else:
            network = load_network(self._folder, str(self._context.device), (), {})
        # Only a backbone is large enough to gain, and soft targets swamp bfloat16's error.
        device = self._context.device
        precision = quick_precision(device) if network.inputs.vocabulary else "fp32"
        soft = _SoftBackend(network.backend, device, precision, on_batch)
        return Tagger(replace(network, backend=soft))

    def _stored(self, chunk: Chunk) -> Candidates | None:
        """None if the file is missing or damaged."""
        try:
            rows: Candidates = np.load(self._kept / f"{chunk.key}.npy")
        except (OSError, ValueError, EOFError):
            return None
        return rows if rows.dtype == _ROW else None

    def _tagged(self, raw: RawText, chunk: Chunk, tagger: Tagger) -> Candidates:
        try:
            self._kept.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            cause = f"the teacher's work cannot be kept here ({error.strerror})"
            raise LatticeError(cause, "Set LATTICE_CACHE to another folder.", self._kept) from None
        with FileLock(self._kept / f"{chunk.key}.lock"):
            if (stored := self._stored(chunk)) is not None:  # another process was at it
                return stored
            found: list[tuple[Any, ...]] = []
            place, numbers = 0, {label: number for number, label in enumerate(self._labels)}
            for each in tagger(raw.texts(chunk)):
                found += (
                    (place + e.start, place + e.end, numbers[e.label], e.score)
                    for e in each.entities
                )
                place += len(each.text)
            rows = np.array(found, _ROW)
            with replacing(self._kept / f"{chunk.key}.npy") as path, path.open("wb") as file:
                np.save(file, rows)
        return rows


def mean_candidates(teachers: Sequence[Teacher], raw: RawText, chunk: Chunk) -> Candidates:
    """Each span once, with its mean probability: by start, and then longest first."""
    rows = np.concatenate([teacher.candidates(raw, chunk) for teacher in teachers])
    keys = np.stack([rows["start"], -rows["end"], rows["label"]], 1)
    _, first, span = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    mean = rows[first]
    mean["probability"] = np.bincount(span, rows["probability"]) / len(teachers)
    return mean


def _check_labels(folder: Path, own: Sequence[str], labels: Sequence[str]) -> None:
    differences = [
        f"only {holder} has {', '.join(sorted(only))}"
        for holder, only in (("the teacher", {*own} - {*labels}), ("train", {*labels} - {*own}))
        if only
    ]
    if differences:
        hint = Hint("Train a teacher on this dataset first, as with {recipe}.", recipe="bert-flat")
        cause = f"this teacher's labels are not the dataset's: {'; '.join(differences)}"
        raise LatticeError(cause, hint, folder)


class _Pace:
    """Moves the bar, and logs an estimate now and then, since a job's log has no bar."""

    def __init__(self, total: int, advance: progress.Advance, context: DistributedContext) -> None:
        self._total, self._advance, self._context = total, advance, context
        self._start, self._due, self.done = time.perf_counter(), _FIRST_ESTIMATE, 0

    def reach(self, done: int) -> None:
        self._advance(done - self.done)
        seconds, self.done = time.perf_counter() - self._start, done
        if seconds >= self._due and self._context.leads:
            self._due += _BETWEEN_ESTIMATES
            left = max(self._total / self._context.count - done, 0)
            rest = timedelta(seconds=round(left * seconds / done))
            log.info(
                "It tags %s characters a second: about %s to go.", f"{done / seconds:,.0f}", rest
            )


class _SoftBackend:
    """Its scores' entities are all their probable spans, and not only the best ones."""

    def __init__(
        self, backend: Backend, device: torch.device, precision: str, on_batch: progress.Advance
    ) -> None:
        self._backend, self._on_batch, self.batch_limits = backend, on_batch, backend.batch_limits
        self._device, self._precision = device, precision

    def scores(self, lattices: Lattices, batches: Sequence[Ints]) -> Iterator[Any]:
        lengths, scored = lattices.texts.lengths, self._backend.scores(lattices, batches)
        for batch in batches:
            with autocast(self._device, self._precision):
                scores = next(scored)
            self._on_batch(int(lengths[batch].sum()))
            yield SimpleNamespace(entities=partial(scores.candidates, floor=FLOOR))
