"""One text as HTML: its entities above the characters, and its words as bars below them.

The picture needs no script, so the same markup serves the pages and the notebook.
"""

import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise
from typing import NamedTuple, Protocol

from markupsafe import Markup

from lattice.drawing import layout
from lattice.drawing.languages import say
from lattice.drawing.layout import LINE_BREAK, Span, legible, shortened
from lattice.drawing.templates import render

MAX_DRAWN = 4096  # characters and words in one picture; a longer text is cut short, and says so
_BLOCK = 9  # the browser breaks lines between blocks, so a block must fit a phone's screen
_LABEL = 14  # characters of a label that are drawn; the rest show on hover
_HUES = (255, 150, 25, 305, 75, 195, 350, 115, 50, 280, 170, 225)  # OKLCH; neighbours far apart


class Labelled(Protocol):
    """A gold or predicted entity. Its `score`, `name` and `id` are shown if it has them."""

    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def label(self) -> str: ...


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


class _Piece(NamedTuple):
    """The part of a bar that lies in one block. Rows and columns are the grid's, from 1."""

    bar: Bar
    content: str
    row: int
    first_column: int
    end_column: int
    continued: bool
    continues: bool


def notebook_picture(
    text: str, entities: Iterable[Labelled] | None, words: Iterable[Matched] = ()
) -> str:
    """The picture with its style sheet."""
    entities = list(entities or ())
    hues: dict[str, int] = {}
    for label in sorted({entity.label for entity in entities}):
        # By hash, so that a label keeps its colour from one output to the next, unless it is taken.
        own = zlib.crc32(label.encode(errors="replace")) % len(_HUES)
        hues[label] = min(_HUES[own:] + _HUES[:own], key=[*hues.values()].count)
    pictures = [("", lattice_picture(text, entities, words, hues))]
    return str(render("drawing/notebook.html", pictures=pictures, note=""))


def lattice_picture(
    text: str, entities: Iterable[Labelled], words: Iterable[Matched], hues: Mapping[str, int]
) -> Markup:
    above = [entity_bar(text, entity, hues) for entity in entities]
    return picture(text, above, word_bars(text, words, above))


def label_hues(labels: Iterable[str]) -> dict[str, int]:
    return {label: _HUES[i % len(_HUES)] for i, label in enumerate(sorted(set(labels)))}


def entity_bar(text: str, entity: Labelled, hues: Mapping[str, int]) -> Bar:
    start, end, label = entity.start, entity.end, entity.label
    facts = [shortened(text[start:end]), shortened(label), say("start {}, end {}", start, end)]
    if (score := getattr(entity, "score", None)) is not None:
        facts.append(say("score {:.2f}", score))
    facts += [shortened(value) for key in ("name", "id") if (value := getattr(entity, key, None))]
    return Bar(start, end, " · ".join(facts), label, hues[label])


def word_bars(text: str, words: Iterable[Matched], entities: Sequence[Bar]) -> list[Bar]:
    """A word takes the colour of an entity that it matches, and is marked if it crosses one."""
    exact = {(entity.start, entity.end): entity.hue for entity in entities}
    edges = {edge for span in exact for edge in span}
    bars = []
    for word in islice(words, MAX_DRAWN):  # they come by head, so the rest would not be drawn
        start, end = word.head, word.tail + 1
        facts = [shortened(text[start:end]), say("head {}, tail {}", word.head, word.tail)]
        if (word_id := getattr(word, "id", None)) is not None:
            facts.append(f"id {word_id}")
        if labels := "/".join(getattr(word, "labels", ())):
            facts.append(say("{} in the dictionary", shortened(labels)))
        hue = exact.get((start, end))
        crosses = not edges.isdisjoint(range(start + 1, end))
        look = "exact" if hue is not None else "crossing" if crosses else ""
        bars.append(Bar(start, end, " · ".join(facts), None, hue, look, shortened(labels, _LABEL)))
    return bars


def picture(
    text: str, above: Sequence[Bar], *below: Sequence[Bar], names: Sequence[str] = ()
) -> Markup:
    """The characters, a tier of bars above them, and any below. `names` go beside the tiers."""
    length = _drawn_length(text, [bar for tier in (above, *below) for bar in tier])
    graphemes = layout.graphemes(text[:length])
    edges = list(accumulate(map(len, graphemes), initial=0))

    bars: list[Bar] = []
    spans: list[Span] = []  # per bar, in graphemes
    rows: list[int] = []  # per bar: 0 is the text's row, and those above it are negative
    name_rows = {}
    for number, tier in enumerate((above, *below)):
        if not (drawn := [bar for bar in tier if bar.start < length]):
            continue
        # An entity may outrun its window.
        own = [
            (bisect_right(edges, bar.start) - 1, bisect_left(edges, min(bar.end, length)))
            for bar in drawn
        ]
        # Inner entities are the nearest to the text, so that an outer one's box can enclose them.
        depths = (layout.packed_rows if drawn[0].label is None else layout.nested_rows)(own)
        nearest, away = (max([0, *rows]) + 1, 1) if number else (-1, -1)
        rows += [nearest + away * depth for depth in depths]
        bars += drawn
        spans += own
        if names:
            name_rows[names[number]] = nearest
    text_row = 1 - min([0, *rows])

    def piece(i: int, first: int, stop: int) -> _Piece:
        bar, (start, end) = bars[i], spans[i]
        left, right = max(start, first), min(end, stop)
        if bar.label is None:
            content = text[edges[left] : edges[right]]
        else:
            content = shortened(bar.label, _LABEL) if left == start else ""
        place = text_row + rows[i], left - first + 1, right - first + 1
        return _Piece(bar, content, *place, left > start, edges[right] < bar.end)

    cells = list(map(legible, graphemes))
    blocks = list(_blocks(cells, spans))
    return render(
        "drawing/picture.html",
        blocks=[
            (cells[first:stop], [piece(i, first, stop) for i in reaching])
            for (first, stop), reaching in zip(blocks, layout.spread(spans, blocks), strict=True)
        ],
        text_row=text_row,
        name_rows=name_rows,
        line_break=LINE_BREAK,
        note=say("The first {:,} of {:,} characters.", length, len(text)) * (length < len(text)),
    )


def _drawn_length(text: str, bars: Sequence[Bar]) -> int:
    if len(text) + len(bars) <= MAX_DRAWN:
        return len(text)
    starts = sorted([*range(min(len(text), MAX_DRAWN + 1)), *(bar.start for bar in bars)])
    return max(1, layout.grapheme_start(text, starts[MAX_DRAWN]))


def _blocks(cells: Sequence[str], spans: Sequence[Span]) -> Iterator[Span]:
    """The shortest runs of cells that the browser should not break a line in."""
    costs = layout.break_costs("".join(cell[0] for cell in cells), spans)
    free = [i for i, cost in enumerate(costs) if not cost or cells[i - 1] == LINE_BREAK]
    for run in pairwise(free):
        yield from layout.wrap(costs, range(len(costs)), _BLOCK, run)
