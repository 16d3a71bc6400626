"""From the scores of spans to entities, which may nest."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from lattice.decoding.scores import LEAST_THRESHOLD, ScoredSpans, choose
from lattice.texts import Doubles, Floats, Longs, Mask, bounds_of, ranges


@dataclass(frozen=True)
class SpanScores:
    """A batch's log odds that characters i to i + w are an entity, for each label."""

    logits: Floats  # [B, n, W, labels]
    lengths: Longs  # [B]
    nests: Mask  # [labels, labels]: whether the row's entities may hold the column's
    shares: Mask  # [labels, labels]: whether one span may have both labels
    threshold: float  # the least probability of an entity
    thresholds: Doubles | None = None  # those that the user chose, by label

    def with_thresholds(self, thresholds: Doubles) -> "SpanScores":
        return replace(self, thresholds=np.where(thresholds > 0, thresholds, self.threshold))

    @property
    def nested(self) -> bool:
        """Whether any entities may overlap."""
        return bool(self.nests.any() or self.shares.any())

    def without(self, barred: Callable[[ScoredSpans], Mask]) -> "SpanScores":
        """With no chance for the spans that `barred` picks from all those that could matter."""
        spans = self.candidates(None, LEAST_THRESHOLD)
        sample, start, end, label, _ = spans.take(barred(spans))
        logits = self.logits.copy()
        logits[sample, start, end - start - 1, label] = -np.inf
        return replace(self, logits=logits)

    def candidates(self, allowed: Mask | None, floor: float) -> ScoredSpans:
        """Every span whose BMES tags are `allowed` and whose probability is at least `floor`."""
        cells = np.flatnonzero(self.logits >= np.log(floor / (1 - floor)))
        sample, start, reach, label = np.unravel_index(cells, self.logits.shape)
        score = 1 / (1 + np.exp(-self.logits.take(cells).astype(np.float64)))
        spans = ScoredSpans(sample, start, start + reach + 1, label, score)
        spans = spans.take(spans.end <= self.lengths[sample])
        return spans if allowed is None else spans.take(_fits(spans, allowed))

    def entities(self, allowed: Mask | None = None) -> ScoredSpans:
        """By falling score, each span above the threshold that can stand beside those taken."""
        if (chosen := self.thresholds) is None:
            chosen = np.full(len(self.nests), self.threshold)
        floors = np.minimum(chosen, self.threshold)
        spans = self.candidates(allowed, floors.min())
        spans = spans.take(spans.score >= floors[spans.label])
        taken = choose(spans, spans.score, self.nests, self.shares)
        return spans.take(taken & (spans.score >= chosen[spans.label]))

    def uncertainty(self, allowed: Mask | None = None) -> Doubles:
        """The entropy of each span's being an entity, summed by sample [B]."""
        spans = self.candidates(allowed, LEAST_THRESHOLD)
        if allowed is not None:  # a span that cannot be O is held by a rule
            spans = spans.take(allowed[spans.sample, spans.start, 0])
        p = spans.score.clip(max=1 - 1e-12)
        entropy = -p * np.log(p) - (1 - p) * np.log1p(-p)
        return np.bincount(spans.sample, entropy, len(self.lengths)).astype(np.float64)


def _fits(spans: ScoredSpans, allowed: Mask) -> Mask:
    """Whether all the tags of each span are `allowed` [B, n, K]."""
    widths = spans.end - spans.start
    bounds = bounds_of(widths)
    tags = (2 + 4 * spans.label).repeat(widths)  # M
    tags[bounds[1:] - 1] += 1
    tags[bounds[:-1]] += np.where(widths == 1, 1, -1)
    barred = ~allowed[spans.sample.repeat(widths), ranges(spans.start, widths), tags]
    return np.asarray(np.diff(np.append(0, barred.cumsum())[bounds]) == 0)
