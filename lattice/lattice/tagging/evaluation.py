"""Score a tagger on labelled documents."""

import logging
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from lattice import progress
from lattice.corpus.documents import Document
from lattice.corpus.options import ReadOptions
from lattice.dataset.dataset import Dataset
from lattice.errors import LatticeError
from lattice.io.files import StrPath
from lattice.tagging.batching import chunks
from lattice.tagging.predictions import PredictedEntity, Prediction
from lattice.tagging.reading import parts_of
from lattice.tagging.scoring import Scorer
from lattice.tagging.tagger import Tagger

log = logging.getLogger(__name__)

Case = tuple[Document, tuple[PredictedEntity, ...]]


def evaluate_tagger(
    tagger: Tagger,
    data: StrPath | Dataset,
    split: str | None,
    options: ReadOptions,
    cases: list[Case] | None = None,
) -> dict[str, Any]:
    """Strict entity scores. Each document and the entities found in it are added to `cases`."""
    documents = chain.from_iterable(parts_of(data, split, options, labelled=True))
    scorer = Scorer()
    with progress.task("Tagging") as advance:
        for document, prediction in tagged(tagger, documents):
            scorer.add(document.entities or (), prediction.entities)
            advance(1)
            if cases is not None:
                cases.append((document, prediction.entities))
    if not scorer.documents:
        place = data.path if isinstance(data, Dataset) else data
        hint = "Give labelled data, or use `lattice predict` on this."
        raise LatticeError("it holds no labelled document to score", hint, place)
    if unknown := sorted(set(scorer.gold) - set(tagger.labels)):
        log.warning("The model never learned %s, so those count as missed.", ", ".join(unknown))
    return scorer.scores()


def tagged(tagger: Tagger, documents: Iterable[Document]) -> Iterator[tuple[Document, Prediction]]:
    """Each labelled document that has any text, with its prediction."""
    unlabelled = 0
    for chunk in chunks(document for document in documents if document.text):
        labelled = [document for document in chunk if document.entities is not None]
        unlabelled += len(chunk) - len(labelled)
        yield from zip(labelled, tagger([document.text for document in labelled]), strict=True)
    if unlabelled:
        log.warning("Documents with no labels, which are not scored: %d", unlabelled)
