"""How the entities of a text lie to one another. A place is (start, end)."""

from collections.abc import Iterable

Place = tuple[int, int]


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
