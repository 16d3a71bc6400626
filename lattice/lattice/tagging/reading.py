"""The documents to tag or score: those of a corpus file, or of one split of a dataset or corpus."""

import logging
from collections.abc import Callable, Collection, Iterator
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from lattice.corpus.documents import Document, chunks
from lattice.corpus.options import ReadOptions
from lattice.dataset.manifest import DATASET
from lattice.errors import Hint, LatticeError, no_effect
from lattice.io.files import StrPath

if TYPE_CHECKING:
    from lattice.dataset.dataset import Dataset

log = logging.getLogger(__name__)

Parts = Iterator[list[Document]]


def parts_of(
    source: "StrPath | Dataset", split: str | None, options: ReadOptions, *, labelled: bool = False
) -> Parts:
    """The documents, some at a time.

    The default split is test, else dev, else train; with `labelled`, the first that has labels.
    """
    if isinstance(source, str | PathLike) and not (Path(source) / DATASET.record).is_file():
        return _of_corpus(source, split, options, labelled)
    from lattice.dataset.dataset import Dataset  # pyarrow is slow to load

    for name in filter(vars(options).get, vars(options)):
        log.warning(no_effect(name, "on a dataset, which is already read"))
    dataset = source if isinstance(source, Dataset) else Dataset(source)
    split = split or _default(dataset.splits, lambda name: not labelled or dataset.labelled(name))
    return chunks(dataset.documents(split))


def _of_corpus(source: StrPath, split: str | None, options: ReadOptions, labelled: bool) -> Parts:
    """A folder or archive of several splits gives one of them, as its dataset would."""
    from lattice.corpus.discovery.splits import find_splits
    from lattice.corpus.reading import read_in_parts

    try:
        splits = find_splits([source], options=options)
    except LatticeError:  # no name says a split; reading reports any other fault
        splits = {}
    if split and split not in splits:
        cause = f"not a dataset, and no file in it is named as a {split} split"
        hint = Hint("Name the split's own file, without {split}.", split=...)
        raise LatticeError(cause, hint, source)
    if not split and len(splits) < 2:
        return read_in_parts(source, options)

    def parts(name: str) -> Parts:
        return chain.from_iterable(read_in_parts(path, options) for path in splits[name])

    def has_labels(name: str) -> bool:
        return any(document.entities is not None for document in next(parts(name), ()))

    return parts(split or _default(splits, lambda name: not labelled or has_labels(name)))


def _default(splits: Collection[str], suits: Callable[[str], bool]) -> str:
    held = [name for name in ("test", "dev", "train") if name in splits]
    split = next(filter(suits, held), held[0])
    log.info("Taking the %s split.", split)
    return split
