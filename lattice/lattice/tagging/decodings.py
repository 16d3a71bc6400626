"""What a decoder knows beside its network: all that turning logits into `Scores` takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.tagging.crf import Doubles, Longs, Singles
from lattice.tagging.decoding import Mask, TagScores
from lattice.tagging.spans import SpanScores


@dataclass(frozen=True)
class TagDecoding:
    transitions: Doubles
    start: Doubles
    end: Doubles

    def scores(self, logits: Singles, lengths: Longs) -> TagScores:
        return TagScores(logits, lengths, self.transitions, self.start, self.end)


@dataclass(frozen=True)
class SpanDecoding:
    nests: Mask
    shares: Mask
    threshold: float

    def scores(self, logits: Singles, lengths: Longs) -> SpanScores:
        return SpanScores(logits, lengths, self.nests, self.shares, self.threshold)


Decoding = TagDecoding | SpanDecoding


def store_decoding(decoding: Decoding) -> dict[str, NDArray[Any]]:
    return {name: np.atleast_1d(value) for name, value in vars(decoding).items()}


def load_decoding(arrays: Mapping[str, NDArray[Any]]) -> Decoding:
    if "nests" in arrays:
        return SpanDecoding(arrays["nests"], arrays["shares"], arrays["threshold"].item())
    return TagDecoding(arrays["transitions"], arrays["start"], arrays["end"])
