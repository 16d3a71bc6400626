"""The ways in which files count a span's offsets, checked against the span's own text."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from lattice.corpus.diagnostics import FIX_SPANS, quoted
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


class Conventions(NamedTuple):
    """How one file counts, where its records do not show it."""

    unit: str | None = None  # the `offsets` option
    ccks: Counting = FROM_ONE  # for `start_pos`
    usual: Counting | None = None  # what most of its first records fit


def place(
    text: str, spans: Sequence[Span], expected: Counting, conventions: Conventions
) -> tuple[list[Entity], Counting, list[tuple[str, str]]]:
    """The spans as entities of `text`, the way of counting that fits them best, and the findings.

    Another way than the `expected` one is taken only if the spans' own texts vouch for it, or if
    it alone keeps them within the text.
    """
    in_units = expected._replace(name="in UTF-16 units", utf16=True)
    ways = [in_units if conventions.unit == "utf-16" else expected]
    findings = []
    if all(span.mention for span in spans):
        ways += [in_units, HALF_OPEN, ENDS_INCLUSIVE, FROM_ONE]
    elif conventions.unit is None and _ASTRAL.search(text):
        ways.append(in_units)
        readings = zip(*(converted(text, spans, way) for way in ways), strict=True)
        if pair := next((pair for pair in readings if pair[0] != pair[1]), None):
            one, other = (quoted(text[entity.start : entity.end]) for entity in pair)
            findings.append(("ambiguous_offsets", f"{one} by code points, {other} by UTF-16 units"))
    tried = []
    for way in ways:
        entities = converted(text, spans, way)
        wrong = [pair for pair in zip(spans, entities, strict=True) if not fits(text, *pair)]
        tried.append((wrong, way, entities))
        if not wrong:
            break
    wrong, way, entities = min(tried, key=lambda t: (len(t[0]), t[1] != conventions.usual))
    if way != ways[0]:
        findings.append(("converted_offsets", way.name))
    findings += (("mismatched_spans", _mismatch(text, *pair)) for pair in wrong)
    entities = [entity for entity in entities if entity.start >= 0 and entity.end <= len(text)]
    mentions = (text[entity.start : entity.end] for entity in entities)
    findings += (("padded_spans", quoted(each)) for each in mentions if each != each.strip())
    return entities, way, findings


def converted(text: str, spans: Sequence[Span], way: Counting) -> list[Entity]:
    edges = [(span.start + way.start_shift, span.end + way.end_shift) for span in spans]
    if way.utf16:
        # The unit at which each pair of units begins. Every pair before an offset adds one to it.
        pairs = [found.start() + i for i, found in enumerate(_ASTRAL.finditer(text))]
        edges = [(a - bisect_left(pairs, a), b - bisect_left(pairs, b)) for a, b in edges]
    return [Entity(*edge, span.label) for edge, span in zip(edges, spans, strict=True)]


def fits(text: str, span: Span, entity: Entity) -> bool:
    if not 0 <= entity.start < entity.end <= len(text):
        return False
    if not span.mention:
        return True
    found = text[entity.start : entity.end]
    # Label Studio writes a line feed in a span's text as a backslash and an n.
    return span.mention in (found, found.replace("\n", r"\n"), found.strip())


def _mismatch(text: str, span: Span, entity: Entity) -> str:
    """How a span differs from its own text. If it has none, or is reversed, that is an error."""
    named = f"the {span.label} span {quoted([span.start, span.end])}"
    if entity.start >= entity.end:
        raise LatticeError(f"{named} of {quoted(text)} is empty or reversed", FIX_SPANS)
    if entity.start < 0 or entity.end > len(text):
        cause = f"{named} lies outside its text of {len(text)} characters, {quoted(text)}"
        if not span.mention:
            raise LatticeError(cause, FIX_SPANS)
        return f"{cause}, and is skipped"
    found = quoted(text[entity.start : entity.end])
    return f"{named} covers {found}, but says it is {quoted(span.mention)}"
