"""Score a model on labelled documents."""

import logging
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from lattice import progress
from lattice.corpus.documents import Document
from lattice.corpus.options import ReadOptions
from lattice.dataset.dataset import Dataset
from lattice.errors import LatticeError
from lattice.io.files import StrPath
from lattice.tagging.batching import chunks
from lattice.tagging.predictions import Prediction
from lattice.tagging.scoring import Tally
from lattice_train.reading import parts_of
from lattice_train.serialization import read_metrics
from lattice_train.tagger import CHUNK, Tagger

log = logging.getLogger(__name__)


def evaluate(
    model: StrPath,
    data: StrPath | Dataset,
    *,
    split: str | None = None,
    html: StrPath | None = None,
    device: str = "auto",
    format: str | None = None,
    encoding: str | None = None,
    scheme: str | None = None,
) -> dict[str, Any]:
    """Strict entity scores of a model on a dataset's split or on a corpus file.

    The text is matched afresh with the model's own lexicon. `html` names a page to write, which
    shows the scores, the learning curve and every mistake.
    """
    options = ReadOptions(format=format, encoding=encoding, scheme=scheme)
    documents = chain.from_iterable(parts_of(data, split, options, labelled=True))
    tagger = Tagger.load(model, device=device)
    tally, cases = Tally(), []
    with progress.task("Tagging") as advance:
        for document, prediction in tagged(tagger, documents):
            tally.add(document.entities or (), prediction.entities)
            advance(1)
            if html:
                cases.append((document, prediction.entities))
    if not tally.documents:
        place = data.path if isinstance(data, Dataset) else data
        hint = "Give labelled data, or use `lattice predict` on this."
        raise LatticeError("it holds no labelled document to score", hint, place)
    if unknown := sorted(set(tally.gold) - set(tagger.labels)):
        log.warning("The model never learned %s, so those count as missed.", ", ".join(unknown))
    scores = tally.scores()
    if html:
        from lattice.report.render.evaluation_page import evaluation_page
        from lattice.report.render.page import write_page

        page = evaluation_page(scores, read_metrics(Path(model)), cases, tagger.lexicon)
        write_page(Path(html), page)
    return scores


def tagged(tagger: Tagger, documents: Iterable[Document]) -> Iterator[tuple[Document, Prediction]]:
    """Each labelled document that has any text, with its prediction."""
    unlabelled = 0
    for chunk in chunks((document for document in documents if document.text), CHUNK):
        labelled = [document for document in chunk if document.entities is not None]
        unlabelled += len(chunk) - len(labelled)
        yield from zip(labelled, tagger([document.text for document in labelled]), strict=True)
    if unlabelled:
        log.warning("Documents with no labels, which are not scored: %d", unlabelled)
