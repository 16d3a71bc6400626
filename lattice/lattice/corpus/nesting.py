"""How the entities of a text lie to one another. A place is (start, end)."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

Place = tuple[int, int]


def in_order(entities: Iterable[Any]) -> list[Any]:
    """By start, then longest first."""
    return sorted(entities, key=lambda entity: (entity.start, -entity.end))


def overlap(entities: Sequence[Any]) -> bool:
    """Whether any of these, which are in order, share a character."""
    return any(second.start < first.end for first, second in pairwise(entities))


def outermost(entities: Sequence[Any]) -> Sequence[Any]:
    """Those that tags can hold: the longest, then the earliest, then the likeliest."""
    if not overlap(entities):
        return entities
    kept, taken = [], bytearray(max(entity.end for entity in entities))
    for e in sorted(
        entities, key=lambda e: (e.start - e.end, e.start, -(getattr(e, "score", 0) or 0))
    ):
        if taken.find(1, e.start, e.end) < 0:
            taken[e.start : e.end] = b"\1" * (e.end - e.start)
            kept.append(e)
    return kept


def inner(places: Iterable[Place]) -> set[Place]:
    """Those that lie inside a longer one. The rest are called outer."""
    found, reach = set(), 0
    for start, end in _ordered(places):
        if end <= reach:
            found.add((start, end))
        reach = max(reach, end)
    return found


def crossing(places: Iterable[Place]) -> set[Place]:
    """Those that begin inside another and end beyond it, taken from the left. The rest nest."""
    found = set()
    open_ends: list[int] = []
    for start, end in _ordered(places):
        while open_ends and open_ends[-1] <= start:
            open_ends.pop()
        if open_ends and end > open_ends[-1]:
            found.add((start, end))
        else:
            open_ends.append(end)
    return found


def _ordered(places: Iterable[Place]) -> list[Place]:
    return sorted(set(places), key=lambda place: (place[0], -place[1]))
