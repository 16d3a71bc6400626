"""A dataset's shards as a stream of training steps, and its dev documents."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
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
from lattice_train.training.data.states import FrozenStates

_MOST_HELD_OUT = 5000  # documents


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
    def __init__(self, dataset: Dataset, settings: Settings, labels: Sequence[str] = ()) -> None:
        """`labels` are the model's, if it has more after train's. Train says nothing of those."""
        self.dataset, self.settings = dataset, settings
        self.has_dev = self._is_usable("dev")
        self._shards = dataset.shards("train") if self._is_usable("train") else []
        self._labels = dataset.entity_types("train")
        self._unknown = len(labels[len(self._labels) :])
        self._read = lru_cache(1)(self._buffer)  # a corpus that fits the buffer is read once

    def _is_usable(self, split: str) -> bool:
        return split in self.dataset.splits and bool(self.dataset.entity_types(split))

    @cached_property
    def held_out(self) -> Ints:
        """The train documents that stand in for a missing dev split. The seed has no say."""
        documents = self.dataset.manifest["splits"]["train"]["documents"]
        count = int(documents * self.settings.holdout) if self._shards and not self.has_dev else 0
        return np.random.default_rng(0).choice(documents, min(count, _MOST_HELD_OUT), replace=False)

    @cached_property
    def left_out(self) -> Ints:
        """The train documents that are not learned from."""
        return self.held_out

    def dev_documents(self) -> Iterator[Document]:
        return self.dataset.documents("dev") if self.has_dev else iter(self._held_out_documents)

    def scored_texts(self) -> Iterator[str]:
        """Those of dev and test, and those that are held out."""
        others = (self.dataset.documents(name) for name in self.dataset.splits if name != "train")
        return (document.text for document in chain(self._held_out_documents, *others))

    def dev_labels(self) -> Iterable[Container[str]]:
        """Beside each dev document, the labels that it is scored on: those that its file has."""
        if self.has_dev:
            # If files differ in their labels, dev may be older than a label that it never has.
            shared = () if self.dataset.labels_per_file else self._labels
            return repeat({*shared, *self.dataset.entity_types("dev")})
        known = self.dataset.known_labels("train", np.sort(self.held_out))
        rows = () if known is None else (set(compress(self._labels, row)) for row in known)
        return chain(rows, repeat(self._labels))

    @cached_property
    def _held_out_documents(self) -> list[Document]:
        numbers = set(self.held_out.tolist())
        documents = self.dataset.documents("train") if numbers else ()
        return [document for number, document in enumerate(documents) if number in numbers]

    @cached_property
    def samples(self) -> int:
        """In one epoch."""
        if len(self.left_out):
            return sum(map(len, self.shards()))
        return sum(shard.samples for shard in self._shards)

    def shards(self) -> Iterator[Lattices]:
        return (self._lattices(shard) for shard in self._shards)

    @cached_property
    def term_dropout(self) -> TermDropout | None:
        """None unless a word list gives train's entities away."""
        dataset, settings = self.dataset, self.settings
        lists = [source for source in dataset.lexicon.sources if not source.has_vectors]
        if not (self._shards and lists and settings.lexicon and settings.hide_terms):
            return None
        labels = len(dataset.labels) // 4
        dropout = TermDropout(dataset.lexicon, labels, self.shards(), self._dev_lattices())
        return dropout if dropout.leaks else None

    def _dev_lattices(self) -> Iterator[Lattices]:
        if self.has_dev:
            yield from map(self.dataset.lattices, self.dataset.shards("dev"))
        elif len(self.held_out):
            for lattices in map(self.dataset.lattices, self._shards):
                yield lattices.take(np.flatnonzero(np.isin(lattices.doc, self.held_out)))

    def steps(
        self, epoch: int, rank: int = 0, ranks: int = 1, states: FrozenStates | None = None
    ) -> Iterator[Step]:
        random = np.random.default_rng([self.settings.seed, epoch])
        for shards in map(self._read, self._buffers(random)):
            yield from cut_steps(
                shards, states, self.settings, random, rank, ranks, self.term_dropout
            )

    def _buffers(self, random: np.random.Generator) -> Iterator[tuple[int, ...]]:
        """The shards in random order, as many together as the shuffle buffer holds."""
        buffer: list[int] = []
        buffered = 0
        for number in random.permutation(len(self._shards)).tolist():
            characters = self._shards[number].characters
            if buffer and buffered + characters > self.settings.shuffle_buffer:
                yield tuple(sorted(buffer))
                buffer, buffered = [], 0
            buffer.append(number)
            buffered += characters
        yield tuple(sorted(buffer))

    def _buffer(self, numbers: tuple[int, ...]) -> list[Lattices]:
        return [self._lattices(self._shards[number]) for number in numbers]

    def _lattices(self, shard: Shard) -> Lattices:
        lattices = self.dataset.lattices(shard)
        if self._unknown:
            if (known := lattices.known_labels) is None:
                known = np.ones((len(lattices), len(self._labels)), np.bool_)
            lattices = replace(lattices, known_labels=np.pad(known, ((0, 0), (0, self._unknown))))
        if len(self.left_out):
            lattices = lattices.take(np.flatnonzero(~np.isin(lattices.doc, self.left_out)))
        return lattices


def cut_steps(
    parts: list[Lattices],
    frozen: FrozenStates | None,
    settings: Settings,
    random: np.random.Generator,
    rank: int,
    ranks: int,
    term_dropout: TermDropout | None,
) -> Iterator[Step]:
    """Every rank cuts the same batches from these samples, and takes its share of each step's."""
    if not len(lattices := Lattices.join(parts)):
        return
    states = frozen.for_training(parts) if frozen else None
    batches = cut_batches(*sizes(lattices), settings.batch_size, settings.batch_cost, random)
    seeds = random.integers(2**62, size=len(batches)).tolist()

    def samples(i: int) -> Samples:
        taken = lattices.take(batches[i])
        shown, hidden = term_dropout(taken, seeds[i]) if term_dropout else (taken, None)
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
