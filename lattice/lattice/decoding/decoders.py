"""What a decoder knows beside its network: all that turning logits into `Scores` takes."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.decoding.spans import SpanScores
from lattice.decoding.tags import TagScores
from lattice.texts import Doubles, Floats, Longs, Mask

_FLOOR = 0.005  # a less probable span of the CRF's adds too little to matter


@dataclass(frozen=True)
class TagDecoding:
    transitions: Doubles
    start: Doubles
    end: Doubles
    threshold: float

    def scores(self, logits: Floats, lengths: Longs) -> TagScores:
        return TagScores(logits, lengths, self.transitions, self.start, self.end, self.threshold)


@dataclass(frozen=True)
class SpanDecoding:
    nests: Mask
    shares: Mask
    threshold: float

    def scores(self, logits: Floats, lengths: Longs) -> SpanScores:
        return SpanScores(logits, lengths, self.nests, self.shares, self.threshold)


@dataclass(frozen=True)
class JointDecoding:
    """A span's probability is the mean of a CRF's and a span decoder's."""

    transitions: Doubles
    start: Doubles
    end: Doubles
    nests: Mask
    shares: Mask
    threshold: float

    def scores(self, logits: Floats, lengths: Longs) -> SpanScores:
        """Each character has its K emissions, and then the logits of the spans that it begins."""
        emissions, odds = np.split(logits, [len(self.start)], 2)
        odds = odds.reshape(*odds.shape[:2], -1, len(self.nests))
        mean = 0.5 / (1 + np.exp(-odds.clip(-50, 50)))
        tags = TagScores(emissions.copy(), lengths, self.transitions, self.start, self.end)
        spans = tags.candidates(None, _FLOOR)
        sample, start, end, label, score = spans.take(spans.end - spans.start <= odds.shape[2])
        mean[sample, start, end - start - 1, label] += score / 2
        odds = np.log(mean / (1 - mean).clip(min=1e-9))
        return SpanScores(odds, lengths, self.nests, self.shares, self.threshold)


Decoding = TagDecoding | SpanDecoding | JointDecoding


def store_decoding(decoding: Decoding) -> dict[str, NDArray[Any]]:
    return {name: np.atleast_1d(value) for name, value in vars(decoding).items()}


def load_decoding(arrays: Mapping[str, NDArray[Any]]) -> Decoding:
    kind: type[Decoding] = TagDecoding
    if "nests" in arrays:
        kind = JointDecoding if "transitions" in arrays else SpanDecoding
    values: dict[str, Any] = dict(arrays)
    values["threshold"] = arrays["threshold"].item() if "threshold" in arrays else 0.0
    return kind(*(values[each.name] for each in fields(kind)))
