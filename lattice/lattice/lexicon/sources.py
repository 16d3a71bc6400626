"""A vector file or word list, read once into the cache: its words, and its matrix as it stands."""

import os
import re
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import Any

from lattice import progress
from lattice.errors import Hint, LatticeError
from lattice.io import hub
from lattice.io.archives import members
from lattice.io.files import StrPath
from lattice.io.manifests import FolderFormat
from lattice.lexicon import cache
from lattice.lexicon.arrays import Arrays, ArrayWriter
from lattice.lexicon.formats import models
from lattice.lexicon.formats.collecting import WordCollector
from lattice.lexicon.formats.detection import read_member
from lattice.lexicon.formats.rows import ListRow, ReadLog, VectorRows
from lattice.lexicon.options import FORMATS
from lattice.lexicon.stored import stored_words
from lattice.texts import Texts

Paths = StrPath | Sequence[StrPath]
PerFile = str | Sequence[str] | None  # one value for every file, or one for each; "auto" detects

_SOURCE = FolderFormat("lexicon source", "source.json", 3, frozenset(), "lattice build")
# Members of an archive that come with a lexicon and are not part of it.
_PAPERWORK = re.compile(r"(?i)readme|licen[cs]e|copying|notice|changelog|说明|.*\.(md|pdf|html?)$")
_MODEL_READERS = {"bert": models.read_bert, "spacy": models.read_pipeline}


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
        if self.format == "spacy":
            return [cache.stamp(self.path / "vocab" / name) for name in models.SPACY_FILES]
        if self.path.is_dir():
            hint = "Name the files in it, each with its own option."
            raise LatticeError("a folder, where a lexicon file is needed", hint, self.path)
        if not self.path.exists():
            hint = "Check the path."
            if "_core_" in self.path.name:
                hint += f" If it is a spaCy pipeline, install it: spacy download {self.path.name}"
            raise LatticeError("no such file", hint, self.path)
        return [cache.stamp(path) for path in (self.path, *self.companions())]

    def companions(self) -> list[Path]:
        """Other files that hold part of it."""
        if self.format == "bert":
            return [self.path.with_name(models.BERT_VOCABULARY)]
        return models.sidecars(self.path) if self.format == "gensim" else []

    def read(self) -> Arrays:
        return cache.cached(_SOURCE, self.request(), self.stamp, [self.path], self._compile)

    def read_words(self) -> Arrays:
        """As `read`, for a file that must hold something."""
        arrays = self.read()
        if not len(arrays["vector-rows"]) and "patterns" not in arrays.fields:
            found = "".join(f": {example['found']}" for example in arrays.fields["examples"][:1])
            hint = "Give word vectors, or a list with one word per line."
            raise LatticeError(f"holds no usable words{found}", hint, self.path)
        return arrays

    def _rows(self, log: ReadLog) -> Generator[ListRow | VectorRows, None, None]:
        if read := _MODEL_READERS.get(self.format):
            log.file, log.format, log.encoding = str(self.path), self.format, "utf-8"
            yield from read(self.path, log)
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
        try:
            return WordCollector(log, self.max_words).write(self._rows(log), writer)
        except LatticeError as error:  # opening files is shared with corpora, whose option differs
            hint = error.hint
            if isinstance(hint, Hint) and "encoding" in hint.options:
                options = {f"gaz_{k}" if k == "encoding" else k: v for k, v in hint.options.items()}
                hint = Hint(hint.template.replace("{encoding}", "{gaz_encoding}"), **options)
            raise LatticeError(error.cause, hint, error.file, error.line) from None


def paths_of(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


def source_files(
    paths: Sequence[Path],
    gaz_format: PerFile = None,
    gaz_encoding: PerFile = None,
    max_words: int | None = None,
    skip_bad_rows: bool = False,
) -> list[SourceFile]:
    formats = for_each(paths, gaz_format, "gaz_format")
    encodings = for_each(paths, gaz_encoding, "gaz_encoding")
    if unknown := set(formats) - set(FORMATS):
        hint = f"Choose one of {', '.join(FORMATS)}."
        raise LatticeError(f"unknown lexicon format {unknown.pop()!r}", hint)
    if max_words is not None and max_words < 1:
        raise LatticeError(
            Hint("{max_words} leaves no words", max_words=max_words), "Give 1 or more."
        )
    files = []
    for path, format, encoding in zip(paths, formats, encodings, strict=True):
        if pipeline := models.find_pipeline(path):
            path, format = pipeline.absolute(), "spacy"
        named = None if encoding == "auto" else encoding
        files.append(SourceFile(hub.local_path(path), format, named, max_words, skip_bad_rows))
    return files


def listed_words(paths: Paths) -> Texts:
    """Every word of these files, repeats and all. A file may be empty."""
    return Texts.joined(stored_words(file.read()) for file in source_files(paths_of(paths)))


def table_files(
    characters: StrPath | None, bigrams: StrPath | None, skip_bad_rows: bool
) -> dict[str, SourceFile]:
    given = {"characters": characters, "bigrams": bigrams}
    file = partial(SourceFile, skip_bad_rows=skip_bad_rows)
    files = {
        name: file(hub.local_path(Path(path))) for name, path in given.items() if path is not None
    }
    if characters is not None and (found := models.find_bert(characters)):
        files["characters"] = file(found[0], "bert", title=found[1])
    return files


def for_each(paths: Sequence[Path], given: PerFile, option: str) -> list[str]:
    values = [given] if isinstance(given, str) else list(given or ["auto"])
    if len(values) not in (1, len(paths)):
        cause = f"{{{option}}} is given {len(values)} times, for {len(paths)} lexicon files"
        hint = "Give it once for all files, or once for each file, where `auto` detects."
        raise LatticeError(Hint(cause, **{option: ...}), hint)
    return values * len(paths) if len(values) == 1 else values
