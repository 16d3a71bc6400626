"""How a prediction differs from the gold entities."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

KINDS = MISSED, SPURIOUS, BOUNDARY_ERROR, WRONG_LABEL = (
    "missed",
    "spurious",
    "boundary error",
    "wrong label",
)


class Labelled(Protocol):
    """A gold or predicted entity. Its `score` is shown if it has one."""

    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def label(self) -> str: ...


@dataclass(frozen=True)
class Mistake:
    """A gold entity that was not found, with what stood in its place; or a spurious prediction."""

    kind: str
    gold: Labelled | None
    predicted: tuple[Labelled, ...]

    @property
    def entities(self) -> tuple[Labelled, ...]:
        return self.predicted if self.gold is None else (self.gold, *self.predicted)


def find_mistakes(gold: Iterable[Labelled], predicted: Iterable[Labelled]) -> list[Mistake]:
    """The mistakes in one document, in its order. Predictions must not overlap one another.

    A gold entity that was not found has the wrong label if a wrong prediction has exactly its span,
    is a boundary error if any overlaps it, and is otherwise missed. Other wrong ones are spurious.
    """
    truths = {(e.start, e.end, e.label): e for e in gold}
    guesses = {(e.start, e.end, e.label): e for e in predicted}
    wrong = [guesses[key] for key in sorted(guesses.keys() - truths.keys())]
    starts, ends = [e.start for e in wrong], [e.end for e in wrong]
    mistakes = []
    spurious = dict(enumerate(wrong))
    for start, end, label in sorted(truths.keys() - guesses.keys()):
        first, last = bisect_right(ends, start), bisect_left(starts, end)
        overlapping = tuple(wrong[first:last])
        same_span = [(e.start, e.end) for e in overlapping] == [(start, end)]
        kind = WRONG_LABEL if same_span else BOUNDARY_ERROR if overlapping else MISSED
        mistakes.append(Mistake(kind, truths[start, end, label], overlapping))
        for i in range(first, last):
            spurious.pop(i, None)
    mistakes += [Mistake(SPURIOUS, None, (entity,)) for entity in spurious.values()]
    return sorted(mistakes, key=lambda mistake: mistake.entities[0].start)
