"""The ways in which files count a span's offsets, checked against the span's own text."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple, Self

from lattice.corpus.diagnostics import FIX_SPANS, quoted
from lattice.corpus.documents import Entity
from lattice.corpus.formats.reader import CorpusFile
from lattice.corpus.mentions import align
from lattice.errors import Hint, LatticeError

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")

Findings = list[tuple[str, str]]  # a kind from `diagnostics.MEANINGS`, and what was found


class Span(NamedTuple):
    """A span as its file gives it."""

    start: int
    end: int
    label: str
    mention: str | None = None  # its own text


class Counting(NamedTuple):
    name: str
    start_shift: int  # what to add to the file's offsets, to make them half-open from 0
    end_shift: int
    utf16: bool = False  # as JavaScript counts: an emoji is two
    proven: bool = False  # the record would not fit in the other unit


HALF_OPEN = Counting("from 0", 0, 0)
ENDS_INCLUSIVE = Counting("with inclusive ends", 0, 1)
FROM_ONE = Counting("from 1", -1, 0)


class Conventions(NamedTuple):
    """How one file writes its records, where a record does not show it."""

    unit: str | None = None  # one of `options.OFFSETS`
    strict: bool = True  # spans that differ in the two units, and fit in both, are refused
    ccks: Counting = FROM_ONE  # for `start_pos`
    usual: str = ""  # the name of the counting that most of its first records fit
    text_key: str | None = None
    tags_key: str | None = None

    @classmethod
    def of(cls, file: CorpusFile) -> Self:
        return cls(file.options.offsets, strict=file.purpose != "tag")


def place(
    text: str, spans: Sequence[Span], expected: Counting, conventions: Conventions
) -> tuple[list[Entity], Counting, Findings]:
    """The spans as entities of `text`, the way of counting that fits them best, and the findings.

    Another way than the `expected` one is taken only if the spans' own texts vouch for it, or if
    it alone keeps them within the text.
    """
    in_units = Counting("in UTF-16 units", expected.start_shift, expected.end_shift, utf16=True)
    units_differ = bool(_ASTRAL.search(text)) and (
        converted(text, spans, expected) != converted(text, spans, in_units)
    )
    ways = [in_units if conventions.unit == "utf-16" else expected]
    if all(span.mention for span in spans):
        ways += [in_units, HALF_OPEN, ENDS_INCLUSIVE, FROM_ONE]
    elif units_differ and conventions.unit is None:
        ways.append(in_units)
    tried = []
    for way in ways:
        entities = converted(text, spans, way)
        wrong = [pair for pair in zip(spans, entities, strict=True) if not fits(text, *pair)]
        tried.append((wrong, way, entities))
        if not wrong:
            break
    wrong, way, entities = min(tried, key=lambda t: (len(t[0]), t[1].name != conventions.usual))
    findings = [("converted_offsets", way.name)] if way != ways[0] else []
    if units_differ and not wrong and conventions.unit is None:
        others = converted(text, spans, way._replace(utf16=not way.utf16))
        if not all(fits(text, *pair) for pair in zip(spans, others, strict=True)):
            way = way._replace(proven=True)
        elif conventions.strict and not all(span.mention for span in spans):
            raise _ambiguous(text, entities, others)
    if wrong:
        sound = [e for span, e in zip(spans, entities, strict=True) if fits(text, span, e)]
        entities = _mended(text, sound, wrong, findings)
    mentions = (text[entity.start : entity.end] for entity in entities)
    findings += (("padded_spans", quoted(each)) for each in mentions if each != each.strip())
    return entities, way, findings


def converted(text: str, spans: Sequence[Span], way: Counting) -> list[Entity]:
    edges = [(span.start + way.start_shift, span.end + way.end_shift) for span in spans]
    if way.utf16:
        # The unit at which each pair of units begins. Every pair before an offset adds one to it.
        pairs = [found.start() + i for i, found in enumerate(_ASTRAL.finditer(text))]
        within = {unit + 1 for unit in pairs}  # no edge can lie there
        edges = [
            (-1 if within & {a, b} else a - bisect_left(pairs, a), b - bisect_left(pairs, b))
            for a, b in edges
        ]
    return [Entity(*edge, span.label) for edge, span in zip(edges, spans, strict=True)]


def fits(text: str, span: Span, entity: Entity) -> bool:
    if not 0 <= entity.start < entity.end <= len(text):
        return False
    found = text[entity.start : entity.end]
    if not span.mention or span.mention == found:
        return True
    # Tools copy a span's text from the screen, or write its line feed as a backslash and an n.
    return "".join(span.mention.replace(r"\n", "").split()) == "".join(found.split())


def by_mention(text: str, spans: Sequence[Span], placed: Sequence[Entity]) -> Iterator[Entity]:
    """Entities for spans whose text is right, and whose offsets only choose among its places."""
    spans = sorted(spans, key=lambda span: span.start)
    aligned = align(text, [(span.mention or "", span.label) for span in spans], placed)
    taken = set(placed)
    places: dict[tuple[str | None, str], list[Entity]] = {}
    for e in aligned.entities:
        if e not in taken:
            places.setdefault((text[e.start : e.end], e.label), []).append(e)
    for span in spans:
        if free := places.get((span.mention, span.label)):
            free.remove(nearest := min(free, key=lambda entity: abs(entity.start - span.start)))
            yield nearest


def _mended(
    text: str, sound: list[Entity], wrong: list[tuple[Span, Entity]], findings: Findings
) -> list[Entity]:
    """The `sound` entities, and what can be made of the spans that miss their own text."""
    moved = []
    for span, entity in wrong:
        named = f"the {span.label} span {quoted([span.start, span.end])}"
        if not span.mention:
            fault = f"lies outside its text of {len(text)} characters, {quoted(text)}"
            if entity.start >= entity.end:
                fault = f"of {quoted(text)} is empty or reversed"
            raise LatticeError(f"{named} {fault}", FIX_SPANS)
        found = text[max(entity.start, 0) : entity.end]
        differs = f"{named} covers {quoted(found)}, but says it is {quoted(span.mention)}"
        if span.mention in text:
            moved.append(span)
            findings.append(("moved_spans", differs))
            continue
        findings.append(("mismatched_spans", differs))
        # A corpus may give the mention in a normal form: X1型 for X-1型.
        alike = SequenceMatcher(None, found[:200], span.mention[:200]).ratio() >= 0.8
        if alike and fits(text, span._replace(mention=None), entity):
            sound.append(entity)
    return [*sound, *by_mention(text, moved, sound)]


def _ambiguous(text: str, by_points: list[Entity], by_units: list[Entity]) -> LatticeError:
    pair = next(pair for pair in zip(by_points, by_units, strict=True) if pair[0] != pair[1])
    one, other = (quoted(text[entity.start : entity.end]) for entity in pair)
    return LatticeError(
        f"after an emoji or a rare character, a span is {one} by code points, "
        f"but {other} by UTF-16 units",
        Hint(
            "For spans marked in doccano's editor, add {offsets}; for spans made by Python, its "
            "other value, code-points.",
            offsets="utf-16",
        ),
    )
