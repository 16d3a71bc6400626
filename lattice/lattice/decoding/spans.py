"""From the scores of spans to entities, which may nest."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from lattice.decoding.scores import ScoredSpans
from lattice.texts import Doubles, Floats, Longs, Mask, bounds_of, ranges

_LEAST_DOUBT = 1e-3  # a less likely span adds too little to matter


@dataclass(frozen=True)
class SpanScores:
    """A batch's log odds that characters i to i + w are an entity, for each label."""

    logits: Floats  # [B, n, W, labels]
    lengths: Longs  # [B]
    nests: Mask  # [labels, labels]: whether the row's entities may hold the column's
    shares: Mask  # [labels, labels]: whether one span may have both labels
    threshold: float  # the least probability of an entity

    @property
    def nested(self) -> bool:
        """Whether any entities may overlap."""
        return bool(self.nests.any() or self.shares.any())

    def without(self, barred: Callable[[ScoredSpans], Mask]) -> "SpanScores":
        """With no chance for the spans that `barred` picks from all those that could matter."""
        found = self.candidates(None, min(self.threshold, _LEAST_DOUBT))
        sample, start, end, label, _ = found.take(barred(found))
        logits = self.logits.copy()
        logits[sample, start, end - start - 1, label] = -np.inf
        return replace(self, logits=logits)

    def candidates(self, allowed: Mask | None, floor: float) -> ScoredSpans:
        """Every span whose BMES tags are `allowed` and whose probability is at least `floor`."""
        cells = np.flatnonzero(self.logits >= np.log(floor / (1 - floor)))
        sample, start, reach, label = np.unravel_index(cells, self.logits.shape)
        score = 1 / (1 + np.exp(-self.logits.take(cells).astype(np.float64)))
        found = ScoredSpans(sample, start, start + reach + 1, label, score)
        found = found.take(found.end <= self.lengths[sample])
        return found if allowed is None else found.take(_fits(found, allowed))

    def entities(self, allowed: Mask | None = None) -> ScoredSpans:
        """By falling score, each span above the threshold that can stand beside those taken."""
        found = self.candidates(allowed, self.threshold)
        # Only spans that overlap compete, and most overlap nothing.
        shift = found.sample * self.logits.shape[1]
        reached = np.maximum.accumulate(np.append(0, found.end + shift))[:-1]
        clusters = np.append(np.flatnonzero(found.start + shift >= reached), len(shift))
        spans = list(zip(*(column.tolist() for column in found[1:]), strict=True))
        kept = np.ones(len(spans), np.bool_)
        for low, high in pairwise(clusters.tolist()):
            if high - low > 1:
                taken: list[tuple[int, int, int]] = []
                for i in sorted(range(low, high), key=lambda i: -spans[i][3]):
                    kept[i] = all(self._coexist(spans[i][:3], other) for other in taken)
                    taken += [spans[i][:3]] if kept[i] else []
        return found.take(kept)

    def doubts(self, allowed: Mask | None = None) -> Doubles:
        """The entropy of each span's being an entity, summed by sample [B]."""
        found = self.candidates(allowed, _LEAST_DOUBT)
        if allowed is not None:  # a span that cannot be O is held by a rule
            found = found.take(allowed[found.sample, found.start, 0])
        p = found.score.clip(max=1 - 1e-12)
        entropy = -p * np.log(p) - (1 - p) * np.log1p(-p)
        return np.bincount(found.sample, entropy, len(self.lengths)).astype(np.float64)

    def _coexist(self, one: tuple[int, int, int], other: tuple[int, int, int]) -> bool:
        if one[1] - one[0] < other[1] - other[0]:
            one, other = other, one
        (start, end, outer), (inner_start, inner_end, inner) = one, other
        if inner_end <= start or end <= inner_start:
            return True
        if (start, end) == (inner_start, inner_end):
            return bool(self.shares[outer, inner])
        return start <= inner_start and inner_end <= end and bool(self.nests[outer, inner])


def _fits(found: ScoredSpans, allowed: Mask) -> Mask:
    """Whether all the tags of each span are `allowed` [B, n, K]."""
    widths = found.end - found.start
    bounds = bounds_of(widths)
    tags = (2 + 4 * found.label).repeat(widths)  # M
    tags[bounds[1:] - 1] += 1
    tags[bounds[:-1]] += np.where(widths == 1, 1, -1)
    barred = ~allowed[found.sample.repeat(widths), ranges(found.start, widths), tags]
    return np.asarray(np.diff(np.append(0, barred.cumsum())[bounds]) == 0)
