"""What all decoders share: spans with probabilities, and how entities are chosen from them.

Tag 0 is O, and tags 1 + 4t to 4 + 4t are B, M, E and S of label t.
"""

from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from lattice.kernels import kernel
from lattice.texts import Doubles, Ints, Longs, Mask, Texts, padded_places

LEAST_THRESHOLD = 0.001  # a less probable span is never listed


class ScoredSpans(NamedTuple):
    """Spans of a batch's samples, one entry each."""

    sample: Longs
    start: Longs
    end: Longs  # half-open
    label: Longs
    score: Doubles  # the posterior probability that the sample holds this very entity

    def take(self, chosen: Mask) -> "ScoredSpans":
        return ScoredSpans._make([column[chosen] for column in self])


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
    none may end with it. It has a last 0, for the padding.
    """
    if not np.count_nonzero(barred):
        return None
    places = padded_places(texts.bounds, chosen)
    return _tags_by_barred_edge(labels).take(barred.take(places), axis=0)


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
    taken = np.zeros(len(priority), np.bool_)
    places = np.array(spans[:4])
    _choose(np.lexsort((-priority, spans.sample)), places, nests, shares, taken)
    return taken


@kernel
def _choose(order: Ints, places: Longs, nests: Mask, shares: Mask, taken: Mask) -> None:
    sample, start, end, label = places[0], places[1], places[2], places[3]
    rivals, count = np.empty(len(order), np.int64), 0  # those taken in this sample
    for i in order:
        if count and sample[rivals[0]] != sample[i]:
            count = 0
        fits = True
        for j in rivals[:count]:
            around = start[i] <= start[j] and end[j] <= end[i]
            inside = start[j] <= start[i] and end[i] <= end[j]
            if around and inside:
                fits = shares[label[i], label[j]]
            elif around or inside:
                fits = nests[label[i], label[j]] if around else nests[label[j], label[i]]
            else:
                fits = end[i] <= start[j] or end[j] <= start[i]
            if not fits:
                break
        if fits:
            taken[i], rivals[count] = True, i
            count += 1
