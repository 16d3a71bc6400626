"""A file, folder or archive as the corpus files in it."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path, PurePosixPath

from lattice.corpus.diagnostics import Diagnostics
from lattice.corpus.formats import reader_for, warn_of_idle_options
from lattice.corpus.formats.annotators import subject
from lattice.corpus.formats.json import first_values
from lattice.corpus.formats.reader import (
    CorpusFile,
    NotCorpusError,
    Purpose,
    Reader,
    UnreadLabelsError,
)
from lattice.corpus.options import ReadOptions
from lattice.errors import LatticeError
from lattice.io.archives import STANDARD_INPUT, Member, is_hidden, members
from lattice.io.files import StrPath
from lattice.io.manifests import kind_of
from lattice.io.text import NotTextError, Text

# Files that lie beside corpora and could pass for plain text.
_OTHER_SUFFIXES = {
    *(".py", ".pyc", ".ipynb", ".sh", ".bat", ".js", ".java", ".c", ".cpp", ".r", ".pl"),
    *(".md", ".rst", ".html", ".pdf", ".svg", ".log", ".toml", ".yaml", ".yml", ".ini", ".cfg"),
    *(".vec", ".npy", ".npz", ".pkl", ".pt", ".pth", ".bin", ".safetensors", ".bak", ".lock"),
    ".conf",
}
_OTHER_STEMS = {"readme", "license", "licence", "notice", "makefile"}


@dataclass(frozen=True)
class Selection:
    """Some of the files in an archive or a folder. It stands wherever a path may."""

    path: Path
    entries: frozenset[str]  # relative to `path`

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __str__(self) -> str:
        return os.fspath(self.path / os.path.commonpath(list(self.entries)))


def corpus_files(
    source: StrPath, options: ReadOptions, left_out: Diagnostics, purpose: Purpose = "build"
) -> Iterator[tuple[CorpusFile, Reader]]:
    """The corpus files of `source`, each with its reader. Read each before asking for the next.

    Beside labelled files, a folder's or archive's other files are `left_out`.
    """
    labelled = None  # whether any file is; asked only once an unlabelled one is met
    taken = False
    for file, reader in opened(source, options, purpose):
        if isinstance(reader, Reader) and reader.labelled:
            labelled = True
        elif file.member.entry is None and not is_folder(source):
            if isinstance(reader, LatticeError):
                raise reader
        elif isinstance(reader, Reader | UnreadLabelsError):
            labelled = _has_labels(source, options, purpose) if labelled is None else labelled
            if isinstance(reader, UnreadLabelsError) and not labelled:
                raise reader  # the collection's only labels
            if isinstance(reader, Reader) and labelled:
                reader = NotCorpusError("it has no labels, and other files have")
        if isinstance(reader, Reader):
            if not taken:
                warn_of_idle_options(file, reader)
            taken, left_out.file = True, file.name
            for finding in file.findings:
                left_out.add(*finding)
            yield file, reader
        else:
            left_out.file = file.name
            left_out.add("files_left_out", None, reader.cause)
    if not taken:
        hint = "Give files in one of the formats of docs/formats.md."
        raise LatticeError("holds no corpus file", hint, name_of(source))


def name_of(source: StrPath) -> str:
    return "standard input" if os.fspath(source) == STANDARD_INPUT else str(source)


def is_pipe(file: StrPath) -> bool:
    """Whether a file can be read only once."""
    return os.fspath(file) == STANDARD_INPUT or not Path(file).is_file()


def may_be_corpus(entry: str) -> bool:
    """Whether a file in a folder or archive could be a corpus, going by its relative path."""
    path = PurePosixPath(entry.lower())
    return not (is_hidden(entry) or path.suffix in _OTHER_SUFFIXES or path.stem in _OTHER_STEMS)


def entries_in(folder: Path) -> list[str]:
    """The files under `folder` that may be corpus files, leaving out this product's own output."""
    found: list[str] = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [f for f in folders if not is_hidden(f) and not kind_of(Path(parent, f))]
        paths = (Path(parent, name) for name in files)
        found += (path.relative_to(folder).as_posix() for path in paths if path.is_file())
    return sorted(filter(may_be_corpus, found))


def refuse_output(folder: Path) -> None:
    if kind_of(folder):
        cause = "a folder that flat-lattice wrote, where a corpus is needed"
        raise LatticeError(cause, "Name the corpus files themselves.", folder)


def _members(source: StrPath) -> Iterator[tuple[StrPath, Member]]:
    """Each member, with the file or archive that holds it."""
    chosen = source.entries if isinstance(source, Selection) else None
    if not is_folder(source):
        for member in members(path := brat_text(source)):
            entry = member.entry
            if entry is None or (may_be_corpus(entry) and (chosen is None or entry in chosen)):
                yield path, member
        return
    folder = Path(source)
    refuse_output(folder)
    paths = (folder / entry for entry in (entries_in(folder) if chosen is None else sorted(chosen)))
    for path in dict.fromkeys(map(brat_text, paths)):
        yield from _members(path)


def annotators_in(source: StrPath, options: ReadOptions) -> list[str]:
    """The members of one doccano export: the files whose first records are about the same texts."""
    found = (member for _, member in _members(source))
    heads = {m.name: _subjects(CorpusFile(m, options)) for m in found if is_json_name(m.name)}
    by_id = Counter(each for head in heads.values() for each in head if each[0])
    # With no ids, one text in two files may be chance, so all must be the same.
    alike = Counter(head for head in heads.values() if len(head) > 1)
    return [n for n, head in heads.items() if alike[head] > 1 or any(by_id[s] > 1 for s in head)]


def _subjects(file: CorpusFile) -> frozenset[tuple[str, str]]:
    records = []
    with suppress(LatticeError):  # a fault is reported when the file is read
        records = [value for _, value in first_values(file)[0][:100] if isinstance(value, dict)]
    labelled = (r for r in records if isinstance(r.get("label", r.get("entities")), list))
    return frozenset(filter(None, map(subject, labelled)))


def _files(source: StrPath, options: ReadOptions, purpose: Purpose) -> Iterator[CorpusFile]:
    """The files, each holding the companions that are read with it and not by themselves."""
    annotations = lru_cache(maxsize=1)(lambda path: _brat_annotations(path, options))
    annotators = cache(lambda: annotators_in(source, options))
    for path, member in _members(source):
        file, name = CorpusFile(member, options, purpose), member.name
        if is_pipe(path):
            pass
        elif name[-4:].lower() in (".txt", ".ann") and options.format in (None, "brat", "text"):
            file.companions = annotations(os.fspath(path)).get(name[:-4], {})
            if name in file.companions:
                continue
        elif is_json_name(name) and options.format in (None, "json") and name in annotators():
            if name != annotators()[0]:
                continue
            others = (other for _, other in _members(source) if other.name in annotators()[1:])
            file.companions = {m.name: b"".join(Text(m, options.encoding).blocks()) for m in others}
        yield file


def opened(
    source: StrPath, options: ReadOptions, purpose: Purpose = "build"
) -> Iterator[tuple[CorpusFile, Reader | LatticeError]]:
    """Each file with its reader, or with the reason why it is no corpus."""
    for file in _files(source, options, purpose):
        try:
            yield file, reader_for(file)
        except (NotTextError, NotCorpusError) as error:
            yield file, error


def _has_labels(source: StrPath, options: ReadOptions, purpose: Purpose) -> bool:
    if not is_folder(source) and is_pipe(source):
        cause = "an archive of unlabelled files cannot be read from a pipe"
        raise LatticeError(cause, "Save it, and give the file's name.", name_of(source))
    readers = (reader for _, reader in opened(source, options, purpose))
    return any(isinstance(reader, Reader) and reader.labelled for reader in readers)


def brat_text(path: StrPath) -> StrPath:
    """The text that stands for an .ann file. Any other path stands for itself."""
    return (Path(path).suffix.lower() == ".ann" and _beside(path, ".txt")) or path


def _brat_annotations(path: StrPath, options: ReadOptions) -> dict[str, dict[str, bytes]]:
    """The name and content of each text's .ann file, under the name that the two share."""
    if Path(path).suffix.lower() == ".txt":
        found = members(beside) if (beside := _beside(path, ".ann")) else ()
        return {os.fspath(path)[:-4]: {m.name: CorpusFile(m, options).whole()} for m in found}
    texts, annotations = set(), {}
    for member in members(path):
        stem, suffix = member.name[:-4], member.name[-4:].lower()
        if suffix == ".txt":
            texts.add(stem)
        elif suffix == ".ann":
            annotations[stem] = {member.name: CorpusFile(member, options).whole()}
    return {stem: content for stem, content in annotations.items() if stem in texts}


def _beside(path: StrPath, suffix: str) -> Path | None:
    others = (Path(path).with_suffix(each) for each in (suffix, suffix.upper()))
    return next(filter(Path.is_file, others), None)


def is_json_name(name: str) -> bool:
    return name.lower().endswith((".json", ".jsonl"))


def is_folder(source: StrPath) -> bool:
    return os.fspath(source) != STANDARD_INPUT and Path(source).is_dir()
