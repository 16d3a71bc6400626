"""How long a corpus's entities are and how they nest, which is what a span model may find."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from lattice.corpus.documents import Spans
from lattice.corpus.tags import flatten
from lattice.dataset.lattices import Lattices
from lattice.texts import Mask, ranges

_TRACE = 0.01  # of the entities: so few overlaps are more likely slips than nesting
_COVERED = 0.998  # of the entities fit the width limit: the rest are too few to learn from
_WIDTH_STEP, _WIDEST = 8, 64

Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class SpanLimits:
    """The spans that a model can find."""

    width: int  # the most characters
    nests: Pairs = ()  # an outer label, and one that may lie inside it
    shares: Pairs = ()  # two labels that one span may have together

    def check(self, labels: Sequence[str], max_chars: int) -> None:
        """Raise a ValueError if no training with these could have given such limits."""
        if not 1 <= self.width <= max(max_chars, _WIDEST):
            raise ValueError(f"spans.width cannot be {self.width}")
        if unknown := {label for pair in self.nests + self.shares for label in pair} - {*labels}:
            raise ValueError(f"spans names {min(unknown)!r}, which is not among the labels")

    def matrices(self, labels: Sequence[str]) -> tuple[Mask, Mask]:
        """`nests` and `shares`, each [labels, labels]."""
        number = {label: i for i, label in enumerate(labels)}
        both = np.zeros((2, len(labels), len(labels)), np.bool_)
        for matrix, pairs in zip(both, (self.nests, self.shares), strict=True):
            for first, second in pairs:
                matrix[number[first], number[second]] = True
        return both[0], both[1] | both[1].T


class Nesting:
    """A count of the gold entities of some samples."""

    def __init__(self, parts: Iterable[Lattices]) -> None:
        self._widths: Counter[int] = Counter()
        self._nests: set[tuple[str, str]] = set()
        self._shares: set[tuple[str, str]] = set()
        self.overlapping = 0  # those that one tag for each character cannot hold
        for part in parts:
            if part.entities is not None:
                self._add(part.entities)

    @property
    def share(self) -> float:
        return self.overlapping / max(self._widths.total(), 1)

    @property
    def matters(self) -> bool:
        return self.share > _TRACE

    def longer_than(self, width: int) -> int:
        return sum(count for each, count in self._widths.items() if each > width)

    def limits(self, width: int = 0) -> SpanLimits:
        """With this `width`, or else with one that nearly all the entities fit."""
        spare = (1 - _COVERED) * self._widths.total()
        widths = range(_WIDTH_STEP, _WIDEST, _WIDTH_STEP)
        width = width or next((each for each in widths if self.longer_than(each) <= spare), _WIDEST)
        return SpanLimits(width, tuple(sorted(self._nests)), tuple(sorted(self._shares)))

    def _add(self, spans: Spans) -> None:
        self._widths.update((spans.end - spans.start).tolist())
        self.overlapping += int((~flatten(spans)).sum())
        sample = np.arange(len(spans.bounds) - 1).repeat(np.diff(spans.bounds))
        shift = sample * (int(spans.end.max(initial=0)) + 1)
        start, end, every = spans.start + shift, spans.end + shift, np.arange(len(sample))
        later = start.searchsorted(end) - every - 1  # how many begin within each
        outer, inner = every.repeat(later), ranges(every + 1, later)
        same = (start[outer] == start[inner]) & (end[outer] == end[inner])
        for pairs, chosen in (
            (self._shares, same),
            (self._nests, ~same & (end[inner] <= end[outer])),
        ):
            numbers = spans.label[outer[chosen]].tolist(), spans.label[inner[chosen]].tolist()
            pairs.update((spans.labels[a], spans.labels[b]) for a, b in zip(*numbers, strict=True))
