"""A dataset's shards as a stream of training steps, and its dev documents."""

from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, compress, repeat
from typing import Any, NamedTuple

import numpy as np

from lattice.corpus.documents import Document
from lattice.dataset.dataset import Dataset
from lattice.dataset.lattices import Lattices
from lattice.dataset.shards import Shard
from lattice.features.batches import cut_batches, sizes
from lattice.features.term_dropout import TermDropout
from lattice.features.tokens import SourceBits
from lattice.texts import Ints
from lattice_train.batches import States
from lattice_train.settings import Settings

_MOST_HELD_OUT = 5000  # documents

StatesOf = Callable[[list[Lattices]], States]


class Samples(NamedTuple):
    lattices: Lattices
    states: States | None = None
    hidden: SourceBits | None = None  # the word lists that are hidden from each word


@dataclass(frozen=True)
class MicroBatch:
    """One forward and backward pass of a step."""

    data: Any  # the objective's samples, and later their collated batch
    weight: float  # of its summed loss; 0 if it only keeps this rank in step with the others
    seed: int  # of its dropout, which is so the same on any rank and after any restart


@dataclass(frozen=True)
class Step:
    batches: list[MicroBatch]  # this rank's
    samples: int  # over all ranks


class TrainLoader:
    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        self._dataset, self._settings = dataset, settings
        self._shards = dataset.shards("train")
        self._read = lru_cache(1)(self._joined)  # a corpus that fits the buffer is read once
        self.has_dev = "dev" in dataset.splits and bool(dataset.entity_types("dev"))

    @cached_property
    def held_out(self) -> Ints:
        """The train documents that stand in for a missing dev split. The seed has no say."""
        documents = self._dataset.manifest["splits"]["train"]["documents"]
        count = 0 if self.has_dev else int(documents * self._settings.holdout)
        return np.random.default_rng(0).choice(documents, min(count, _MOST_HELD_OUT), replace=False)

    def dev_documents(self) -> Iterator[Document]:
        return self._dataset.documents("dev") if self.has_dev else iter(self._held_documents)

    def scored_texts(self) -> Iterator[str]:
        """Those of dev and test, and those that are held out."""
        others = (self._dataset.documents(name) for name in self._dataset.splits if name != "train")
        return (document.text for document in chain(self._held_documents, *others))

    def dev_labels(self) -> Iterable[Container[str] | None]:
        """Beside each dev document, the labels that its file has; None if it has them all."""
        known = self._dataset.known_labels("train", np.sort(self.held_out))
        if self.has_dev or known is None:
            return repeat(None)
        return (set(compress(self._dataset.entity_types("train"), row)) for row in known)

    @cached_property
    def _held_documents(self) -> list[Document]:
        held = set(self.held_out.tolist())
        documents = self._dataset.documents("train") if held else ()
        return [document for number, document in enumerate(documents) if number in held]

    @cached_property
    def samples(self) -> int:
        """In one epoch."""
        if len(self.held_out):
            return sum(map(len, self.shards()))
        return sum(shard.samples for shard in self._shards)

    def shards(self) -> Iterator[Lattices]:
        return (self._lattices(shard) for shard in self._shards)

    @cached_property
    def hiding(self) -> TermDropout | None:
        """None unless a word list gives train's entities away."""
        dataset, settings = self._dataset, self._settings
        lists = [source for source in dataset.lexicon.sources if not source.has_vectors]
        if not (lists and settings.lexicon and settings.hide_terms):
            return None
        labels = len(dataset.labels) // 4
        hiding = TermDropout(dataset.lexicon, labels, self.shards(), self._dev_lattices())
        return hiding if hiding.leaks else None

    def _dev_lattices(self) -> Iterator[Lattices]:
        if self.has_dev:
            yield from map(self._dataset.lattices, self._dataset.shards("dev"))
        elif len(self.held_out):
            for lattices in map(self._dataset.lattices, self._shards):
                yield lattices.take(np.flatnonzero(np.isin(lattices.doc, self.held_out)))

    def steps(
        self,
        epoch: int,
        rank: int = 0,
        ranks: int = 1,
        states_of: StatesOf | None = None,
    ) -> Iterator[Step]:
        settings = self._settings
        random = np.random.default_rng([settings.seed, epoch])
        for buffer in self._buffers(random):
            shards, lattices = self._read(buffer)
            states = states_of(shards) if states_of and len(lattices) else None
            yield from cut_steps(lattices, states, settings, random, rank, ranks, self.hiding)

    def _buffers(self, random: np.random.Generator) -> Iterator[tuple[int, ...]]:
        """The shards in random order, as many together as the shuffle buffer holds."""
        buffer: list[int] = []
        held = 0
        for number in random.permutation(len(self._shards)).tolist():
            characters = self._shards[number].characters
            if buffer and held + characters > self._settings.shuffle_buffer:
                yield tuple(sorted(buffer))
                buffer, held = [], 0
            buffer.append(number)
            held += characters
        yield tuple(sorted(buffer))

    def _joined(self, buffer: tuple[int, ...]) -> tuple[list[Lattices], Lattices]:
        shards = [self._lattices(self._shards[number]) for number in buffer]
        return shards, Lattices.join(shards)

    def _lattices(self, shard: Shard) -> Lattices:
        lattices = self._dataset.lattices(shard)
        if not len(self.held_out):
            return lattices
        return lattices.take(np.flatnonzero(~np.isin(lattices.doc, self.held_out)))


def cut_steps(
    lattices: Lattices,
    states: States | None,
    settings: Settings,
    random: np.random.Generator,
    rank: int,
    ranks: int,
    hiding: TermDropout | None = None,
) -> Iterator[Step]:
    """Every rank cuts the same batches, and takes its share of each step's."""
    if not len(lattices):
        return
    batches = cut_batches(*sizes(lattices), settings.batch_size, settings.batch_cost, random)
    seeds = random.integers(2**62, size=len(batches)).tolist()

    def samples(i: int) -> Samples:
        taken = lattices.take(batches[i])
        shown, hidden = hiding(taken, seeds[i]) if hiding else (taken, None)
        return Samples(shown, states and [states[sample] for sample in batches[i]], hidden)

    # By the mean batch, not each one's own size, so that every sample counts the same.
    # The ranks' gradients are then averaged.
    weight = len(batches) / len(lattices) / settings.accumulate
    at_once = ranks * settings.accumulate
    for first in range(0, len(batches), at_once):
        step = range(first, min(first + at_once, len(batches)))
        own = [
            MicroBatch(samples(i), weight if step[rank::ranks] else 0.0, seeds[i])
            for i in step[rank::ranks] or step[:1]
        ]
        yield Step(own, sum(len(batches[i]) for i in step))
