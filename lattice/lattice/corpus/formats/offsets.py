"""The ways in which files count a span's offsets, checked against the span's own text."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from lattice.corpus.diagnostics import quoted
from lattice.corpus.documents import Entity
from lattice.errors import LatticeError

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


class Span(NamedTuple):
    """A span as its file gives it."""

    start: int
    end: int
    label: str
    mention: str | None  # its own text


class Counting(NamedTuple):
    name: str
    start_shift: int  # what to add to the file's offsets, to make them half-open from 0
    end_shift: int
    utf16: bool = False  # as JavaScript counts: an emoji is two


HALF_OPEN = Counting("from 0", 0, 0)
ENDS_INCLUSIVE = Counting("with inclusive ends", 0, 1)
FROM_ONE = Counting("from 1", -1, 0)


def place(text: str, spans: Sequence[Span], expected: Counting) -> tuple[list[Entity], Counting]:
    """The spans as entities of `text`, and the way of counting under which they all fit.

    Another way than the `expected` one is taken only if every span's own text vouches for it.
    """
    if not spans:
        return [], expected
    ways = [expected]
    if all(span.mention for span in spans):
        in_units = expected._replace(name="in UTF-16 units", utf16=True)
        ways += [in_units, HALF_OPEN, ENDS_INCLUSIVE, FROM_ONE]
    misfits = []
    for way in ways:
        entities = _converted(text, spans, way)
        wrong = [pair for pair in zip(spans, entities, strict=True) if not _fits(text, *pair)]
        if not wrong:
            return entities, way
        misfits.append(wrong)
    raise _misfit(text, *min(misfits, key=len)[0])  # under the way that fits best


def _converted(text: str, spans: Sequence[Span], way: Counting) -> list[Entity]:
    edges = [(span.start + way.start_shift, span.end + way.end_shift) for span in spans]
    if way.utf16:
        # The unit at which each pair of units begins. Every pair before an offset adds one to it.
        pairs = [found.start() + i for i, found in enumerate(_ASTRAL.finditer(text))]
        edges = [(a - bisect_left(pairs, a), b - bisect_left(pairs, b)) for a, b in edges]
    return [Entity(*edge, span.label) for edge, span in zip(edges, spans, strict=True)]


def _fits(text: str, span: Span, entity: Entity) -> bool:
    if not 0 <= entity.start < entity.end <= len(text):
        return False
    if not span.mention:
        return True
    found = text[entity.start : entity.end]
    # Label Studio writes a line feed in a span's text as a backslash and an n.
    return span.mention in (found, found.replace("\n", r"\n"), found.strip())


def _misfit(text: str, span: Span, entity: Entity) -> LatticeError:
    named = f"the {span.label} span {quoted([span.start, span.end])}"
    hint = "Fix the span: docs/formats.md says how each shape counts its offsets."
    if _ASTRAL.search(text):
        hint += " They may be in UTF-16 units, where an emoji counts twice."
    if entity.start >= entity.end:
        return LatticeError(f"{named} of {quoted(text)} is empty or reversed", hint)
    if entity.start < 0 or entity.end > len(text):
        cause = f"{named} lies outside its text of {len(text)} characters, {quoted(text)}"
        return LatticeError(cause, hint)
    found = quoted(text[entity.start : entity.end])
    return LatticeError(f"{named} covers {found}, but says it is {quoted(span.mention)}", hint)
