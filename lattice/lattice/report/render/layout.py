"""Where spans go when a text is drawn, on a page or in a terminal. A span is (start, end)."""

import heapq
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, count

Span = tuple[int, int]

# Chinese typesetting begins no line with the first, and ends none with the second.
_CLOSING = frozenset("，。、；：？！…”’」』）》】〕,.;:?!)]%")
_OPENING = frozenset("“‘「『（《【〔([")


def lanes(spans: Sequence[Span]) -> list[int]:
    """Per span, a lane in which it overlaps no other: as few lanes as can be, the lowest first."""
    placed = [0] * len(spans)
    free: list[int] = []
    busy: list[tuple[int, int]] = []  # (end, lane)
    for i in sorted(range(len(spans)), key=lambda i: (spans[i][0], -spans[i][1])):
        start, end = spans[i]
        while busy and busy[0][0] <= start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        placed[i] = heapq.heappop(free) if free else len(busy)
        heapq.heappush(busy, (end, placed[i]))
    return placed


def nested_lanes(spans: Sequence[Span]) -> list[int]:
    """Like `lanes`, but a span's lane is higher than those of the spans inside it."""
    placed = [0] * len(spans)
    busy: dict[int, set[int]] = defaultdict(set)  # each lane's positions
    for i in sorted(range(len(spans)), key=lambda i: (spans[i][1] - spans[i][0], -i)):
        placed[i] = next(lane for lane in count() if busy[lane].isdisjoint(range(*spans[i])))
        busy[placed[i]].update(range(*spans[i]))
    return placed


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
