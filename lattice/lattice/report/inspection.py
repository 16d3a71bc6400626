"""Choose samples to look at: a dataset's, or any texts' against a lexicon."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lattice.corpus.documents import Document
from lattice.dataset.dataset import Dataset
from lattice.dataset.samples import Sample, matched_words
from lattice.dataset.selection import Selection
from lattice.errors import Hint, LatticeError
from lattice.io.files import StrPath
from lattice.report.languages import speaking
from lattice.report.render.lattice_page import lattice_page, notebook_list

if TYPE_CHECKING:
    from lattice.lexicon.lexicon import Lexicon

_IN_NOTEBOOK = 20  # samples that a notebook shows when there is no limit


class Inspection(Selection):
    """The chosen samples, which can be iterated or drawn."""

    def to_html(self, language: str = "en") -> str:
        """One self-contained page, in English or, with "zh", in Chinese."""
        with speaking(language):
            return lattice_page(self)

    def _repr_html_(self) -> str:
        return notebook_list(self, _IN_NOTEBOOK if self.limit is None else self.limit)


@dataclass(frozen=True)
class _Matching:
    """Documents as samples. Each is matched whole, and at once, so that typed lines get answers."""

    documents: Iterable[str | Document]
    lexicon: "Lexicon"

    def __iter__(self) -> Iterator[Sample]:
        documents = (Document(d) if isinstance(d, str) else d for d in self.documents)
        for doc, document in enumerate(d for d in documents if d.text):
            words = matched_words(self.lexicon, document.text)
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
            cause = "there is no lexicon to match the texts with"
            raise LatticeError(cause, Hint("Give {lexicon}.", lexicon=...))
        dataset = source if isinstance(source, Dataset) else Dataset(source)
        if split is not None:
            dataset.shards(split)  # refuses a split that it lacks
        return Inspection(dataset, split, index, grep, limit)
    if isinstance(source, Dataset | os.PathLike):
        hint = "Give `dataset.documents(split)` or `lattice.read_corpus(path)`."
        raise LatticeError("a lexicon is matched with texts or documents", hint)
    if split is not None:
        raise LatticeError("only a dataset has splits", Hint("Leave out {split}.", split=...))
    documents = [source] if isinstance(source, str) else source
    return Inspection(_Matching(documents, lexicon), None, index, grep, limit)
