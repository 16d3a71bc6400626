"""What any decoder's scores give: a batch's entities, with their probabilities."""

from typing import NamedTuple, Protocol

from lattice.texts import Doubles, Longs, Mask


class ScoredSpans(NamedTuple):
    """A batch's entities, one entry each."""

    sample: Longs
    start: Longs
    end: Longs  # half-open
    label: Longs
    score: Doubles  # the posterior probability that the sample holds this very entity

    def take(self, chosen: Mask) -> "ScoredSpans":
        return ScoredSpans._make(column[chosen] for column in self)


class Scores(Protocol):
    """A batch's scores, such as `TagScores`. Each kind knows how it is decoded."""

    def entities(self, allowed: Mask | None) -> ScoredSpans:
        """The best entities whose BMES tags are all `allowed` [B, n, K]."""

    def candidates(self, allowed: Mask | None, floor: float) -> ScoredSpans:
        """Every span that is an entity with a probability of at least `floor`. They may overlap."""

    def doubts(self, allowed: Mask | None) -> Doubles:
        """For each sample, how unsure the model is. Those of a text's samples are added up."""
