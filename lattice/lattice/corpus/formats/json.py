"""JSON: one record per line, an array of records, or records printed over many lines."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import msgspec

from lattice.corpus.diagnostics import quoted
from lattice.corpus.formats.keyed import KeyedReader, Values, conventions_of
from lattice.corpus.formats.reader import (
    MAX_RECORD,
    SAMPLE_BYTES,
    CorpusFile,
    Segment,
    has_content,
    or_text,
    too_long,
)
from lattice.corpus.formats.schemas import TEXT_NAMES, TOKEN_KEYS
from lattice.errors import LatticeError
from lattice.io.headers import role_of
from lattice.io.text import FENCE, decode, split_lines

MAX_NESTING = 100

_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_NOT_SPACE = re.compile(r"[^\s\ufeff]")
_NOT_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++', re.S)
_DOCUMENT_NAME = re.compile(r"\d+|.+\.(?:json|txt)")
_OPENING = re.compile(r"""[\s\[]*\{\s*["'}]|\s*\[\s*\[\s*"[^\n]*\{""")
_ARRAY = re.compile(r'\s*\[[\s\[{]*"(?:[^"\\\n]|\\.)*+"\s*[,:]')
_KEY = re.compile(r"""["'](\w{1,40})["']\s*:""")
_JSON_LINE = re.compile(r'\s*+(?:\{?\s*+"\w+"\s*:|[][{}],?\s*$)')
_JSON_NAME = re.compile(r"\.(?:jsonl?|ndjson)(?:\.\w+)?$", re.I)


@dataclass(frozen=True, kw_only=True)
class Json(KeyedReader):
    format = "json"
    options = ("encoding", "scheme", "offsets", "text_column")
    by_line: bool
    keeps_blanks: bool  # a pipe's every line is answered, so a blank is an empty record

    @classmethod
    def fits(cls, file: CorpusFile) -> bool:
        """Prose may begin with a bracket too, so it takes more: a key, or the file's name."""
        if not file.rows:
            return False
        first, head = file.rows[0].strip(), "\n".join(file.rows)
        wanted = file.options.text_column
        if file.eager:
            keys = _whole_object(first) or {}
            return bool(keys and wanted) or any(map(_is_known, keys))
        has_key = any(key == wanted or _is_known(key) for key in set(_KEY.findall(head)))
        if _JSON_NAME.search(file.name) and (has_key or first[0] in "[{"):
            return True
        if _ARRAY.match(head) or (len(file.rows) > 1 and all(map(_whole_object, file.rows[:3]))):
            return True  # even if no key of theirs is known
        # The start may be damaged, so most of the lines can speak for the file as well.
        like_json = sum(bool(_JSON_LINE.match(row)) for row in file.rows)
        return has_key and (bool(_OPENING.match(head)) or 2 * like_json > len(file.rows))

    @classmethod
    def open(cls, file: CorpusFile) -> "Json":
        first, by_line = first_values(file)
        records = [value for _, value in first if isinstance(value, dict)]
        tasks = [record["data"] for record in records if isinstance(record.get("data"), dict)]
        conventions = conventions_of(file, (key for each in records + tasks for key in each))
        reader = cls(
            labelled=False, conventions=conventions, by_line=by_line, keeps_blanks=file.eager
        )
        return reader.judged(file, first)

    def parts(self, file: CorpusFile, size: int) -> Iterator[Segment]:
        """Unless the file has one record per line, a part holds `line TAB record NUL` for each."""
        if self.by_line:
            yield from file.cut(size)
            return
        held = bytearray()
        for line, source, _ in _Scanner(file.chunks(), file.name).values():
            held += f"{line}\t{source}\0".encode()
            if len(held) >= size:
                yield Segment(bytes(held), 1)
                held.clear()
        if held:
            yield Segment(bytes(held), 1)

    def values(self, part: Segment, file: str) -> Values:
        if self.by_line:
            for line, source in enumerate(split_lines(part.data, file, part.line), part.line):
                source = source.strip().lstrip("\ufeff")
                if source[:1] == "{" or has_content(source) or self.keeps_blanks:
                    yield line, _parsed(source or "{}", file, line)
            return
        for row in part.data.decode().split("\0")[:-1]:
            number, _, source = row.partition("\t")
            value = _parsed(source, file, int(number))
            yield from ((int(number), each) for each in _inner(value, self.conventions.text_key))

    def sources(self, file: CorpusFile, size: int) -> Iterator[tuple[str, Values]]:
        yield from super().sources(file, size)
        for name, data in file.companions.items():
            values = _Scanner(iter([data]), name).values()
            yield name, [(line, each) for line, _, value in values for each in _inner(value, None)]


def first_values(file: CorpusFile) -> tuple[list[tuple[int, Any]], bool]:
    """The first records with their lines, and whether the file has one per line."""
    wanted = file.options.text_column
    rows = [(n, row.strip()) for n, row in file.numbered_rows]
    if rows and not rows[0][1].startswith("["):
        whole = [(n, value) for n, row in rows if (value := _whole_object(row)) is not None]
        opening = sum(row.startswith("{") and row != "{" for _, row in rows)
        if 2 * opening > len(rows) and any(_inner(v, wanted)[0] is v for _, v in whole):
            return whole, True
    values: list[tuple[int, Any]] = []
    held = 0
    for line, source, value in _Scanner(file.look_ahead(), file.name).values():
        values += ((line, each) for each in _inner(value, wanted))
        held += len(source)
        if held > SAMPLE_BYTES // 4:
            break
    return values, False


def _is_known(key: str) -> bool:
    return key in (*TOKEN_KEYS, "entities") or bool(role_of(key, {"text": "|".join(TEXT_NAMES)}))


def _inner(value: Any, wanted: str | None) -> list[Any]:
    """The records in a value: itself, unless it is {"data": [records]} or {name: text}."""
    if not isinstance(value, dict) or not value or wanted in value:
        return [value]
    if all(isinstance(v, str) and _DOCUMENT_NAME.fullmatch(k) for k, v in value.items()):
        return [{"id": name, "text": text} for name, text in value.items()]
    for key in ("data", "records", "examples", "documents", "items"):
        match value.get(key):
            case [dict(), *_] as records if not any(map(_is_known, value.keys() - {key})):
                return list(records)
    return [value]


def _whole_object(line: str) -> dict[str, Any] | None:
    line = line.strip().lstrip("\ufeff")
    with suppress(LatticeError):
        return dict(_parsed(line, "", 1)) if line[:1] + line[-1:] == "{}" else None
    return None


def _parsed(source: str, file: str, line: int) -> Any:
    try:
        try:
            value = msgspec.json.decode(source)
        except msgspec.DecodeError:  # it is quicker, but takes no NaN, bare tab or half a pair
            value = _DECODER.decode(source)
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
    return LatticeError(cause, or_text("Fix the record."), file, line)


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
            if not self._in_array and (fence := FENCE.match(self._text, self._at)):
                self._move_to(fence.end())
            elif mark == ("]" if self._in_array else "["):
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
                if len(source) > MAX_RECORD // 4 and len(source.encode()) > MAX_RECORD:
                    raise too_long(self._file, self._line)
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
                if cut and self._held() > MAX_RECORD:
                    raise too_long(self._file, self._line) from None
                if not cut or not self._read_more():
                    raise _invalid(error, self._file, line) from None
            except (ValueError, RecursionError) as error:
                raise _invalid(error, self._file, self._line) from None

    def _read_more(self) -> bool:
        """At least double what is held, so that a long record is parsed only a few times."""
        rest = self._text[self._at :]
        data, held = bytearray(self._undecoded), self._held()
        for chunk in self._chunks:
            data += chunk
            if len(data) > min(held, MAX_RECORD - held):
                break
        ended = len(data) == len(self._undecoded)
        try:
            text, used = codecs.utf_8_decode(data, "strict", ended)
        except UnicodeDecodeError:
            decode(bytes(data), self._file, self._line + rest.count("\n"))  # raises, with the line
            raise
        self._text, self._at, self._undecoded = rest + text, 0, bytes(data[used:])
        return not ended

    def _held(self) -> int:
        return len(self._text[self._at :].encode())

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._at, position)
        self._at = position

    def _error(self, message: str) -> LatticeError:
        return _invalid(json.JSONDecodeError(message, self._text, self._at), self._file, self._line)
