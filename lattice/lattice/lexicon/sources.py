"""A vector file or word list, read once into the cache: its words, and its matrix as it stands."""

import os
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice import progress
from lattice.errors import Hint, LatticeError
from lattice.io.archives import members
from lattice.io.files import StrPath
from lattice.io.manifests import FolderFormat
from lattice.lexicon import cache
from lattice.lexicon.arrays import Arrays, ArrayWriter
from lattice.lexicon.formats import bert
from lattice.lexicon.formats.detection import read_member
from lattice.lexicon.formats.entries import MAX_LABELS, MAX_WORD, Entries, ReadLog
from lattice.lexicon.formats.gensim_models import sidecars
from lattice.lexicon.options import FORMATS
from lattice.texts import Floats, Ints, Texts, bounds_of

Paths = StrPath | Sequence[StrPath]
PerFile = str | Sequence[str] | None  # one value for every file, or one for each; "auto" detects

_SOURCE = FolderFormat("lexicon source", "source.json", 2, frozenset(), "lattice build")
# Members of an archive that come with a lexicon and are not part of it.
_PAPERWORK = re.compile(r"(?i)readme|licen[cs]e|copying|notice|changelog|说明|.*\.(md|pdf|html?)$")


@dataclass(frozen=True)
class SourceFile:
    path: Path
    format: str = "auto"
    encoding: str | None = None
    max_words: int | None = None
    skip_bad_rows: bool = False
    title: str = ""  # for a file that is part of something with a better name

    @property
    def name(self) -> str:
        return (self.title or self.path.name).encode(errors="replace").decode()

    def request(self) -> object:
        place = str(self.path.absolute())
        return [place, self.format, self.encoding, self.max_words, self.skip_bad_rows]

    @cached_property
    def stamp(self) -> list[str]:
        if self.path.is_dir():
            hint = "Name the files in it, each with its own option."
            raise LatticeError("a folder, where a lexicon file is needed", hint, self.path)
        if not self.path.exists():
            raise LatticeError("no such file", "Check the path.", self.path)
        return [cache.stamp(path) for path in (self.path, *self.companions())]

    def companions(self) -> list[Path]:
        """Other files that hold part of it."""
        if self.format == "bert":
            return [self.path.with_name(bert.VOCABULARY)]
        return sidecars(self.path) if self.format == "gensim" else []

    def read(self) -> Arrays:
        return cache.cached(_SOURCE, self.request(), self.stamp, [self.path], self._compile)

    def read_words(self) -> Arrays:
        """As `read`, for a file that must hold something."""
        arrays = self.read()
        if not len(arrays["vector-rows"]):
            found = "".join(f": {example['found']}" for example in arrays.fields["examples"][:1])
            hint = "Give word vectors, or a list with one word per line."
            raise LatticeError(f"holds no usable words{found}", hint, self.path)
        return arrays

    def entries(self, log: ReadLog) -> Generator[Entries, None, None]:
        if self.format == "bert":
            log.file, log.format, log.encoding = str(self.path), "bert", "utf-8"
            yield from bert.read_bert(self.path, log)
            return
        for member in members(self.path):
            if member.entry and _PAPERWORK.match(PurePosixPath(member.entry).name):
                continue
            log.file, log.compression = member.name, member.compression
            with progress.task(f"Reading {self.name}", member.size) as advance:
                whole = self.max_words is None
                yield from read_member(member, self.format, self.encoding, log, advance, whole)

    def _compile(self, writer: ArrayWriter) -> dict[str, Any]:
        log = ReadLog(self.skip_bad_rows)
        words = _Words(log, self.max_words)
        try:
            with closing(self.entries(log)) as entries:
                writer.add("vectors", np.float32, words.collect(entries))
        except LatticeError as error:  # opening files is shared with corpora, whose option differs
            hint = error.hint
            if isinstance(hint, Hint) and "encoding" in hint.options:
                options = {f"gaz_{k}" if k == "encoding" else k: v for k, v in hint.options.items()}
                hint = Hint(hint.template.replace("{encoding}", "{gaz_encoding}"), **options)
            raise LatticeError(error.cause, hint, error.file, error.line) from None
        words.write(writer)
        return {
            "format": log.format,
            "encoding": log.encoding,
            "compression": log.compression,
            "dim": words.dim,
            "skipped": dict(log.skipped),
            "repaired": dict(log.repaired),
            "examples": log.examples,
            "doubts": log.doubts,
            **({"labels": list(words.label_ids)} if words.label_ids else {}),
        }


def paths_of(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


def source_files(
    paths: Sequence[Path],
    gaz_format: PerFile = None,
    gaz_encoding: PerFile = None,
    max_words: int | None = None,
    skip_bad_rows: bool = False,
) -> list[SourceFile]:
    formats = _for_each(paths, gaz_format, "gaz_format")
    encodings = _for_each(paths, gaz_encoding, "gaz_encoding")
    if unknown := set(formats) - set(FORMATS):
        hint = f"Choose one of {', '.join(FORMATS)}."
        raise LatticeError(f"unknown lexicon format {unknown.pop()!r}", hint)
    if max_words is not None and max_words < 1:
        raise LatticeError(
            Hint("{max_words} leaves no words", max_words=max_words), "Give 1 or more."
        )
    return [
        SourceFile(path, form, None if coding == "auto" else coding, max_words, skip_bad_rows)
        for path, form, coding in zip(paths, formats, encodings, strict=True)
    ]


def table_files(
    characters: StrPath | None, bigrams: StrPath | None, skip_bad_rows: bool
) -> dict[str, SourceFile]:
    given = {"characters": characters, "bigrams": bigrams}
    file = partial(SourceFile, skip_bad_rows=skip_bad_rows)
    files = {name: file(Path(path)) for name, path in given.items() if path is not None}
    if characters is not None and (found := bert.find_bert(characters)):
        files["characters"] = file(found[0], "bert", title=found[1])
    return files


def _for_each(paths: Sequence[Path], given: PerFile, option: str) -> list[str]:
    values = [given] if isinstance(given, str) else list(given or ["auto"])
    if len(values) not in (1, len(paths)):
        cause = f"{{{option}}} is given {len(values)} times, for {len(paths)} lexicon files"
        hint = "Give it once for all files, or once for each file, where `auto` detects."
        raise LatticeError(Hint(cause, **{option: ...}), hint)
    return values * len(paths) if len(values) == 1 else values


class _Words:
    """Keeps the usable words of a file while its vectors stream past to the disk."""

    def __init__(self, log: ReadLog, max_words: int | None) -> None:
        self.dim: int | None = None
        self._log = log
        self._wanted = max_words
        self._runs = [Texts.of([])]
        self._vector_rows: list[Ints] = []  # per kept word: its row in the matrix, or -1
        self.label_ids: dict[str, int] = {}
        self._labelled: list[Ints] = []  # a row for each label of a kept word: that word, its id

    def collect(self, file: Iterator[Entries]) -> Iterator[Floats]:
        rows = n_vectors = n_kept = 0
        for entries in file:
            if self._wanted is not None and rows + len(entries.lines) > self._wanted:
                entries = entries.slice(0, self._wanted - rows)
            kept = np.flatnonzero(self._usable(entries))
            self._runs.append(entries.words.take(kept))
            if entries.labels:
                self._add_labels([entries.labels[row] for row in kept.tolist()], n_kept)
            n_kept += len(kept)
            if entries.vectors is None:
                self._vector_rows.append(np.full(len(kept), -1, np.int32))
            else:
                self._set_width(entries.vectors.shape[1])
                self._vector_rows.append(kept + n_vectors)
                n_vectors += len(entries.vectors)
                yield entries.vectors
            if (rows := rows + len(entries.lines)) == self._wanted:
                break
        self._check_encoding(rows)

    def write(self, writer: ArrayWriter) -> None:
        lengths = np.concatenate([run.lengths for run in self._runs])
        writer.add("word-codes", np.uint32, (run.codes for run in self._runs))
        writer.add("word-bounds", np.int64, [bounds_of(lengths)])
        writer.add("vector-rows", np.int32, self._vector_rows)
        if self.label_ids:
            writer.add("labels", np.int32, self._labelled)

    def _add_labels(self, labels: Sequence[Sequence[str]], first: int) -> None:
        ids = self.label_ids
        pairs = [
            (word, ids.setdefault(name, len(ids)))
            for word, names in enumerate(labels, first)
            for name in names
        ]
        self._labelled.append(np.array(pairs, np.int32).reshape(-1, 2))
        if len(ids) > MAX_LABELS:
            cause = f"has more than {MAX_LABELS:,} different labels, such as {[*ids][-1][:24]!r}"
            hint = "Check which column is called `label`, or remove it if it holds no labels."
            raise LatticeError(cause, hint, self._log.file)

    def _usable(self, entries: Entries) -> NDArray[np.bool_]:
        words, lengths = entries.words, entries.words.lengths

        def count(chosen: NDArray[np.bool_]) -> Ints:
            return np.diff(bounds_of(chosen.view(np.uint8))[words.bounds])

        blank = count(np.strings.isspace(words.codes.view("U1"))) == lengths
        broken = count(words.codes >> 11 == 0xD800 >> 11) > 0
        usable: NDArray[np.bool_] = ~blank & ~broken & (lengths <= MAX_WORD)
        for row in np.flatnonzero(~usable).tolist():
            [word], line = entries.slice(row, row + 1).words.strings(), int(entries.lines[row])
            if blank[row]:
                self._log.skip("whitespace", line, f"the word {word[:24]!r} is only white space")
            elif broken[row]:
                shown = re.sub("[\ud800-\udfff]", "\ufffd", word[:24])
                self._log.skip("undecodable", line, f"the word {shown!r} has a broken character")
            else:
                cause = f"a word of {len(word):,} characters passes the limit of {MAX_WORD:,}"
                self._log.bad_row(line, cause)
        return usable

    def _set_width(self, dim: int) -> None:
        if self.dim not in (None, dim):
            raise LatticeError(
                f"its vectors have width {dim}, but others in the archive have width {self.dim}",
                "Unpack the archive, and give the one file that you want.",
                self._log.file,
            )
        self.dim = dim

    def _check_encoding(self, rows: int) -> None:
        """A few cut words are usual. Many mean that the file is not what it was taken for."""
        log = self._log
        if (broken := log.skipped["undecodable"]) > max(20, rows // 20):
            raise LatticeError(
                f"{broken:,} of its {rows:,} words are not {log.encoding}",
                Hint("Save all of it in one encoding, or name it with {encoding}.", encoding=...),
                log.file,
            )
