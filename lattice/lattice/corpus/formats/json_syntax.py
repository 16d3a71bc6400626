"""JSON's values out of a file's bytes, one at a time, and what to say of those that are broken."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any

import msgspec

from lattice.corpus.diagnostics import quoted
from lattice.corpus.formats.reader import MAX_RECORD, or_text, too_long
from lattice.errors import LatticeError
from lattice.io.text import FENCE

MAX_NESTING = 100

_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_NOT_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++', re.S)
_BETWEEN = re.compile(rf"(?:\s|\xef\xbb\xbf|{FENCE.pattern})++", re.ASCII)  # values


def loaded(source: str, file: str, line: int) -> Any:
    try:
        try:
            value = msgspec.json.decode(source)
        except msgspec.DecodeError:  # it is quicker, but takes no NaN, bare tab or half a pair
            value = _DECODER.decode(source)
    except (ValueError, RecursionError) as error:
        raise _invalid(error, file, line) from None
    if source.count("[") + source.count("{") > MAX_NESTING:
        steps = (1 if bracket in "[{" else -1 for bracket in _NOT_BRACKET.sub("", source))
        if max(accumulate(steps), default=0) > MAX_NESTING:
            raise _invalid(RecursionError(), file, line)
    return value


def whole_object(line: str) -> dict[str, Any] | None:
    line = line.strip().lstrip("\ufeff")
    with suppress(LatticeError):
        return dict(loaded(line, "", 1)) if line[:1] + line[-1:] == "{}" else None
    return None


def scan(chunks: Iterator[bytes], file: str) -> Iterator[tuple[int, bytes]]:
    """The line and the source of each value, inside a top-level array or not, in little memory.

    The bytes are held as Latin-1, in which a value ends where it does in UTF-8. So a chunk may end
    within a character.
    """
    text, at, line = "", 0, 1
    in_array = expects_comma = False

    def read_more() -> bool:
        """At least double what is held, so that a long record is parsed only a few times."""
        nonlocal text, at
        data, unparsed = bytearray(), len(text) - at
        while len(data) <= min(unparsed, MAX_RECORD - unparsed) and (chunk := next(chunks, b"")):
            data += chunk
        if data:
            text, at = text[at:] + data.decode("latin-1"), 0
        return bool(data)

    while at < len(text) or read_more():
        end = at + 1
        try:
            if space := _BETWEEN.match(text, at):
                end = space.end()
            elif text[at] == ("]" if in_array else "["):
                in_array, expects_comma = not in_array, False
            elif expects_comma and text[at] != ",":
                raise json.JSONDecodeError("Expecting a comma", text, at)
            elif expects_comma:
                expects_comma = False
            else:
                end, expects_comma = _DECODER.raw_decode(text, at)[1], in_array
                if end - at > MAX_RECORD:
                    raise too_long(file, line)
                yield line, text[at:end].encode("latin-1")
        except json.JSONDecodeError as error:
            # Only a fault at the very end, or in an open string, can be for want of text.
            is_cut = error.pos > len(text) - 16 or error.msg.startswith("Unterminated")
            if is_cut and len(text) - at > MAX_RECORD:
                raise too_long(file, line) from None
            if is_cut and read_more():
                continue
            rest = text[error.pos : error.pos + 90].encode("latin-1").decode(errors="ignore")
            line += text.count("\n", at, error.pos)
            raise _invalid(json.JSONDecodeError(error.msg, rest, 0), file, line) from None
        except (ValueError, RecursionError) as error:
            raise _invalid(error, file, line) from None
        line, at = line + text.count("\n", at, end), end
    if in_array:
        raise _invalid(json.JSONDecodeError("The array is not closed", "", 0), file, line)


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
