"""Choose samples to look at, a dataset's or any texts' against a lexicon, and draw them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from typing import TYPE_CHECKING

from lattice.corpus.documents import Document
from lattice.dataset.dataset import Dataset
from lattice.dataset.samples import Sample
from lattice.drawing.languages import say, speaking
from lattice.drawing.pictures import label_hues, lattice_picture
from lattice.drawing.templates import render
from lattice.errors import Hint, LatticeError
from lattice.io.files import StrPath
from lattice.report.checks.checking import check
from lattice.report.plots import histogram
from lattice.report.selection import Located, Matching, Selection

if TYPE_CHECKING:
    from lattice.lexicon.lexicon import Lexicon

# What a page takes from one split unless a limit is given. A token costs about 60 bytes.
MAX_SAMPLES = 5_000
MAX_TOKENS = 250_000
_IN_NOTEBOOK = 20  # samples that a notebook shows when there is no limit


class Inspection(Selection):
    """The chosen samples, which can be iterated or drawn."""

    def to_html(self, language: str = "en", *, title: str = "") -> str:
        """One self-contained page, in English or, with "zh", in Chinese.

        Its `title` is the dataset's name, unless one is given.
        """
        dataset = self.source if isinstance(self.source, Dataset) else None
        with speaking(language):
            chosen, notices = self._for_a_page()
            hues = self._hues(chosen)
            report = check(dataset).spelled() if dataset else None
            lengths = [split.token_histogram for split in report.splits.values()] if report else []
            choices = {name: getattr(self, name) for name in ("split", "index", "grep", "limit")}
            page = render(
                "report/templates/lattices.html",
                title=title or (dataset.path.resolve().name if dataset else say("Lattices")),
                lexicon=[source.name for source in self.source.lexicon.sources],
                choices=[f"--{name} {v}" for name, v in choices.items() if v is not None],
                report=report,
                lengths=histogram(say("tokens"), [*map(sum, zip_longest(*lengths, fillvalue=0))]),
                notices=notices,
                hues=hues,
                samples=[(each, _picture(each.sample, hues)) for each in chosen],
            )
        return str(page)

    def _repr_html_(self) -> str:
        most = _IN_NOTEBOOK if self.limit is None else self.limit
        chosen = list(islice(self.located(), most + 1))
        hues = self._hues(chosen)
        pictures = [(each.caption, _picture(each.sample, hues)) for each in chosen[:most]]
        note = f"The first {most}; choose others with grep or limit." * (len(chosen) > most)
        return str(render("drawing/notebook.html", pictures=pictures, note=note))

    def _for_a_page(self) -> tuple[list[Located], list[str]]:
        """The samples that fit, and a notice for each split that does not.

        Each split has a budget of its own, so that a large train leaves room for dev and test.
        """
        if self.limit is not None:
            return list(self.located()), []
        chosen, notices = [], []
        for part in [replace(self, split=split) for split in self.splits] or [self]:
            tokens = 0
            for count, each in enumerate(part.located()):
                if count >= MAX_SAMPLES or tokens >= MAX_TOKENS:
                    whole = part.split or say("the input")
                    notices.append(
                        say("Only the first {:,} samples of {} are listed.", count, whole)
                    )
                    break
                chosen.append(each)
                tokens += len(each.sample.text) + len(each.sample.words)
        return chosen, notices

    def _hues(self, chosen: Sequence[Located]) -> dict[str, int]:
        labels = {entity.label for each in chosen for entity in each.sample.entities or ()}
        if isinstance(self.source, Dataset):
            labels.update(*map(self.source.entity_types, self.source.splits))
        return label_hues(labels)


def _picture(sample: Sample, hues: Mapping[str, int]) -> str:
    return lattice_picture(sample.text, sample.entities or (), sample.words, hues)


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
    return Inspection(Matching(documents, lexicon), None, index, grep, limit)
