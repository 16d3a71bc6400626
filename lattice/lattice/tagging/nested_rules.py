"""The rules for a model whose entities nest: they bar single spans, and not characters."""

import numpy as np

from lattice.decoding.scores import ScoredSpans
from lattice.decoding.spans import SpanScores
from lattice.tagging.rules import Ruling
from lattice.tagging.terms import Entities
from lattice.texts import Ints, Mask, ranges


class NestedRuling:
    """A held term overlaps another entity only as the model's own may: by `nests` and `shares`."""

    def __init__(self, ruling: Ruling, nests: Mask, shares: Mask) -> None:
        # Train says nothing of the labels that the rules add, so those may nest with any.
        added = 0, max(0, int(ruling.terms.label.max(initial=0)) + 1 - len(nests))
        self._nests = np.pad(nests, added, constant_values=True)
        self._shares = np.pad(shares, added)
        self._ruling, self.held = ruling, self._from_left(ruling.terms)
        self._longest = int((self.held.end - self.held.start).max(initial=0))

    def restricted(self, scores: SpanScores, places: Ints) -> SpanScores:
        """The scores of samples at these places, without the spans that break a rule."""

        def barred(found: ScoredSpans) -> Mask:
            place = places[found.sample]
            placed = Entities(place + found.start, place + found.end, found.label, found.score)
            return self._ruling.banned(placed)[0] | self._clashing(placed)

        return scores.without(barred)

    def _from_left(self, terms: Entities) -> Entities:
        taken = []
        around: list[tuple[int, int]] = []  # the end and label of those taken
        rows = zip(terms.start.tolist(), terms.end.tolist(), terms.label.tolist(), strict=True)
        for number, (start, end, label) in enumerate(rows):
            around = [each for each in around if each[0] > start]
            if all(end <= limit and self._nests[outer, label] for limit, outer in around):
                taken.append(number)
                around.append((end, label))
        return terms.take(np.array(taken, np.int64))

    def _clashing(self, found: Entities) -> Mask:
        """Which cannot stand beside a held term. Each is paired with every term within reach."""
        first = self.held.start.searchsorted(found.start - self._longest)
        count = self.held.start.searchsorted(found.end) - first
        owner = np.arange(len(count)).repeat(count)
        span, term = found.take(owner), self.held.take(ranges(first, count))
        around = (span.start <= term.start) & (term.end <= span.end)
        inside = (term.start <= span.start) & (span.end <= term.end)
        pair = span.label, term.label
        fits = np.select(
            [around & inside, around, inside],
            [self._shares[pair], self._nests[pair], self._nests.T[pair]],
            term.end <= span.start,
        )
        return np.bincount(owner[~fits], minlength=len(count)) > 0
