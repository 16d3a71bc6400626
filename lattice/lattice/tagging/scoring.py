"""Strict entity scores: an entity is right if its start, end and label all are."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lattice.corpus.documents import Entity
from lattice.corpus.nesting import inner
from lattice.tagging.predictions import PredictedEntity
from lattice.texts import Ints


@dataclass
class Scorer:
    """Entities by label, and documents."""

    gold: Counter[str] = field(default_factory=Counter)
    predicted: Counter[str] = field(default_factory=Counter)
    correct: Counter[str] = field(default_factory=Counter)
    documents: int = 0
    perfect: int = 0
    inner_gold: int = 0  # inside a longer gold entity
    inner_correct: int = 0

    def add(
        self, gold: Iterable[Entity], predicted: Iterable[Entity | PredictedEntity]
    ) -> tuple[int, int]:
        """Count one document. Return its gold plus predicted entities, and its correct ones."""
        wanted, found = ({(e.label, e.start, e.end) for e in side} for side in (gold, predicted))
        self.gold.update(span[0] for span in wanted)
        self.predicted.update(span[0] for span in found)
        self.correct.update(span[0] for span in wanted & found)
        self.documents += 1
        self.perfect += wanted == found
        if inside := inner(span[1:] for span in wanted):
            self.inner_gold += sum(span[1:] in inside for span in wanted)
            self.inner_correct += sum(span[1:] in inside for span in wanted & found)
        return len(wanted) + len(found), len(wanted & found)

    def __add__(self, other: "Scorer") -> "Scorer":
        return Scorer(*(value + getattr(other, name) for name, value in vars(self).items()))

    def scores(self) -> dict[str, Any]:
        """Fractions of 1. A fraction of nothing is 0."""
        labels = {}
        for label in sorted(self.gold | self.predicted):
            counts = {n: getattr(self, n)[label] for n in ("gold", "predicted", "correct")}
            labels[label] = _fractions(**counts) | counts
        return {
            **_fractions(self.gold.total(), self.predicted.total(), self.correct.total()),
            "sentence_accuracy": self.perfect / max(self.documents, 1),
            **self._by_depth(),
            "labels": labels,
        }

    def _by_depth(self) -> dict[str, dict[str, float]]:
        """Recall alone, since a wrong prediction is neither inner nor outer. Only if gold nests."""
        outer = self.gold.total() - self.inner_gold, self.correct.total() - self.inner_correct
        counts = {"inner": (self.inner_gold, self.inner_correct), "outer": outer}
        return {
            depth: {"recall": correct / gold, "gold": gold, "correct": correct}
            for depth, (gold, correct) in counts.items()
            if self.inner_gold
        }


def _fractions(gold: int, predicted: int, correct: int) -> dict[str, float]:
    return {
        "precision": correct / max(predicted, 1),
        "recall": correct / max(gold, 1),
        "f1": 2 * correct / max(gold + predicted, 1),
    }


RESAMPLES, CONFIDENCE, SEED = 10_000, 0.95, 1
_CELLS = 1 << 22  # drawn at a time


def difference_interval(first: Ints, second: Ints) -> tuple[float, float]:
    """The paired bootstrap's percentile interval for the second tagger's F1 less the first's.

    Each has a row for every document: its gold and predicted entities together, and its correct
    ones. Documents with equal rows are drawn as one kind, so the cost hardly grows with the data.
    """
    kinds, counts = np.unique(np.hstack([first, second]), axis=0, return_counts=True)
    random, step = np.random.default_rng(SEED), max(_CELLS // len(kinds), 1)
    sums = []
    for done in range(0, RESAMPLES, step):
        drawn = random.multinomial(len(first), counts / len(first), min(step, RESAMPLES - done))
        sums.append(drawn @ kinds)
    totals = np.concatenate(sums)
    f1 = 2 * totals[:, 1::2] / totals[:, ::2].clip(min=1)
    low, high = np.quantile(f1[:, 1] - f1[:, 0], [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)
