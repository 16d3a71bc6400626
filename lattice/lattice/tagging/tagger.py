"""Text to entities: cut it into samples, have a back end score them, and decode the scores."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, overload

import numpy as np

from lattice.corpus.documents import Document
from lattice.lattices.lattices import Lattices
from lattice.lexicon.lexicon import Lexicon
from lattice.tagging.batching import chunks, cut_batches, sizes
from lattice.tagging.decoding import Found
from lattice.tagging.inputs import InputSpec
from lattice.tagging.predictions import PredictedEntity, Prediction, Predictions
from lattice.texts import Ints


class Scores(Protocol):
    """A batch's scores, such as `TagScores`. Each kind knows how it is decoded."""

    def entities(self) -> Found: ...


class Backend(Protocol):
    batch_limits: tuple[int, int]  # the most samples and the highest cost, as for `cut_batches`

    def scores(self, lattices: Lattices, batches: Sequence[Ints]) -> Iterator[Scores]:
        """Score each batch of these samples in turn. `make_arrays` gives a network its input."""


class Tagger:
    """Call it on texts of any length."""

    def __init__(self, labels: Sequence[str], inputs: InputSpec, backend: Backend) -> None:
        self._labels, self._inputs, self._backend = tuple(labels), inputs, backend

    @property
    def labels(self) -> tuple[str, ...]:
        return self._labels

    @property
    def lexicon(self) -> Lexicon:
        return self._inputs.lexicon

    @overload
    def __call__(self, texts: str) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, texts: Iterable[str]) -> list[Prediction]: ...
    def __call__(self, texts: str | Iterable[str]) -> Prediction | list[Prediction]:
        """One prediction for each text, in order; for a lone string, its prediction."""
        if isinstance(texts, str):
            return self._tag([texts])[0]
        predictions = Predictions()
        for chunk in chunks(map(Document, texts)):
            predictions += self._tag([document.text for document in chunk])
        return predictions

    def _tag(self, texts: list[str]) -> list[Prediction]:
        lattices = self._inputs.lattices(texts)
        batches = cut_batches(*sizes(lattices), *self._backend.batch_limits)
        found: list[list[PredictedEntity]] = [[] for _ in texts]
        for chosen, scores in zip(batches, self._backend.scores(lattices, batches), strict=True):
            sample, start, end, label, score = scores.entities()
            docs, offset = lattices.doc[chosen[sample]], lattices.offset[chosen[sample]]
            columns = docs, start + offset, end + offset, label, np.round(score, 4)
            for doc, first, last, number, p in zip(*(c.tolist() for c in columns), strict=True):
                text = texts[doc][first:last]
                found[doc].append(PredictedEntity(first, last, self._labels[number], text, p))
        return [
            Prediction(text, tuple(sorted(entities, key=lambda entity: entity.start)))
            for text, entities in zip(texts, found, strict=True)
        ]
