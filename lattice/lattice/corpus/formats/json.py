"""JSON: a record a line, an array of records, or records printed over many lines."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from lattice.corpus.documents import Document
from lattice.corpus.layouts import MAX_RECORD, SAMPLE_BYTES, CorpusFile, Layout, Part, too_long
from lattice.corpus.notes import Notes, quoted
from lattice.corpus.offsets import Counting
from lattice.corpus.records import Record, RecordLayout, judge
from lattice.corpus.shapes import TEXT_KEYS, TOKEN_KEYS, ccks_counting, read_record
from lattice.errors import LatticeError
from lattice.io.text import decode, split_lines

MAX_NESTING = 100

_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_OPENING = re.compile(r"""[\s\[]*\{\s*["'}]|\s*\[\s*\[\s*"[^\n]*\{""")
_ARRAY = re.compile(r'\s*\[[\s\[{]*"(?:[^"\\\n]|\\.)*+"\s*[,:]')
_TEXT_KEY = re.compile(rf"""["'](?:{"|".join(TEXT_KEYS + TOKEN_KEYS)})["']\s*:""")
_JSON_LINE = re.compile(r'\s*+(?:\{?\s*+"\w+"\s*:|[][{}],?\s*$)')
_JSON_NAME = re.compile(r"\.(?:jsonl?|ndjson)(?:\.\w+)?$", re.I)
_NOT_SPACE = re.compile(r"[^\s\ufeff]")
_NOT_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++', re.S)
_DOCUMENT_NAME = re.compile(r"\d+|.+\.(?:json|txt)")


@dataclass(frozen=True, kw_only=True)
class Json(RecordLayout):
    format = "json"
    by_line: bool
    keeps_blanks: bool  # on a pipe every line is answered, so a blank one is an empty record
    ccks: Counting

    def parts(self, file: CorpusFile, size: int) -> Iterator[Part]:
        """Unless the file has a record a line, parts hold `line TAB record NUL` for each."""
        if self.by_line:
            yield from file.cut(size)
            return
        rows: list[str] = []
        held = 0
        for line, source, _ in _Scanner(file.chunks(), file.name).values():
            rows.append(f"{line}\t{source}\0")
            held += len(source)
            if held >= size // 2:  # characters, of up to three bytes each
                yield Part("".join(rows).encode(), 1)
                rows, held = [], 0
        if rows:
            yield Part("".join(rows).encode(), 1)

    def documents(self, part: Part, notes: Notes) -> Sequence[Document]:
        def values() -> Iterator[tuple[int, Any]]:
            for line, source in self._sources(part, notes.file):
                for value in _unwrapped(_parsed(source, notes.file, line)):
                    yield line, value

        return self.collect(values(), lambda value: read_record(value, self.ccks), notes)

    def _sources(self, part: Part, file: str) -> Iterable[tuple[int, str]]:
        if self.by_line:
            lines = enumerate(split_lines(part.data, file, part.line), part.line)
            if self.keeps_blanks:
                return ((number, line.strip() or "{}") for number, line in lines)
            return (row for row in lines if _NOT_SPACE.search(row[1]))
        rows = (row.partition("\t") for row in part.data.decode().split("\0")[:-1])
        return ((int(line), source) for line, _, source in rows)


def detect(file: CorpusFile, forced: bool) -> Layout | None:
    if not forced and not _looks_like_json(file):
        return None
    values, by_line = _first_values(file)
    ccks = ccks_counting([value for _, value in values])
    fields = judge(_first_records(values, ccks, file.name))
    return Json(by_line=by_line, keeps_blanks=file.eager, ccks=ccks, **fields)


def _first_values(file: CorpusFile) -> tuple[list[tuple[int, Any]], bool]:
    """The first records with their lines, and whether the file has one a line."""
    rows = [(n, row.strip()) for n, row in enumerate(file.sample, file.first_line) if row.strip()]
    if rows and not rows[0][1].startswith("["):
        whole = [(n, value) for n, row in rows if (value := _whole_object(row)) is not None]
        if whole and 2 * sum(row.startswith("{") and row != "{" for _, row in rows) > len(rows):
            return [(n, each) for n, value in whole for each in _unwrapped(value)], True
    values: list[tuple[int, Any]] = []
    held = 0
    for line, source, value in _Scanner(file.look_ahead(), file.name).values():
        values += ((line, each) for each in _unwrapped(value))
        held += len(source)
        if held > SAMPLE_BYTES // 4:
            break
    return values, False


def _first_records(values: list[tuple[int, Any]], ccks: Counting, file: str) -> list[Record]:
    records: list[Record] = []
    for line, value in values:
        try:
            records.append(read_record(value, ccks))
        except LatticeError as error:
            # After a sound record, an odd one is damage rather than a file of another kind.
            kind = LatticeError if records else type(error)
            raise kind(error.cause, error.hint, file, line) from None
    return records


def _looks_like_json(file: CorpusFile) -> bool:
    """Prose may begin with a bracket too, so it takes more: a key, or the file's name."""
    if not file.rows:
        return False
    first, head = file.rows[0].strip(), "\n".join(file.rows)
    if file.eager:
        value = _whole_object(first) or {}
        return any(isinstance(value.get(key), str | list | dict) for key in TEXT_KEYS + TOKEN_KEYS)
    has_key = bool(_TEXT_KEY.search(head)) or '"entities"' in head
    if _JSON_NAME.search(file.name) and (has_key or first[0] in "[{"):
        return True
    if _ARRAY.match(head) or (len(file.rows) > 1 and all(map(_whole_object, file.rows[:3]))):
        return True  # even if no key of theirs is known
    # The start may be damaged, so most of the lines can speak for the file as well.
    like_json = sum(bool(_JSON_LINE.match(row)) for row in file.rows)
    return has_key and (bool(_OPENING.match(head)) or 2 * like_json > len(file.rows))


def _whole_object(line: str) -> dict[str, Any] | None:
    with suppress(LatticeError):
        if isinstance(value := _parsed(line, "", 1), dict):
            return value
    return None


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


def _parsed(source: str, file: str, line: int) -> Any:
    try:
        value = _DECODER.decode(source.lstrip("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise _invalid(error, file, line) from None
    _check_nesting(source, file, line)
    return value


def _check_nesting(source: str, file: str, line: int) -> None:
    if source.count("[") + source.count("{") > MAX_NESTING:
        steps = (1 if bracket in "[{" else -1 for bracket in _NOT_BRACKET.sub("", source))
        if max(accumulate(steps), default=0) > MAX_NESTING:
            raise _invalid(RecursionError(), file, line)


def _invalid(error: Exception, file: str, line: int) -> LatticeError:
    if isinstance(error, RecursionError):
        cause = f"JSON nested deeper than the limit of {MAX_NESTING} levels"
    elif isinstance(error, json.JSONDecodeError):
        rest = error.doc[error.pos : error.pos + 30]
        where = f"at {quoted(rest)}" if rest else "where it ends, so it may be cut short"
        cause = f"not valid JSON: {error.msg.removesuffix(' at').lower()} {where}"
    else:
        cause = "not valid JSON: a number has thousands of digits"
    hint = "Mend the record; or, if this file is plain text, add --format text."
    return LatticeError(cause, hint, file, line)


class _Scanner:
    """Finds a file's values one by one, inside a top-level array or not, in little memory."""

    def __init__(self, chunks: Iterator[bytes], file: str) -> None:
        self._in_array = False
        self._chunks = chunks
        self._file = file
        self._undecoded = b""  # the start of a character that the last chunk cut
        self._text = ""
        self._at = 0
        self._line = 1  # of `_at`

    def values(self) -> Iterator[tuple[int, str, Any]]:
        """Each value's line, its source and itself."""
        expects_comma = False
        while mark := self._next_mark():
            if mark == ("]" if self._in_array else "["):
                self._in_array, expects_comma = not self._in_array, False
                self._at += 1
            elif expects_comma:
                if mark != ",":
                    raise self._error("Expecting a comma")
                expects_comma = False
                self._at += 1
            else:
                value, end = self._value()
                source = self._text[self._at : end]
                _check_nesting(source, self._file, self._line)
                if "\0" in source:
                    raise self._error("A NUL character in the record")
                yield self._line, source, value
                self._move_to(end)
                expects_comma = self._in_array
        if self._in_array:
            raise self._error("The array is not closed")

    def _next_mark(self) -> str:
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            self._move_to(len(self._text))
            if not self._read_more():
                return ""
        self._move_to(found.start())
        return found[0]

    def _value(self) -> tuple[Any, int]:
        while True:
            try:
                return _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                # Only a fault at the very end, or in an open string, can be for want of text.
                cut = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                line = self._line + self._text.count("\n", self._at, error.pos)
                if cut and len(self._text) - self._at > MAX_RECORD:
                    raise too_long(self._file, self._line) from None
                if not cut or not self._read_more():
                    raise _invalid(error, self._file, line) from None
            except (ValueError, RecursionError) as error:
                raise _invalid(error, self._file, self._line) from None

    def _read_more(self) -> bool:
        """At least double what is held, so that a long record is parsed only a few times."""
        rest = self._text[self._at :]
        data = bytearray(self._undecoded)
        for chunk in self._chunks:
            data += chunk
            if len(data) > min(len(rest), MAX_RECORD - len(rest)):
                break
        ended = len(data) == len(self._undecoded)
        try:
            text, used = codecs.utf_8_decode(data, "strict", ended)
        except UnicodeDecodeError:
            decode(bytes(data), self._file, self._line + rest.count("\n"))  # raises, with the line
            raise
        self._text, self._at, self._undecoded = rest + text, 0, bytes(data[used:])
        return not ended

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._at, position)
        self._at = position

    def _error(self, message: str) -> LatticeError:
        return _invalid(json.JSONDecodeError(message, self._text, self._at), self._file, self._line)
