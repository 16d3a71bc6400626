"""Samples chosen by split, index or text: a dataset's, or any others."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from lattice.corpus.documents import Document
from lattice.dataset.dataset import Dataset
from lattice.dataset.samples import Sample, matched_words, sample_of
from lattice.drawing.languages import say
from lattice.errors import Hint, LatticeError

if TYPE_CHECKING:
    from lattice.lexicon.lexicon import Lexicon


class Located(NamedTuple):
    """A sample, and the split and index that find it again."""

    split: str | None
    number: int
    sample: Sample

    @property
    def caption(self) -> str:
        place = f"{self.split or say('text')} {self.number}"
        if self.sample.offset or self.sample.doc != self.number:
            place += say(" (doc {}, offset {})", self.sample.doc, self.sample.offset)
        return place


@dataclass(frozen=True)
class Matching:
    """Documents as samples. Each is matched whole, and at once, so that typed lines get answers."""

    documents: Iterable[str | Document]
    lexicon: "Lexicon"

    def __iter__(self) -> Iterator[Sample]:
        documents = (Document(d) if isinstance(d, str) else d for d in self.documents)
        for doc, document in enumerate(d for d in documents if d.text):
            words = matched_words(self.lexicon, document.text)
            yield Sample(document.text, doc, 0, words, document.entities)


@dataclass(frozen=True, repr=False)
class Selection:
    """The chosen samples, which are read as they are iterated."""

    source: Dataset | Matching
    split: str | None = None
    index: int | None = None
    grep: str | None = None
    limit: int | None = None

    def __iter__(self) -> Iterator[Sample]:
        return (located.sample for located in self.located())

    @property
    def splits(self) -> tuple[str, ...]:
        """The splits to look in. An index counts within one, by default the first."""
        if not isinstance(self.source, Dataset):
            return ()
        if self.split is not None:
            return (self.split,)
        return self.source.splits if self.index is None else self.source.splits[:1]

    def located(self) -> Iterator[Located]:
        source = self.source
        if isinstance(source, Dataset):
            found = (each for split in self.splits for each in self._stored(source, split))
            return islice(found, self.limit)
        return islice(self._given(source), self.limit)

    def _stored(self, dataset: Dataset, split: str) -> Iterator[Located]:
        """Only the shards that are needed are read, and only chosen rows become Python objects."""
        end = 0
        for shard in dataset.shards(split):
            first, end = end, end + shard.samples
            if self.index is not None and not first <= self.index < end:
                continue
            table = dataset.table(shard)
            rows: Iterable[int] = range(len(table)) if self.index is None else [self.index - first]
            if self.grep:
                texts = table["text"].to_pylist()
                rows = [row for row in rows if self.grep in texts[row]]
            for row in rows:
                sample = sample_of(table.slice(row, 1).to_pylist()[0], dataset.word_labels)
                yield Located(split, first + row, sample)
        self._check_index(end, split)

    def _given(self, samples: Iterable[Sample]) -> Iterator[Located]:
        count = 0
        for count, sample in enumerate(samples, 1):
            if self.index in (None, count - 1) and (self.grep or "") in sample.text:
                yield Located(None, count - 1, sample)
            if self.index == count - 1:
                return
        self._check_index(count, "the input")

    def _check_index(self, count: int, holder: str) -> None:
        if self.index is not None and self.index >= count:
            cause = f"there is no sample {self.index}: {holder} has {count:,}"
            raise LatticeError(
                cause, Hint("Give a lower {index}: samples count from 0.", index=...)
            )
