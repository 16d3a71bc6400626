"""The documents to tag or score: those of a corpus file, or of one split of a dataset or corpus."""

import logging
from collections.abc import Callable, Collection, Iterator
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from lattice.corpus.discovery.splits import find_splits
from lattice.corpus.documents import Document, chunks
from lattice.corpus.formats.reader import Purpose
from lattice.corpus.options import SPLITS, ReadOptions
from lattice.corpus.reading import read_in_parts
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
    Without it, a file's labels need not be read.
    """
    if isinstance(source, str | PathLike) and not _is_dataset(source):
        return _corpus_parts(source, split, options, labelled)
    for name in filter(vars(options).get, vars(options)):
        log.warning(no_effect(name, "on a dataset, which is already read"))
    dataset = _opened(source)
    split = split or _default(dataset.splits, lambda name: not labelled or dataset.labelled(name))
    return chunks(dataset.documents(split))


def train_beside(source: "StrPath | Dataset", options: ReadOptions) -> Parts:
    """The train split, if the source has it beside another split; else nothing."""
    if isinstance(source, str | PathLike) and not _is_dataset(source):
        splits = _splits_in(source, options)
        for path in splits.get("train", ()) if len(splits) > 1 else ():
            yield from read_in_parts(path, options)
    elif len((dataset := _opened(source)).splits) > 1 and "train" in dataset.splits:
        yield from chunks(dataset.documents("train"))


def _is_dataset(source: StrPath) -> bool:
    return (Path(source) / DATASET.record).is_file()


def _opened(source: "StrPath | Dataset") -> "Dataset":
    from lattice.dataset.dataset import Dataset  # pyarrow is slow to load

    return source if isinstance(source, Dataset) else Dataset(source)


def _splits_in(source: StrPath, options: ReadOptions) -> dict[str, list[StrPath]]:
    try:
        found = find_splits([source], options=options)
    except LatticeError:  # no name says a split; reading reports any other fault
        return {}
    return {name: found[name] for name in SPLITS if name in found}


def _corpus_parts(
    source: StrPath, split: str | None, options: ReadOptions, labelled: bool
) -> Parts:
    """A folder or archive of several splits gives one of them, as its dataset would."""
    splits = _splits_in(source, options)
    purpose: Purpose = "read" if labelled else "tag"
    if split and split not in splits:
        cause = f"not a dataset, and no file in it is named as a {split} split"
        hint = Hint("Name the split's own file, without {split}.", split=...)
        raise LatticeError(cause, hint, source)
    if not split and len(splits) < 2:
        return read_in_parts(source, options, purpose)

    def parts(name: str) -> Parts:
        return chain.from_iterable(read_in_parts(path, options, purpose) for path in splits[name])

    def has_labels(name: str) -> bool:
        return any(document.entities is not None for document in next(parts(name), ()))

    return parts(split or _default(splits, lambda name: not labelled or has_labels(name)))


def _default(splits: Collection[str], suits: Callable[[str], bool]) -> str:
    held = [name for name in ("test", "dev", "train") if name in splits]
    split = next(filter(suits, held), held[0])
    log.info("Taking the %s split.", split)
    return split
