"""One text as HTML: its entities above the characters, and its words as bars below them.

The picture needs no script, so the same markup serves the pages and the notebook.
"""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from html import escape
from importlib.resources import files
from itertools import islice, pairwise
from typing import Protocol

from lattice.report.checks.mistakes import Labelled
from lattice.report.excerpts import shortened, visible
from lattice.report.languages import say
from lattice.report.render.layout import Span, break_costs, lanes, nested_lanes, spread, wrap

MAX_DRAWN = 4096  # characters and words in one picture; a longer text is cut short, and says so
_BLOCK = 10  # the browser breaks lines between blocks, so a block must fit a phone's screen
_LABEL = 14  # characters of a label that are drawn; the rest show on hover
_HUES = (255, 150, 25, 305, 75, 195, 350, 115, 50, 280, 170, 225)  # OKLCH; neighbours far apart


class Matched(Protocol):
    """A lexicon word in a text. Its `id` and `labels` are shown if it has them."""

    @property
    def head(self) -> int: ...
    @property
    def tail(self) -> int: ...


@dataclass(frozen=True, slots=True)
class Bar:
    """A span to draw. A word's bar has no label: it shows the characters that it covers."""

    start: int
    end: int
    hover: str
    label: str | None = None
    hue: int | None = None
    look: str = ""  # a class of picture.css
    note: str = ""  # after a word's characters: its labels


def fragment(text: str, entities: Iterable[Labelled] | None, words: Iterable[Matched] = ()) -> str:
    """The picture with its style sheet, for a notebook."""
    entities = list(entities or ())
    hues: dict[str, int] = {}
    for label in sorted({entity.label for entity in entities}):
        # By hash, so that a label keeps its colour from one output to the next, unless it is taken.
        own = zlib.crc32(safe(label).encode()) % len(_HUES)
        hues[label] = min(_HUES[own:] + _HUES[:own], key=[*hues.values()].count)
    above = [entity_bar(text, entity, hues) for entity in entities]
    drawn = picture(text, above, word_bars(text, words, above))
    return f"<style>{asset('picture.css')}</style>{drawn}"


@cache
def asset(name: str) -> str:
    return (files("lattice.report.render") / "assets" / name).read_text("utf-8")


def safe(text: str) -> str:
    """Users' text as HTML that shows it, in an element or in a quoted attribute."""
    return escape(visible(text))


def label_hues(labels: Iterable[str]) -> dict[str, int]:
    return {label: _HUES[i % len(_HUES)] for i, label in enumerate(sorted(set(labels)))}


def entity_bar(text: str, entity: Labelled, hues: Mapping[str, int]) -> Bar:
    start, end, label = entity.start, entity.end, entity.label
    hover = f"{shortened(text[start:end])} · {shortened(label)} · "
    hover += say("start {}, end {}", start, end)
    if (score := getattr(entity, "score", None)) is not None:
        hover += say(" · score {:.2f}", score)
    return Bar(start, end, hover, label, hues[label])


def word_bars(text: str, words: Iterable[Matched], entities: Sequence[Bar]) -> list[Bar]:
    """A word takes the colour of an entity that it matches, and is marked if it crosses one."""
    exact = {(entity.start, entity.end): entity.hue for entity in entities}
    edges = {edge for span in exact for edge in span}
    bars = []
    for word in islice(words, MAX_DRAWN):  # they come by head, so the rest would not be drawn
        start, end = word.head, word.tail + 1
        hover = f"{shortened(text[start:end])} · " + say("head {}, tail {}", word.head, word.tail)
        if (word_id := getattr(word, "id", None)) is not None:
            hover += f" · id {word_id}"
        if labels := "/".join(getattr(word, "labels", ())):
            hover += say(" · {} in the dictionary", shortened(labels))
        hue = exact.get((start, end))
        crosses = not edges.isdisjoint(range(start + 1, end))
        look = "exact" if hue is not None else "crossing" if crosses else ""
        bars.append(Bar(start, end, hover, None, hue, look, shortened(labels, _LABEL)))
    return bars


def picture(
    text: str, above: Sequence[Bar], *below: Sequence[Bar], names: Sequence[str] = ()
) -> str:
    """The characters, a tier of bars above them, and any below. `names` go beside the tiers."""
    length = _drawn_length(text, [bar for tier in (above, *below) for bar in tier])
    note = ""
    if length < len(text):
        note = f"<small>{say('The first {:,} of {:,} characters.', length, len(text))}</small>"
    text = text[:length]

    # Grid rows count from 1 at the top; lane 0 of a tier is the nearest to the text.
    bars = [bar for bar in above if bar.start < length]
    taken = _lanes(bars, length)
    text_row = max(taken, default=-1) + 2
    rows = [text_row - 1 - lane for lane in taken]
    name_rows = [text_row - 1 if bars else None]
    for tier in below:
        drawn = [bar for bar in tier if bar.start < length]
        first = max([text_row, *rows]) + 1
        rows += [first + lane for lane in _lanes(drawn, length)]
        bars += drawn
        name_rows.append(first if drawn else None)

    spans = [(bar.start, min(bar.end, length)) for bar in bars]  # an entity may outrun its window
    blocks = _blocks(text, spans)
    parts = [f'<div class="flat-lattice" lang="zh" style="--text-row:{text_row}">']
    if names:
        beside = (
            f'<small style="grid-row:{row}">{safe(name)}</small>'
            for row, name in zip(name_rows, names, strict=True)
            if row
        )
        parts += ["<div><small></small>", *beside, "</div>"]  # the empty one is as tall as the text
    for block, reaching in zip(blocks, spread(spans, blocks), strict=True):
        parts += ["<div>", *map(_cell, text[slice(*block)])]
        parts += [_piece(text, bars[i], block, rows[i], text_row) for i in reaching]
        parts.append("</div>")
    return "".join([*parts, note, "</div>"])


def _lanes(bars: Sequence[Bar], length: int) -> list[int]:
    """Inner entities are the nearest to the text, so that an outer one's box can enclose them."""
    spans = [(bar.start, min(bar.end, length)) for bar in bars]
    return (lanes if bars and bars[0].label is None else nested_lanes)(spans)


def _drawn_length(text: str, bars: Sequence[Bar]) -> int:
    if len(text) + len(bars) <= MAX_DRAWN:
        return len(text)
    starts = sorted([*range(min(len(text), MAX_DRAWN + 1)), *(bar.start for bar in bars)])
    return max(1, starts[MAX_DRAWN])


def _blocks(text: str, spans: Sequence[Span]) -> list[Span]:
    """The shortest runs of characters that a line break should not enter."""
    costs = break_costs(text, spans)
    free = [position for position, cost in enumerate(costs) if not cost]
    return [
        block for run in pairwise(free) for block in wrap(costs, range(len(costs)), _BLOCK, run)
    ]


@cache
def _cell(character: str) -> str:
    if visible(character) != character:
        return f"<b class=escaped>{safe(character)}</b>"
    return f"<b class=narrow>{safe(character)}</b>" if character < "ɐ" else f"<b>{character}</b>"


def _piece(text: str, bar: Bar, block: Span, row: int, text_row: int) -> str:
    """The part of a bar that lies in one block."""
    start, end = max(bar.start, block[0]), min(bar.end, block[1])
    classes = [bar.look, "continued" * (start > bar.start), "continues" * (end < bar.end)]
    if bar.label is None:
        tag, content = "i", text[start:end]
    else:
        tag, content = "u", shortened(bar.label, _LABEL) if start == bar.start else ""
        classes.append("tint" if row < text_row else "under")
    style = f"grid-area:{row}/{start - block[0] + 1}/auto/{end - block[0] + 1}"
    if row < text_row - 1:
        style += f";--lane:{text_row - 1 - row}"
    if bar.hue is not None:
        style += f";--hue:{bar.hue}"
    named = f' class="{" ".join(filter(None, classes))}"' if any(classes) else ""
    if bar.note and end == bar.end:
        named += f' data-note="{safe(bar.note)}"'
    return f'<{tag}{named} style="{style}" title="{safe(bar.hover)}">{safe(content)}</{tag}>'
