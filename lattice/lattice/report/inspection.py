"""Choose samples to look at: a dataset's, or any texts' against a lexicon."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from lattice.corpus.documents import Document
from lattice.dataset.dataset import Dataset
from lattice.dataset.samples import Sample, Word, sample_of
from lattice.errors import LatticeError
from lattice.io.files import StrPath

if TYPE_CHECKING:
    from lattice.lexicon.lexicon import Lexicon

_IN_NOTEBOOK = 20  # samples that a notebook shows when there is no limit


class Located(NamedTuple):
    """A sample, and the --split and --index that find it again."""

    split: str | None
    number: int
    sample: Sample

    @property
    def caption(self) -> str:
        place = f"{self.split or 'text'} {self.number}"
        if self.sample.offset or self.sample.doc != self.number:
            place += f" (doc {self.sample.doc}, offset {self.sample.offset})"
        return place


@dataclass(frozen=True, repr=False)
class Inspection:
    """The chosen samples, which are read as they are iterated."""

    source: Dataset | Iterable[Sample]
    split: str | None = None
    index: int | None = None
    grep: str | None = None
    limit: int | None = None

    def __iter__(self) -> Iterator[Sample]:
        return (located.sample for located in self.located())

    def to_html(self) -> str:
        """One self-contained page."""
        from lattice.report.render.lattice_page import lattice_page

        return lattice_page(self)

    def _repr_html_(self) -> str:
        from lattice.report.render.lattice_page import notebook_list

        return notebook_list(self, _IN_NOTEBOOK if self.limit is None else self.limit)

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
                yield Located(split, first + row, sample_of(table.slice(row, 1).to_pylist()[0]))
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
            raise LatticeError(cause, "Give a lower --index; samples count from 0.")


@dataclass(frozen=True)
class _Matching:
    """Documents as samples. Each is matched whole, and at once, so that typed lines get answers."""

    documents: Iterable[str | Document]
    lexicon: "Lexicon"

    def __iter__(self) -> Iterator[Sample]:
        documents = (Document(d) if isinstance(d, str) else d for d in self.documents)
        for doc, document in enumerate(d for d in documents if d.text):
            matches = self.lexicon.match(document.text)
            words = tuple(Word(match.word, match.head, match.tail) for match in matches)
            yield Sample(document.text, doc, 0, words, document.entities)


def inspect(
    source: Dataset | StrPath | Iterable[str | Document],
    *,
    lexicon: "Lexicon | None" = None,
    split: str | None = None,
    index: int | None = None,
    grep: str | None = None,
    limit: int | None = None,
) -> Inspection:
    """The samples of a dataset; or, given a `lexicon`, of one text or of many texts or documents.

    `index` chooses one sample of a split, `grep` those whose text holds it, and `limit` the first
    so many. Empty texts give no sample.
    """
    for name, number in (("index", index), ("limit", limit)):
        if number is not None and number < 0:
            raise LatticeError(f"{name} is {number}", "Give 0 or more.")
    if lexicon is None:
        if not isinstance(source, Dataset | str | os.PathLike):
            raise LatticeError("there is no lexicon to match the texts with", "Give `lexicon`.")
        dataset = source if isinstance(source, Dataset) else Dataset(source)
        if split is not None:
            dataset.shards(split)  # refuses a split that it lacks
        return Inspection(dataset, split, index, grep, limit)
    if isinstance(source, Dataset | os.PathLike):
        hint = "Give `dataset.documents(split)` or `lattice.read_corpus(path)`."
        raise LatticeError("a lexicon is matched with texts or documents", hint)
    if split is not None:
        raise LatticeError("only a dataset has splits", "Leave out --split, or --gaz.")
    documents = [source] if isinstance(source, str) else source
    return Inspection(_Matching(documents, lexicon), None, index, grep, limit)
