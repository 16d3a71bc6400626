"""Score a tagger on labelled documents."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from lattice import progress
from lattice.corpus.documents import Document, chunks
from lattice.corpus.options import ReadOptions
from lattice.dataset.dataset import Dataset
from lattice.errors import LatticeError
from lattice.io.files import StrPath
from lattice.tagging.predictions import PredictedEntity, Prediction
from lattice.tagging.reading import parts_of
from lattice.tagging.scoring import Scorer as Scorer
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
    scorer = Scorer()
    with progress.task("Tagging") as advance:
        for document, prediction in tagged(tagger, labelled_documents(data, split, options)):
            scorer.add(document.entities or (), prediction.entities)
            advance(1)
            if cases is not None:
                cases.append((document, prediction.entities))
    if unknown := sorted(set(scorer.gold) - set(tagger.labels)):
        message = "The tagger never gives the labels %s, so those entities count as missed."
        log.warning(message, ", ".join(unknown))
    return scorer.scores()


def labelled_documents(
    data: StrPath | Dataset, split: str | None, options: ReadOptions
) -> Iterator[Document]:
    """Those that have any text. There must be one."""
    seen: Counter[bool] = Counter()
    for document in chain.from_iterable(parts_of(data, split, options, labelled=True)):
        if document.text:
            seen[labelled := document.entities is not None] += 1
            if labelled:
                yield document
    if not seen[True]:
        place = data.path if isinstance(data, Dataset) else data
        hint = "Give labelled data, or use `lattice predict` on this."
        raise LatticeError("it holds no labelled document to score", hint, place)
    if seen[False]:
        log.warning("Documents with no labels, which are not scored: %d", seen[False])


def tagged(tagger: Tagger, documents: Iterable[Document]) -> Iterator[tuple[Document, Prediction]]:
    """Each labelled document that has any text, with its prediction."""
    for chunk in chunks(d for d in documents if d.text and d.entities is not None):
        yield from zip(chunk, tagger([document.text for document in chunk]), strict=True)
