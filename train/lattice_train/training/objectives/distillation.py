"""The objective of `lattice train --teacher`: what teachers say of raw text, beside any gold."""

import copy
import heapq
import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from operator import itemgetter

import numpy as np
from torch import Tensor

from lattice import progress
from lattice.corpus.documents import Spans
from lattice.corpus.tags import spans_to_ids
from lattice.dataset.lattices import Lattices
from lattice.errors import Hint, LatticeError
from lattice.features.sentences import split_sentences
from lattice.tagging.tagger import Tagger
from lattice.texts import Ints, Texts
from lattice_train.models.base import Model
from lattice_train.spec import ModelSpec
from lattice_train.training.data.loader import Step, TrainLoader, cut_steps
from lattice_train.training.data.raw_text import Chunk, RawText, ScoredTexts
from lattice_train.training.data.states import FrozenStates
from lattice_train.training.distributed import Process
from lattice_train.training.objectives.tagging import Tagging
from lattice_train.training.objectives.teachers import Teachers

log = logging.getLogger(__name__)

_BUFFER = 500_000  # characters of raw text that are shuffled together


class RawLoader:
    """Raw text as a student's samples, with the teachers' probabilities as their targets."""

    def __init__(
        self, raw: RawText, teachers: Teachers, spec: ModelSpec, scored: ScoredTexts
    ) -> None:
        self.raw, self.teachers, self._spec, self._scored = raw, teachers, spec, scored
        self.student: Tagger | None = None  # as it was in an earlier epoch, for self-training
        self.samples = left_out = 0
        with progress.task("Cutting the raw text", len(raw.chunks)) as advance:
            for chunk in raw.chunks:
                left_out += sum(text in scored for text in raw.texts(chunk))
                self.samples += len(self._unlabelled(chunk)[0])
                advance(1)
        if not self.samples:
            hint = Hint("Give other text as {unlabelled}.", unlabelled=...)
            raise LatticeError("every raw text also stands in dev or test", hint)
        counts = f"{raw.count - left_out:,}", f"{left_out:,}"
        log.info("Raw texts: %s used, and %s left out as they stand in dev or test.", *counts)
        teachers.check_matches(raw)
        self._term_dropout = teachers.term_dropout(spec.inputs.lexicon)

    def shards(self, most: int | None = None) -> Iterator[Lattices]:
        """The samples of all chunks or of some, without targets. The seed has no say in which."""
        chunks = sorted(self.raw.chunks, key=lambda chunk: chunk.key)[:most]
        return (self._unlabelled(chunk)[0] for chunk in chunks)

    def steps(
        self, epoch: int, rank: int, ranks: int, states: FrozenStates | None
    ) -> Iterator[Step]:
        settings, chunks = self._spec.settings, self.raw.chunks
        random = np.random.default_rng([settings.seed, epoch, 1])
        characters = sum(chunk.characters for chunk in chunks)
        buffers = math.ceil(characters / min(settings.shuffle_buffer, _BUFFER))
        for buffer in np.array_split(random.permutation(len(chunks)), min(buffers, len(chunks))):
            parts = [self._labelled(chunks[number]) for number in buffer]
            yield from cut_steps(parts, states, settings, random, rank, ranks, self._term_dropout)

    def _unlabelled(self, chunk: Chunk) -> tuple[Lattices, Ints]:
        """Cut as the student will cut new text; and the place where each sample begins."""
        texts, inputs = self.raw.texts(chunk), self._spec.inputs
        sentences, starts = split_sentences(joined := Texts.of(texts), inputs.profile.breaks)
        scored = np.array([text in self._scored for text in texts])
        kept = np.flatnonzero(~scored[joined.bounds.searchsorted(starts, "right") - 1])
        lattices = inputs.lattices(sentences.take(kept))
        return lattices, starts[kept][lattices.doc] + lattices.offset

    def _labelled(self, chunk: Chunk) -> Lattices:
        """A span that does not lie wholly in one sample is dropped."""
        lattices, places = self._unlabelled(chunk)
        teachers, labels = self.teachers, self._spec.labels
        rows = teachers.candidates(self.raw, chunk, labels, self.student)
        known = np.isin(labels, teachers.labels)
        sample = places.searchsorted(rows["start"], "right") - 1
        kept = rows["end"] <= np.append(places + lattices.texts.lengths, 0)[sample]
        kept &= known[rows["label"]]
        rows, sample = rows[kept], sample[kept]
        bounds = sample.searchsorted(np.arange(len(lattices) + 1))
        start, end = rows["start"] - places[sample], rows["end"] - places[sample]
        spans = Spans(bounds, start, end, rows["label"], labels)
        if teachers.models:
            return replace(lattices, entities=spans, probabilities=rows["probability"])
        # As in a file that is labelled for the dictionary's labels only.
        tags = spans_to_ids(spans, lattices.texts.bounds, labels)
        by_sample = None if known.all() else np.tile(known, (len(lattices), 1))
        return replace(lattices, entities=spans, label_ids=tags, known_labels=by_sample)


class Distillation(Tagging):
    """An epoch is one pass over the raw text, with passes over any gold spread through it."""

    def __init__(
        self, spec: ModelSpec, model: Model, gold: TrainLoader, process: Process, raw: RawLoader
    ) -> None:
        self._raw, self._tagged = raw, False
        super().__init__(spec, model, gold, process)
        wanted = self.settings.gold_share / (1 - self.settings.gold_share) * raw.samples
        self._passes = max(round(wanted / gold.samples), 1) if gold.samples else 0
        self.samples = raw.samples + self._passes * gold.samples

    def _resident(self) -> Iterable[Lattices] | None:
        """A CPU reads them from the lexicon, since a copy would grow with the raw text."""
        on_cpu = self.process.device.type == "cpu"
        return None if on_cpu else chain(self.loader.shards(), self._raw.shards())

    def begin_epoch(self, epoch: int, best: Mapping[str, Tensor]) -> None:
        super().begin_epoch(epoch, best)
        teachers = self._raw.teachers
        if not self._tagged:  # not before the first checkpoint, or a resume would find no run
            for teacher in teachers.models:
                teacher.tag(self._raw.raw)
            self._tagged = True
        # A dictionary misses most entities, so the best epoch so far adds those that it finds.
        # A checkpoint holds those weights, so a resumed epoch has the same targets.
        if best and self.settings.self_training and not teachers.models:
            student = copy.deepcopy(self.model).eval()
            student.load_state_dict(best, strict=False)
            network = replace(self.network(student), floor=self.settings.self_training)
            self._raw.student = Tagger(network)

    def steps(self, epoch: int) -> Iterator[Step]:
        shared = self.process.rank, self.process.ranks, self._states
        passes = range(epoch * self._passes, (epoch + 1) * self._passes)
        gold = chain.from_iterable(self.loader.steps(each, *shared) for each in passes)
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
