"""The objective of `lattice train --teacher`: gold tags, and what teachers say of raw text."""

import heapq
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from operator import itemgetter

import numpy as np

from lattice import progress
from lattice.corpus.documents import Spans
from lattice.dataset.lattices import Lattices
from lattice.errors import Hint, LatticeError
from lattice.features.sentences import split
from lattice.texts import Ints
from lattice_train.models.base import Model
from lattice_train.spec import ModelSpec
from lattice_train.training.data.loader import StatesOf, Step, TrainLoader, cut_steps
from lattice_train.training.data.raw_text import Chunk, RawText, ScoredTexts
from lattice_train.training.distributed import DistributedContext
from lattice_train.training.objectives.tagging import Tagging
from lattice_train.training.objectives.teachers import Teacher, mean_candidates
from lattice_train.training.signals import Stop

log = logging.getLogger(__name__)

_BUFFER = 500_000  # characters of raw text that are shuffled together


class RawLoader:
    """Raw text as a student's samples, with the teachers' mean probabilities as their targets."""

    def __init__(
        self, raw: RawText, teachers: Sequence[Teacher], spec: ModelSpec, scored: ScoredTexts
    ) -> None:
        self._raw, self._teachers, self._spec, self._scored = raw, teachers, spec, scored
        self.samples = self.left_out = 0
        with progress.task("Cutting the raw text", len(raw.chunks)) as advance:
            for chunk in raw.chunks:
                self.left_out += sum(text in scored for text in raw.texts(chunk))
                self.samples += len(self._unlabelled(chunk)[0])
                advance(1)
        if not self.samples:
            hint = Hint("Give other text as {unlabelled}.", unlabelled=...)
            raise LatticeError("every raw text also stands in dev or test", hint)

    def describe(self) -> None:
        kept, left_out = f"{self._raw.count - self.left_out:,}", f"{self.left_out:,}"
        log.info(
            "Raw texts: %s used, and %s left out as they stand in dev or test.", kept, left_out
        )

    def shards(self, most: int | None = None) -> Iterator[Lattices]:
        """The samples of all chunks or of some, without targets. The seed has no say in which."""
        chunks = sorted(self._raw.chunks, key=lambda chunk: chunk.key)[:most]
        return (self._unlabelled(chunk)[0] for chunk in chunks)

    def tag(self, stop: Stop) -> None:
        for teacher in self._teachers:
            teacher.tag(self._raw, stop)

    def steps(
        self, epoch: int, rank: int, ranks: int, states_of: StatesOf | None
    ) -> Iterator[Step]:
        settings, chunks = self._spec.settings, self._raw.chunks
        random = np.random.default_rng([settings.seed, epoch, 1])
        characters = sum(chunk.characters for chunk in chunks)
        buffers = math.ceil(characters / min(settings.shuffle_buffer, _BUFFER))
        for buffer in np.array_split(random.permutation(len(chunks)), min(buffers, len(chunks))):
            parts = [self._labelled(chunks[number]) for number in buffer]
            states = states_of(parts) if states_of else None
            yield from cut_steps(Lattices.join(parts), states, settings, random, rank, ranks)

    def _unlabelled(self, chunk: Chunk) -> tuple[Lattices, Ints]:
        """Cut as the student will cut new text; and the place where each sample begins."""
        parts, origins, place, inputs = [], [], 0, self._spec.inputs
        for text in self._raw.texts(chunk):
            for offset, part in () if text in self._scored else split(text, inputs.profile.breaks):
                parts.append(part)
                origins.append(place + offset)
            place += len(text)
        lattices = inputs.lattices(parts)
        return lattices, np.array(origins, np.int64)[lattices.doc] + lattices.offset

    def _labelled(self, chunk: Chunk) -> Lattices:
        """A span that does not lie wholly in one sample is dropped."""
        lattices, places = self._unlabelled(chunk)
        rows = mean_candidates(self._teachers, self._raw, chunk)
        sample = places.searchsorted(rows["start"], "right") - 1
        inside = rows["end"] <= np.append(places + lattices.texts.lengths, 0)[sample]
        rows, sample = rows[inside], sample[inside]
        bounds = sample.searchsorted(np.arange(len(lattices) + 1))
        start, end = rows["start"] - places[sample], rows["end"] - places[sample]
        spans = Spans(bounds, start, end, rows["label"], self._spec.labels)
        return replace(lattices, entities=spans, probabilities=rows["probability"])


class Distillation(Tagging):
    """An epoch is one pass over the raw text, with passes over the gold spread through it."""

    def __init__(
        self,
        spec: ModelSpec,
        model: Model,
        loader: TrainLoader,
        context: DistributedContext,
        raw: RawLoader,
        stop: Stop,
    ) -> None:
        self._raw, self._stop, self._tagged = raw, stop, False
        super().__init__(spec, model, loader, context)
        share = spec.settings.gold_share
        self._passes = max(round(share / (1 - share) * raw.samples / loader.samples), 1)
        self.samples = raw.samples + self._passes * loader.samples

    def _resident(self) -> Iterable[Lattices] | None:
        """A CPU reads them from the lexicon, since a copy would grow with the raw text."""
        on_cpu = self._context.device.type == "cpu"
        return None if on_cpu else chain(self._loader.shards(), self._raw.shards())

    def steps(self, epoch: int) -> Iterator[Step]:
        if not self._tagged:  # not before the first checkpoint, or a resume would find no run
            self._raw.tag(self._stop)
            self._tagged = True
        states, context = self._frozen_states(epoch), self._context
        shared = context.rank, context.count, states.for_training if states else None
        passes = range(epoch * self._passes, (epoch + 1) * self._passes)
        gold = chain.from_iterable(self._loader.steps(each, *shared) for each in passes)
        streams = (
            _placed(gold, self.samples - self._raw.samples),
            _placed(self._raw.steps(epoch, *shared), self._raw.samples),
        )
        return (step for _, step in heapq.merge(*streams, key=itemgetter(0)))


def _placed(steps: Iterator[Step], samples: int) -> Iterator[tuple[float, Step]]:
    """Each step, after the share of `samples` that is done with it."""
    done = 0
    for step in steps:
        done += step.samples
        yield done / samples, step
