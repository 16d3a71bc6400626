"""JSON: one record per line, an array of records, or records printed over many lines."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import mode
from typing import Any

from lattice.corpus.diagnostics import Diagnostics
from lattice.corpus.documents import Document
from lattice.corpus.formats.joining import Row, grouped, joined
from lattice.corpus.formats.json_values import Scanner, parsed, whole_object
from lattice.corpus.formats.offsets import Conventions
from lattice.corpus.formats.reader import SAMPLE_BYTES, CorpusFile, Segment, has_content
from lattice.corpus.formats.records import Record, RecordReader, first_records, judge
from lattice.corpus.formats.schemas import UIE, read_record
from lattice.corpus.formats.spans import ccks_counting
from lattice.io.text import split_lines

_DOCUMENT_NAME = re.compile(r"\d+|.+\.(?:json|txt)")


@dataclass(frozen=True, kw_only=True)
class Json(RecordReader):
    format = "json"
    by_line: bool = False
    keeps_blanks: bool = False  # a pipe's every line is answered, so a blank is an empty record

    @classmethod
    def open(cls, file: CorpusFile) -> "Json":
        values, by_line = first_values(file)
        conventions = Conventions(file.options.offsets, ccks_counting([v for _, v in values]))
        records = first_records(values, lambda value: read_record(value, conventions), file.name)
        usual = mode([record.counting for record in records if record.counting] or [None])
        repeats = any(r.shape == UIE for r in records) or any(
            isinstance(value, dict) and "annotation_id" in value for _, value in values
        )
        reader = JoinedJson if file.companions or (repeats and not file.eager) else Json
        conventions = conventions._replace(usual=usual)
        return reader(
            by_line=by_line, keeps_blanks=file.eager, conventions=conventions, **judge(records)
        )

    def segments(self, file: CorpusFile, size: int) -> Iterator[Segment]:
        """Unless the file has one record per line, segments hold `line TAB record NUL` for each."""
        if self.by_line:
            return file.cut(size)
        values = Scanner(file.chunks(), file.name).values()
        return _packed((f"{line}\t{source}" for line, source, _ in values), size)

    def documents(self, segment: Segment, diagnostics: Diagnostics) -> Sequence[Document]:
        values = self._values(segment, diagnostics.file)
        return self.collect(values, lambda value: read_record(value, self.conventions), diagnostics)

    def _values(self, segment: Segment, file: str) -> Iterator[tuple[int, Any]]:
        sources: Iterable[tuple[int, str]]
        if not self.by_line:
            rows = (row.partition("\t") for row in _unpacked(segment))
            sources = ((int(line), source) for line, _, source in rows)
        else:
            sources = enumerate(split_lines(segment.data, file, segment.line), segment.line)
        for line, source in sources:
            if has_content(source := source.strip().lstrip("\ufeff")) or self.keeps_blanks:
                yield from ((line, each) for each in _unwrapped(parsed(source or "{}", file, line)))


@dataclass(frozen=True, kw_only=True)
class JoinedJson(Json):
    """Records about one text may stand anywhere in the file and its companions, so all are held."""

    def segments(self, file: CorpusFile, size: int) -> Iterator[Segment]:
        groups = grouped(self.rows(file, size), across_files=bool(file.companions))
        return _packed((json.dumps(rows, default=str) for rows in groups), size)

    def rows(self, file: CorpusFile, size: int) -> Iterator[Row]:
        for segment in super().segments(file, size):
            yield from ((file.name, *row) for row in self._values(segment, file.name))
        for name, data in file.companions.items():
            for line, _, value in Scanner(iter([data]), name).values():
                yield from ((name, line, each) for each in _unwrapped(value))

    def documents(self, segment: Segment, diagnostics: Diagnostics) -> Sequence[Document]:
        groups = map(json.loads, _unpacked(segment))
        return self.collect(((rows[0][1], rows) for rows in groups), self._parse, diagnostics)

    def _parse(self, rows: list[Row]) -> Record:
        read = partial(read_record, conventions=self.conventions)
        return joined([first_records([(line, value)], read, file)[0] for file, line, value in rows])


def _packed(rows: Iterable[str], size: int) -> Iterator[Segment]:
    held = bytearray()
    for row in rows:
        held += f"{row}\0".encode()
        if len(held) >= size:
            yield Segment(bytes(held), 1)
            held.clear()
    if held:
        yield Segment(bytes(held), 1)


def _unpacked(segment: Segment) -> list[str]:
    return segment.data.decode().split("\0")[:-1]


def first_values(file: CorpusFile) -> tuple[list[tuple[int, Any]], bool]:
    """The first records with their lines, and whether the file has one a line."""
    rows = [(n, row.strip()) for n, row in file.numbered_rows]
    if rows and not rows[0][1].startswith("["):
        whole = [(n, value) for n, row in rows if (value := whole_object(row)) is not None]
        if whole and 2 * sum(row.startswith("{") and row != "{" for _, row in rows) > len(rows):
            return [(n, each) for n, value in whole for each in _unwrapped(value)], True
    values: list[tuple[int, Any]] = []
    held = 0
    for line, source, value in Scanner(file.look_ahead(), file.name).values():
        values += ((line, each) for each in _unwrapped(value))
        held += len(source)
        if held > SAMPLE_BYTES // 4:
            break
    return values, False


def _unwrapped(value: Any) -> list[Any]:
    """The records in a value: itself, unless it is {"data": [records]} or {name: text}."""
    if not isinstance(value, dict) or not value or isinstance(value.get("text"), str):
        return [value]
    if all(isinstance(v, str) and _DOCUMENT_NAME.fullmatch(k) for k, v in value.items()):
        return [{"id": name, "text": text} for name, text in value.items()]
    for key in ("data", "records", "examples", "documents", "items"):
        if isinstance(inner := value.get(key), list) and inner and isinstance(inner[0], dict):
            return inner
    return [value]
