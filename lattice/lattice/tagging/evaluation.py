"""Strict entity scores: an entity is right if its start, end and label all are."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from lattice.characters import LINE_ENDS, SENTENCE_ENDS
from lattice.corpus.documents import Document, Entity, chunks
from lattice.corpus.nesting import inner
from lattice.tagging.predictions import PredictedEntity, Prediction
from lattice.tagging.tagger import Tagger
from lattice.texts import Ints

THRESHOLDS = (*(step / 20 for step in range(1, 20)), 0.99)  # of a precision-recall curve
RESAMPLES, CONFIDENCE, SEED = 10_000, 0.95, 1
FEWEST_RESAMPLED = 30  # documents or sentences: an interval from fewer is too narrow to trust
_CELLS = 1 << 22  # drawn at a time
_SENTENCE = re.compile(f"[^{SENTENCE_ENDS}{LINE_ENDS}]+")


class Case(NamedTuple):
    document: Document
    predicted: tuple[PredictedEntity, ...]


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

    def add(self, gold: Iterable[Entity], predicted: Iterable[Entity | PredictedEntity]) -> None:
        """Count one document."""
        gold_spans, predicted_spans = _spans(gold), _spans(predicted)
        correct = gold_spans & predicted_spans
        self.gold.update(span[0] for span in gold_spans)
        self.predicted.update(span[0] for span in predicted_spans)
        self.correct.update(span[0] for span in correct)
        self.documents += 1
        self.perfect += gold_spans == predicted_spans
        if inside := inner(span[1:] for span in gold_spans):
            self.inner_gold += sum(span[1:] in inside for span in gold_spans)
            self.inner_correct += sum(span[1:] in inside for span in correct)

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


def _spans(entities: Iterable[Entity | PredictedEntity]) -> set[tuple[str, int, int]]:
    return {(e.label, e.start, e.end) for e in entities}


class Evaluation:
    """The scores of all entities; and, given the mentions of train's gold, of those that train
    showed and those that it did not."""

    def __init__(self, train_mentions: set[str]) -> None:
        self._train_mentions = train_mentions
        self.scorer, self._by_novelty = Scorer(), {"seen": Scorer(), "unseen": Scorer()}

    def add(self, case: Case) -> None:
        text, gold = case.document.text, case.document.entities or ()
        self.scorer.add(gold, case.predicted)
        if shown := self._train_mentions:
            for name, scorer in self._by_novelty.items():
                scorer.add(
                    (e for e in gold if (text[e.start : e.end] in shown) == (name == "seen")),
                    (e for e in case.predicted if (e.text in shown) == (name == "seen")),
                )

    def scores(self) -> dict[str, Any]:
        scores = self.scorer.scores()
        if self._train_mentions:
            for name, scorer in self._by_novelty.items():
                counts = {n: getattr(scorer, n).total() for n in ("gold", "predicted", "correct")}
                scores[name] = _fractions(**counts) | counts
        return scores


def tagged(tagger: Tagger, documents: Iterable[Document]) -> Iterator[tuple[Document, Prediction]]:
    """Each labelled document that has any text, with its prediction."""
    for chunk in chunks(d for d in documents if d.text and d.entities is not None):
        yield from zip(chunk, tagger([document.text for document in chunk]), strict=True)


def case_of(tagger: Tagger, document: Document, prediction: Prediction) -> Case:
    """With just the gold entities of the labels that the tagger keeps, by their new names."""
    gold = document.entities or ()
    labels = [tagger.scored_as(entity.label) for entity in gold]
    if labels != [entity.label for entity in gold]:
        kept = (Entity(e.start, e.end, x) for e, x in zip(gold, labels, strict=True) if x)
        document = replace(document, entities=tuple(dict.fromkeys(kept)))
    return Case(document, prediction.entities)


def mistake_score(case: Case) -> float | None:
    """The highest score of an entity that the gold lacks, 0 if some are only missed, or None."""
    gold = _spans(case.document.entities or ())
    added = [e.score for e in case.predicted if (e.label, e.start, e.end) not in gold]
    return None if gold == _spans(case.predicted) else max(added, default=0.0)


def precision_recall(
    tagger: Tagger, documents: Sequence[Document]
) -> dict[str, list[dict[str, float]]]:
    """For each label of the gold, its scores at each of `THRESHOLDS` that leaves any entity.

    A higher threshold only removes entities, so one pass at the lowest gives every point.
    """
    gold: Counter[str] = Counter()
    predicted: dict[str, list[tuple[float, bool]]] = defaultdict(list)
    for document, prediction in tagged(tagger.with_threshold(THRESHOLDS[0]), documents):
        gold_spans = _spans(document.entities or ())
        gold.update(span[0] for span in gold_spans)
        for e in prediction.entities:
            predicted[e.label].append((e.score, (e.label, e.start, e.end) in gold_spans))
    curves = {}
    for label in sorted(gold.keys() & predicted.keys()):
        scores, right = np.array(predicted[label]).T
        curves[label] = [
            {"threshold": p, **_fractions(gold[label], int(kept.sum()), int(right[kept].sum()))}
            for p in THRESHOLDS
            if (kept := scores >= p).any()
        ]
    return curves


def resampled_counts(case: Case, by_sentence: bool) -> list[list[int]]:
    """A row for the document, or for each of its sentences, as `difference_interval` takes them."""
    starts = (
        [each.start() for each in _SENTENCE.finditer(case.document.text)] if by_sentence else []
    )
    rows = [[0, 0] for _ in starts or [0]]
    gold, predicted = _spans(case.document.entities or ()), _spans(case.predicted)
    for column, spans in ((0, gold), (0, predicted), (1, gold & predicted)):
        for _, start, _ in spans:
            rows[max(bisect_right(starts, start) - 1, 0)][column] += 1
    return rows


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
