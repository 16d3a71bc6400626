"""The documents to tag or score: those of a corpus file, or of one split of a dataset or corpus."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from lattice.corpus.discovery.splits import find_splits
from lattice.corpus.documents import Document, chunks
from lattice.corpus.formats.reader import Purpose
from lattice.corpus.options import ReadOptions
from lattice.corpus.reading import read_in_parts
from lattice.dataset.manifest import DATASET
from lattice.errors import Hint, LatticeError, no_effect
from lattice.io.files import StrPath

if TYPE_CHECKING:
    from lattice.dataset.dataset import Dataset

log = logging.getLogger(__name__)

Parts = Iterator[list[Document]]


class Splits:
    """A dataset, or a corpus's file, folder or archive. Labels need be read only if `labelled`."""

    def __init__(self, source: "StrPath | Dataset", options: ReadOptions, labelled: bool) -> None:
        self._options, self._labelled = options, labelled
        self._dataset: Dataset | None = None
        self._files: dict[str, list[StrPath]] = {}
        self.path = source if isinstance(source, str | PathLike) else source.path
        if (Path(self.path) / DATASET.record).is_file():
            from lattice.dataset import dataset  # pyarrow is slow to load

            self._dataset = dataset.Dataset(self.path)
            for name in filter(vars(options).get, vars(options)):
                log.warning(no_effect(name, "on a dataset, which is already read"))
        else:
            with suppress(LatticeError):  # no name says a split; reading reports any other fault
                self._files = dict(find_splits([self.path], options=options))
        held = self._dataset.splits if self._dataset else self._files
        self._names = [name for name in ("test", "dev", "train") if name in held]

    def choose(self, split: str | None) -> str | None:
        """The default is test, else dev, else train; if `labelled`, the first that has labels.

        None stands for all of a corpus that has no two splits.
        """
        if split and not self._dataset and split not in self._names:
            cause = f"not a dataset, and no file in it is named as a {split} split"
            hint = Hint("Name the split's own file, without {split}.", split=...)
            raise LatticeError(cause, hint, self.path)
        if not split and (self._dataset or self._names[1:]):
            suitable = filter(self._has_labels, self._names) if self._labelled else iter(())
            log.info("Taking the %s split.", split := next(suitable, self._names[0]))
        return split

    def parts(self, split: str | None) -> Parts:
        """The documents, some at a time."""
        if self._dataset and split:
            return chunks(self._dataset.documents(split))
        paths = self._files[split] if split else [self.path]
        purpose: Purpose = "read" if self._labelled else "tag"
        return chain.from_iterable(read_in_parts(path, self._options, purpose) for path in paths)

    def gold(self, split: str | None) -> Iterator[Document]:
        """The labelled documents that have any text. There must be one."""
        seen: Counter[bool] = Counter()
        for document in chain.from_iterable(self.parts(split)):
            if document.text:
                seen[labelled := document.entities is not None] += 1
                if labelled:
                    yield document
        if not seen[True]:
            hint = "Give labelled data, or use `lattice predict` on this."
            raise LatticeError("it holds no labelled document to score", hint, self.path)
        if seen[False]:
            log.warning("Documents with no labels, which are not scored: %d", seen[False])

    def train_mentions(self, scored: str | None) -> set[str]:
        """The strings of train's gold entities; none if there is no train beside `scored`."""
        if scored in (None, "train") or "train" not in self._names:
            return set()
        documents = chain.from_iterable(self.parts("train"))
        return {d.text[e.start : e.end] for d in documents for e in d.entities or ()}

    def _has_labels(self, split: str) -> bool:
        if self._dataset:
            return self._dataset.labelled(split)
        return any(document.entities is not None for document in next(self.parts(split), ()))
