"""JSON: one record per line, an array of records, or records printed over many lines."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lattice.corpus.diagnostics import Diagnostics
from lattice.corpus.documents import Document
from lattice.corpus.formats.json_values import Scanner, parsed, whole_object
from lattice.corpus.formats.offsets import Counting
from lattice.corpus.formats.reader import SAMPLE_BYTES, CorpusFile, Segment
from lattice.corpus.formats.records import RecordReader, first_records, judge
from lattice.corpus.formats.schemas import read_record
from lattice.corpus.formats.spans import ccks_counting
from lattice.io.text import split_lines

_DOCUMENT_NAME = re.compile(r"\d+|.+\.(?:json|txt)")


@dataclass(frozen=True, kw_only=True)
class Json(RecordReader):
    format = "json"
    by_line: bool
    keeps_blanks: bool  # on a pipe every line is answered, so a blank one is an empty record
    ccks: Counting

    @classmethod
    def open(cls, file: CorpusFile) -> "Json":
        values, by_line = _first_values(file)
        ccks = ccks_counting([value for _, value in values])
        records = first_records(values, lambda value: read_record(value, ccks), file.name)
        return cls(by_line=by_line, keeps_blanks=file.eager, ccks=ccks, **judge(records))

    def segments(self, file: CorpusFile, size: int) -> Iterator[Segment]:
        """Unless the file has one record per line, segments hold `line TAB record NUL` for each."""
        if self.by_line:
            yield from file.cut(size)
            return
        rows: list[str] = []
        held = 0
        for line, source, _ in Scanner(file.chunks(), file.name).values():
            rows.append(f"{line}\t{source}\0")
            held += len(source)
            if held >= size // 2:  # characters, of up to three bytes each
                yield Segment("".join(rows).encode(), 1)
                rows, held = [], 0
        if rows:
            yield Segment("".join(rows).encode(), 1)

    def documents(self, segment: Segment, diagnostics: Diagnostics) -> Sequence[Document]:
        def values() -> Iterator[tuple[int, Any]]:
            for line, source in self._sources(segment, diagnostics.file):
                for value in _unwrapped(parsed(source, diagnostics.file, line)):
                    yield line, value

        return self.collect(values(), lambda value: read_record(value, self.ccks), diagnostics)

    def _sources(self, segment: Segment, file: str) -> Iterable[tuple[int, str]]:
        if self.by_line:
            lines = enumerate(split_lines(segment.data, file, segment.line), segment.line)
            if self.keeps_blanks:
                return ((number, line.strip() or "{}") for number, line in lines)
            return (row for row in lines if row[1].strip().strip("\ufeff"))
        rows = (row.partition("\t") for row in segment.data.decode().split("\0")[:-1])
        return ((int(line), source) for line, _, source in rows)


def _first_values(file: CorpusFile) -> tuple[list[tuple[int, Any]], bool]:
    """The first records with their lines, and whether the file has one a line."""
    rows = [(n, row.strip()) for n, row in enumerate(file.sample, file.first_line) if row.strip()]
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
