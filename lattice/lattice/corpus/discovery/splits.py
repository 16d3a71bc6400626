"""Which files are train, dev and test."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path, PurePosixPath

from lattice.corpus.discovery.files import (
    Selection,
    annotators_in,
    brat_text,
    entries_in,
    is_folder,
    is_json_name,
    is_pipe,
    may_be_corpus,
    opened,
    refuse_output,
)
from lattice.corpus.formats.reader import CORRECTIONS, Reader, UnreadLabelsError
from lattice.corpus.options import SPLITS, ReadOptions
from lattice.errors import Hint, LatticeError
from lattice.io.archives import STANDARD_INPUT, members
from lattice.io.files import StrPath
from lattice.io.manifests import kind_of

log = logging.getLogger(__name__)

_SPLIT_OF = {
    "train": "train",
    "dev": "dev",
    "val": "dev",
    "valid": "dev",
    "validation": "dev",
    "test": "test",
}
_MANY = 8  # a folder's files for one split are listed one by one, up to so many
_MANY_UNNAMED = 32  # so many of its other files are opened, to see whether they have labels
_NAME_THEM = "Name the files with {train}, {dev} and {test}."

Found = list[tuple[str, StrPath]]  # a split, and a source for it
ReaderOf = Callable[[Path], Reader | LatticeError | None]


def find_splits(
    corpus: Sequence[StrPath],
    train: Sequence[StrPath] = (),
    dev: Sequence[StrPath] = (),
    test: Sequence[StrPath] = (),
    ignore: Iterable[StrPath] = (),
    options: ReadOptions | None = None,
    *,
    pool_train: bool = True,
) -> dict[str, list[StrPath]]:
    """Each split's sources, to be given to `slices` or `read_corpus` as they are.

    With nothing named, the current folder is searched, and the result may be empty. `ignore`
    holds what a search must pass over, such as the lexicon and the output folder. Without
    `pool_train`, train files with the same texts are not taken for several annotators' versions.

    Files of corrections belong to no split, whatever their names, unless there is nothing else.
    They are listed under the key "corrections".
    """
    named = [
        (split, path)
        for split, paths in zip(SPLITS, (train, dev, test), strict=True)
        for path in paths
    ]
    given = [*corpus, *train, *dev, *test]
    for path in given:
        if os.fspath(path) != STANDARD_INPUT and not Path(path).exists():
            raise LatticeError("no such file or folder", "Check the path.", path)
    passed = {Path(path).resolve() for path in (*ignore, *train, *dev, *test)}
    options = options or ReadOptions()
    reader_of = cache(partial(_first_reader, options=options))
    folders = filter(is_folder, map(Path, corpus if given else ["."]))
    nearby = (path for folder in folders for path in _listed(folder, passed)[:_MANY_UNNAMED])
    files = dict.fromkeys([*map(Path, given), *nearby])
    corrections = [path for path in files if _holds_corrections(path, reader_of)]
    found = _found(corpus, named, passed, corrections, reader_of)
    if corrections and not found:
        found, corrections = _found(corpus, named, passed, [], reader_of), []
    splits: dict[str, dict[object, StrPath]] = {split: {} for split in SPLITS}
    for split, path in found:
        source = brat_text(path)
        identity = source if isinstance(source, Selection) else Path(source).resolve()
        splits[split].setdefault(identity, source)
    sources = {split: [*each.values()] for split, each in splits.items() if each}
    pooled = (split for split in sources if pool_train or split != "train")
    sources |= {split: _pooled(sources[split], options) for split in pooled}
    return sources | ({CORRECTIONS: [*corrections]} if corrections else {})


def _found(
    corpus: Sequence[StrPath],
    named: Found,
    passed: set[Path],
    corrections: list[Path],
    reader_of: ReaderOf,
) -> Found:
    passed = passed | {path.resolve() for path in corrections}
    found = [] if corpus or named else _in_folder(Path(), passed, reader_of)
    for path in map(Path, corpus):
        if not is_folder(path):
            found += [] if path in corrections else _in_file(path)
        elif inside := _in_folder(path, passed, reader_of):
            found += inside
        elif not (named or corrections):
            cause = "no corpus file here has train, dev, valid, val or test as a part of its name"
            raise LatticeError(cause, _naming(after=" Each also takes a whole folder."), path)
    return found + [(split, path) for split, path in named if Path(path) not in corrections]


def _holds_corrections(path: Path, reader_of: ReaderOf) -> bool:
    with suppress(LatticeError, OSError):  # a fault is reported if the file is read
        reader = None if is_pipe(path) else reader_of(path)
        return isinstance(reader, Reader) and reader.variant == CORRECTIONS
    return False


def _pooled(sources: list[StrPath], options: ReadOptions) -> list[StrPath]:
    """The sources, with the members of an unpacked doccano export as one."""
    files = [s for s in sources if is_json_name(os.fspath(s)) and not is_pipe(s)]
    files = [file for file in files if Path(file).parent == Path(files[0]).parent]
    if len(files) < 2:
        return sources
    pool = Selection(Path(files[0]).parent, frozenset(Path(file).name for file in files))
    if not annotators_in(pool, options):
        return sources
    return [pool, *(source for source in sources if source not in files)]


def _naming(before: str = "", after: str = "") -> Hint:
    return Hint(before + _NAME_THEM + after, train=..., dev=..., test=...)


def _splits_in(name: str) -> set[str]:
    parts = re.findall(r"[a-z]+", name.lower())
    return {_SPLIT_OF[part] for part in parts if part in _SPLIT_OF}


def _split_of(entry: str) -> str | None:
    """The split of a relative path: that of a folder called just so, else its innermost name's."""
    names = PurePosixPath(entry).parts
    folders = [name for name in names[:-1] if name.lower() in _SPLIT_OF]
    for name in reversed(folders or names):
        if said := _splits_in(name):
            return said.pop() if len(said) == 1 else None
    return None


def _by_split(entries: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for entry in entries:
        if split := _split_of(entry):
            groups.setdefault(split, []).append(entry)
    return groups


def _in_file(path: Path) -> Found:
    entries = _archive_entries(path)
    groups, said = _by_split(entries), _splits_in(path.name)
    if len(groups) > 1 or (groups and len(said) != 1):
        if others := [entry for entry in entries if not _split_of(entry)]:
            listed = ", ".join(others[:_MANY]) + (", …" if len(others) > _MANY else "")
            log.warning("%s: left out files whose names say no split: %s", path, listed)
        return [(split, Selection(path, frozenset(group))) for split, group in groups.items()]
    if len(said) > 1:
        raise LatticeError(f"the name says both {' and '.join(sorted(said))}", _naming(), path)
    return [(said.pop() if said else "train", path)]


def _archive_entries(path: Path) -> list[str]:
    if is_pipe(path):
        return []
    return [m.entry for m in members(path) if m.entry and may_be_corpus(m.entry)]


def _listed(folder: Path, passed: set[Path]) -> list[Path]:
    """A folder's own files that may be corpora, and its folders that are named as splits."""

    def is_wanted(path: Path) -> bool:
        is_split = path.name.lower() in _SPLIT_OF and path.is_dir() and not kind_of(path)
        return is_split or (path.is_file() and may_be_corpus(path.name))

    return [
        path
        for path in sorted(folder.iterdir())
        if is_wanted(path) and path.resolve() not in passed
    ]


def _in_folder(folder: Path, passed: set[Path], reader_of: ReaderOf) -> Found:
    refuse_output(folder)
    entries = []
    for path in _listed(folder, passed):
        inside = [f"{path.name}/{entry}" for entry in entries_in(path)]
        entries += inside if path.is_dir() else [path.name]
    entries = [entry for entry in entries if (folder / entry).resolve() not in passed]
    groups = _by_split(entries)
    own = _SPLIT_OF.get(folder.resolve().name.lower())
    if own and len(groups) < 2 and folder != Path():
        groups = {own: entries}
    elif groups:
        _mention_labelled([folder / entry for entry in entries if not _split_of(entry)], reader_of)

    found: Found = []
    for split, group in groups.items():
        if len(group) > _MANY:
            found.append((split, Selection(folder, frozenset(group))))
        else:
            found += ((split, path) for path in _corpora([folder / e for e in group], reader_of))
    return found


def _mention_labelled(paths: list[Path], reader_of: ReaderOf) -> None:
    """Say which of the files that no split takes look like part of the corpus."""
    for path in paths[:_MANY_UNNAMED]:
        with suppress(LatticeError, OSError):  # a folder may hold anything
            if isinstance(reader := reader_of(path), Reader) and reader.labelled:
                cause = "left out: it has labels, but its name gives no one split"
                log.warning(_naming(f"{path}: {cause}. "))


def _corpora(paths: list[Path], reader_of: ReaderOf) -> list[Path]:
    """Of one split's files, the best kind: gold labels, else predictions, else bare text."""
    ranks: dict[Path, int] = {}
    faults: list[LatticeError] = []
    for path in paths:
        if isinstance(reader := reader_of(path), LatticeError):
            faults.append(reader)
        elif reader:
            ranks[path] = reader.labelled * (1 if reader.variant == "predictions" else 2)
    best = max(ranks.values(), default=0)
    for fault in faults:
        if isinstance(fault, UnreadLabelsError) and not best:
            raise fault  # the split's only labels
        log.warning("%s: left out: %s", fault.file, fault.cause)
    for path in (path for path in ranks if ranks[path] < best):
        why = "holds predictions" if ranks[path] else "has no labels"
        log.warning("%s: left out, as it %s and other files of its split have labels", path, why)
    return [path for path in ranks if ranks[path] == best]


def _first_reader(path: Path, options: ReadOptions) -> Reader | LatticeError | None:
    return next((reader for _, reader in opened(path, options)), None)
