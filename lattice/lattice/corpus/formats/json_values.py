"""The JSON values in a text, parsed within the limits on length and nesting."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any

from lattice.corpus.diagnostics import quoted
from lattice.corpus.formats.reader import MAX_RECORD, or_text, too_long
from lattice.errors import LatticeError
from lattice.io.text import FENCE, decode

MAX_NESTING = 100

_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_NOT_SPACE = re.compile(r"[^\s\ufeff]")
_NOT_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++', re.S)


def whole_object(line: str) -> dict[str, Any] | None:
    with suppress(LatticeError):
        if isinstance(value := parsed(line, "", 1), dict):
            return value
    return None


def parsed(source: str, file: str, line: int) -> Any:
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
    return LatticeError(cause, or_text("Fix the record."), file, line)


class Scanner:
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
