"""What all decoders share: spans with probabilities, and how entities are chosen from them.

Tag 0 is O, and tags 1 + 4t to 4 + 4t are B, M, E and S of label t.
"""

from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from lattice.kernels import kernel
from lattice.texts import Doubles, Ints, Longs, Mask, Texts

LEAST_THRESHOLD = 0.001  # a less probable span is never listed


class ScoredSpans(NamedTuple):
    """Spans of a batch's samples, one entry each."""

    sample: Longs
    start: Longs
    end: Longs  # half-open
    label: Longs
    score: Doubles  # the posterior probability that the sample holds this very entity

    def take(self, chosen: Mask) -> "ScoredSpans":
        if np.count_nonzero(chosen) == len(chosen):  # as is usual
            return self
        return ScoredSpans._make(column[chosen] for column in self)


class Scores(Protocol):
    """A batch's scores, such as `TagScores`. Each kind knows how it is decoded."""

    def with_thresholds(self, thresholds: Doubles) -> "Scores":
        """With the least probability of each label's entities; 0 or NaN keeps the model's own.

        A higher one than the model's only removes entities, and a lower one only adds some.
        """

    def entities(self, allowed: Mask | None) -> ScoredSpans:
        """The best entities whose tags are all `allowed` [B, n, K]."""

    def candidates(self, allowed: Mask | None, floor: float) -> ScoredSpans:
        """Every span that is an entity with a probability of at least `floor`. They may overlap."""

    def uncertainty(self, allowed: Mask | None) -> Doubles:
        """For each sample, how unsure the model is. Those of a text's samples are added up."""


def allowed_tags(barred: Ints, texts: Texts, chosen: Ints, labels: int) -> Mask | None:
    """[B, n, K] for the chosen samples, or None if all are. O always is, so each has a path.

    For each of the texts' characters, `barred` has 1 if no entity may begin with it, plus 2 if
    none may end with it.
    """
    if not np.count_nonzero(barred):
        return None
    starts, lengths = texts.bounds[chosen, None], texts.lengths[chosen, None]
    at = np.arange(lengths.max())
    padded = barred.take(starts + at, mode="clip") * (at < lengths)
    return _tags_by_barred_edge(labels).take(padded, axis=0)


@cache
def _tags_by_barred_edge(labels: int) -> Mask:
    """[4, K]: the tags that are left if neither edge is barred, the start, the end, or both."""
    roles = [[1, 1, 1, 1], [0, 1, 1, 0], [1, 1, 0, 0], [0, 1, 0, 0]]  # B, M, E, S
    return np.array([[1, *each * labels] for each in roles], np.bool_)


def choose(spans: ScoredSpans, priority: Doubles, nests: Mask, shares: Mask) -> Mask:
    """By falling priority, each span that can stand beside those taken before it.

    Spans never cross. `nests` [labels, labels] says whether the row's entities may hold the
    column's, and `shares` whether one span may have both labels.
    """
    return _choose((-priority).argsort(kind="stable"), *spans[:4], nests, shares)


@kernel
def _choose(
    order: Ints, sample: Longs, start: Longs, end: Longs, label: Longs, nests: Mask, shares: Mask
) -> Mask:
    taken = np.zeros(len(order), np.bool_)
    # The spans taken in each sample, as a linked list.
    latest, earlier = np.full(sample.max() + 1 if len(order) else 0, -1), np.full(len(order), -1)
    for i in order:
        fits, j = True, latest[sample[i]]
        while fits and j >= 0:
            around = start[i] <= start[j] and end[j] <= end[i]
            inside = start[j] <= start[i] and end[i] <= end[j]
            if around and inside:
                fits = shares[label[i], label[j]]
            elif around or inside:
                fits = nests[label[i], label[j]] if around else nests[label[j], label[i]]
            else:
                fits = end[i] <= start[j] or end[j] <= start[i]
            j = earlier[j]
        if fits:
            taken[i], earlier[i], latest[sample[i]] = True, latest[sample[i]], i
    return taken
