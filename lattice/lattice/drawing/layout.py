"""How users' text is shown, and where its spans go, on a page or in a terminal.

A span is (start, end).
"""

import heapq
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import accumulate, count

Span = tuple[int, int]

LINE_BREAK = "↵"
_SYMBOLS = {"\n": LINE_BREAK, "\r\n": LINE_BREAK, "\r": LINE_BREAK, "\t": "⇥"}
_EMOJI = (  # with any variation selector, skin tone or region's tag
    "[©®\u203c-\u2bff〰〽㊗㊙\U0001f000-\U0001faff]"
    "[\ufe0e\ufe0f\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]*"
)
# What a reader sees as one character. Python has no segmenter, so these are the kinds that occur.
_GRAPHEME = re.compile(
    "\r\n"
    "|[\U0001f1e6-\U0001f1ff]{2}"  # a flag
    "|[0-9#*]\ufe0f?\u20e3"  # a key cap
    f"|{_EMOJI}(?:\u200d{_EMOJI})*"
    r"|\w[\u0300-\u036f]+"  # a letter and its accents
    "|.",
    re.DOTALL,
)
_LONGEST_GRAPHEME = 16
# Chinese typesetting begins no line with the first, and ends none with the second.
_CLOSING = frozenset("，。、；：？！…”’」』）》】〕,.;:?!)]%" + LINE_BREAK)
_OPENING = frozenset("“‘「『（《【〔([")


@cache
def glyph(character: str) -> str:
    """The character, or its escape if it would be obeyed, or not seen, rather than shown."""
    unseen = unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp")
    variation_selector = "\ufe00" <= character <= "\ufe0f"
    return ascii(character)[1:-1] if unseen or variation_selector else character


def visible(text: str) -> str:
    """For a terminal, where the width of a joined emoji is not known."""
    return "".join(map(glyph, text))


def graphemes(text: str) -> list[str]:
    return _GRAPHEME.findall(text)


def legible(text: str) -> str:
    """For a page: like `visible`, but an emoji stays whole, and a line break is a symbol."""
    if text.isprintable() and "\ufe0f" not in text:
        return text
    return "".join(_SYMBOLS.get(g) or (g if len(g) > 1 else glyph(g)) for g in graphemes(text))


def grapheme_start(text: str, position: int) -> int:
    """The nearest place, at `position` or before it, where the text can be cut."""
    first = max(0, position - _LONGEST_GRAPHEME)
    around = graphemes(text[first : position + _LONGEST_GRAPHEME])
    return max(edge for edge in accumulate(map(len, around), initial=first) if edge <= position)


def shortened(text: str, most: int = 40) -> str:
    return text if len(text) <= most else f"{text[: grapheme_start(text, most - 1)]}…"


def packed_rows(spans: Sequence[Span]) -> list[int]:
    """Per span, a row in which it overlaps no other: as few rows as can be, the lowest first."""
    rows = [0] * len(spans)
    free: list[int] = []
    busy: list[tuple[int, int]] = []  # (end, row)
    for i in sorted(range(len(spans)), key=lambda i: (spans[i][0], -spans[i][1])):
        start, end = spans[i]
        while busy and busy[0][0] <= start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        rows[i] = heapq.heappop(free) if free else len(busy)
        heapq.heappush(busy, (end, rows[i]))
    return rows


def nested_rows(spans: Sequence[Span]) -> list[int]:
    """Like `packed_rows`, but a span's row is higher than those of the spans inside it."""
    rows = [0] * len(spans)
    busy: dict[int, set[int]] = defaultdict(set)  # each row's positions
    for i in sorted(range(len(spans)), key=lambda i: (spans[i][1] - spans[i][0], -i)):
        rows[i] = next(row for row in count() if busy[row].isdisjoint(range(*spans[i])))
        busy[rows[i]].update(range(*spans[i]))
    return rows


def break_costs(text: str, spans: Iterable[Span]) -> list[int]:
    """Per position from 0 to len(text), how much a line break there would tear apart."""
    steps = [0] * (len(text) + 1)
    for start, end in spans:
        steps[start + 1] += 1
        steps[end] -= 1
    costs = list(accumulate(steps))
    for i in range(1, len(text)):
        pair = text[i - 1 : i + 1]
        costs[i] += (
            pair[1] in _CLOSING or pair[0] in _OPENING or (pair.isascii() and pair.isalnum())
        )
    return costs


def wrap(costs: Sequence[int], columns: Sequence[int], room: int, span: Span) -> list[Span]:
    """Cut `span` into lines no wider than `room`, each at the cheapest break in its second half.

    `columns` holds, per position, the width of all the text before it.
    """
    start, stop = span
    lines = []
    while start < stop:
        end = min(stop, max(start + 1, bisect_right(columns, columns[start] + room) - 1))
        if end < stop:
            end = min(range(end, (start + end) // 2, -1), key=costs.__getitem__)
        lines.append((start, end))
        start = end
    return lines


def spread(spans: Sequence[Span], lines: Sequence[Span]) -> list[list[int]]:
    """Per line, the indices of the spans that reach into it."""
    starts = [start for start, _ in lines]
    reaching: list[list[int]] = [[] for _ in lines]
    for i, (start, end) in enumerate(spans):
        for line in range(bisect_right(starts, start) - 1, bisect_left(starts, end)):
            reaching[line].append(i)
    return reaching
