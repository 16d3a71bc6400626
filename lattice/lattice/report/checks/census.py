"""Count what is in a dataset, shard by shard. Only the things counted become Python objects."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from lattice.corpus.nesting import inner
from lattice.dataset.dataset import Dataset
from lattice.dataset.lattices import Lattices
from lattice.dataset.shards import integers, shard_lattices
from lattice.dataset.vocabulary import UNKNOWN
from lattice.report.checks.dictionaries import DictionaryCensus, Span
from lattice.report.checks.findings import Example, Frequent
from lattice.report.checks.integrity import lists
from lattice.texts import Ints


@dataclass
class Occurrences:
    """How often each text occurs, and in which sample first."""

    counts: Counter[str] = field(default_factory=Counter)
    firsts: dict[str, tuple[str, int]] = field(default_factory=dict)

    def add(self, texts: list[str], split: str, samples: Ints) -> None:
        self.counts.update(texts)
        earliest = dict(zip(reversed(texts), reversed(samples.tolist()), strict=True))
        self.firsts |= {text: (split, i) for text, i in earliest.items() if text not in self.firsts}

    @property
    def total(self) -> int:
        return self.counts.total()

    def commonest(self, most: int) -> tuple[Frequent, ...]:
        commonest = self.counts.most_common(most)
        return tuple(Frequent(text, count, *self.firsts[text]) for text, count in commonest)


@dataclass
class SplitCensus:
    characters: int = 0
    words: int = 0
    lengths: Counter[int] = field(default_factory=Counter)  # samples by their number of tokens
    labels: Counter[str] = field(default_factory=Counter)  # entities by their label
    first_entities: dict[str, Example] = field(default_factory=dict)  # by label
    # Two arrays per shard, with one cell per document: its text's hash, and its first sample.
    hashes: list[Ints] = field(default_factory=lambda: [np.empty(0, np.int64)])
    first_samples: list[Ints] = field(default_factory=lambda: [np.empty(0, np.int64)])


class Census:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._rows = integers(dataset.words["row"])
        self.splits = {split: SplitCensus() for split in dataset.splits}
        self.unknown = Occurrences()  # characters that the vocabulary lacks
        self.crossing = Occurrences()  # words with an entity's boundary inside them
        self.cut = Occurrences()  # entities that run over the end of their window
        self.inner = Occurrences()  # entities inside a longer one
        self.same_place = Occurrences()  # entities with the span of the one before
        self.missed: dict[str, Occurrences] = defaultdict(Occurrences)  # by label
        self.matched: Counter[str] = Counter()  # by label
        self.one_character: Counter[str] = Counter()  # by label
        sources = enumerate(dataset.lexicon.report["sources"])
        self.dictionaries = [DictionaryCensus(dataset, n) for n, s in sources if s.get("labels")]

    def add(self, split: str, table: pa.Table, first: int) -> None:
        """Count a sound shard, whose first sample has the index `first` in its split."""
        lattices = shard_lattices(table, self.dataset.offset, self._rows)
        shard = _Shard(split, first, lattices, "".join(table["text"].to_pylist()))
        texts, census = lattices.texts, self.splits[split]
        census.characters += len(texts.codes)
        census.words += len(lattices.head)
        census.lengths.update((texts.lengths + np.diff(lattices.word_bounds)).tolist())

        first_samples = np.flatnonzero(lattices.offset == 0)
        bounds = np.append(texts.bounds[first_samples], len(texts.codes))
        documents = shard.texts(bounds[:-1], bounds[1:])
        census.hashes.append(np.fromiter(map(hash, documents), np.int64, len(documents)))
        census.first_samples.append(first + first_samples)

        vocabulary = self.dataset.vocabulary
        unknown = np.flatnonzero(vocabulary.ids(texts.codes) == vocabulary.id(UNKNOWN))
        shard.count(self.unknown, unknown, unknown + 1)
        if self.dataset.labelled(split):
            self._add_entities(shard, table)

    def shared(self, split: str, other: str) -> Ints:
        """The first sample of each document of `split` whose whole text `other` has too."""
        own, others = self.splits[split], self.splits.get(other, SplitCensus())
        shared = np.isin(np.concatenate(own.hashes), np.concatenate(others.hashes))
        return np.concatenate(own.first_samples)[shared]

    def _add_entities(self, shard: "_Shard", table: pa.Table) -> None:
        lattices, bounds = shard.lattices, shard.lattices.texts.bounds
        n_entities, entities = lists(table, "entities")
        base = np.repeat(bounds[:-1], n_entities)
        start, end = (base + integers(entities.field(name)) for name in ("start", "end"))
        base = np.repeat(bounds[:-1], np.diff(lattices.word_bounds))
        word_start, word_end = base + lattices.head, base + lattices.tail + 1

        # A span as one number, which ascends with the words' order: by start, then longest first.
        word_keys = (word_start << 32) - word_end
        keys = (start << 32) - end
        word = np.searchsorted(word_keys, keys)
        matched = np.append(word_keys, 0)[word] == keys  # no span's key is 0

        edges = np.zeros(bounds[-1] + 1, np.bool_)
        edges[start] = edges[end] = True
        edges_so_far = np.cumsum(edges, dtype=np.int32)
        crosses = edges_so_far[word_end - 1] > edges_so_far[word_start]
        crosses[word[matched]] = False  # an entity around a nested one
        shard.count(self.crossing, word_start[crosses], word_end[crosses])

        cut = end > np.repeat(bounds[1:], n_entities)
        shard.count(self.cut, start[cut], end[cut])

        if (start[1:] < end[:-1]).any():
            inside = inner(places := list(zip(start.tolist(), end.tolist(), strict=True)))
            nested = np.array([place in inside for place in places])
            shard.count(self.inner, start[nested], end[nested])
            again = np.flatnonzero(np.diff(keys) == 0)
            shard.count(self.same_place, start[again], end[again])

        if self.dictionaries:
            gold = set(map(Span, start.tolist(), end.tolist(), entities.field("label").to_pylist()))
            for dictionary in self.dictionaries:
                dictionary.add(shard.split, shard.first, lattices, gold)

        encoded = entities.field("label").dictionary_encode()
        numbers = integers(encoded.indices)
        for number, label in enumerate(encoded.dictionary.to_pylist()):
            own = np.flatnonzero(numbers == number)
            short = end[own] - start[own] == 1
            missed = own[~matched[own] & ~short]
            self.matched[label] += int(matched[own].sum())
            self.one_character[label] += int(short.sum())
            shard.count(self.missed[label], start[missed], end[missed])
            census = self.splits[shard.split]
            census.labels[label] += len(own)
            if label not in census.first_entities:
                (text,) = shard.texts(start[own[:1]], end[own[:1]])
                sample = int(shard.samples(start[own[:1]])[0])
                census.first_entities[label] = Example(f"{text} ({label})", shard.split, sample)


@dataclass(frozen=True)
class _Shard:
    """A shard's samples, with positions counted over all its text."""

    split: str
    first: int
    lattices: Lattices
    text: str

    def texts(self, starts: Ints, ends: Ints) -> list[str]:
        text = self.text
        return [text[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]

    def samples(self, positions: Ints) -> Ints:
        return self.first + np.searchsorted(self.lattices.texts.bounds, positions, "right") - 1

    def count(self, occurrences: Occurrences, starts: Ints, ends: Ints) -> None:
        occurrences.add(self.texts(starts, ends), self.split, self.samples(starts))
