"""Models and dictionaries side by side, on the same documents."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from lattice import progress
from lattice.corpus.documents import Document, chunks
from lattice.corpus.options import ReadOptions
from lattice.dataset.dataset import Dataset
from lattice.errors import LatticeError
from lattice.io.files import StrPath
from lattice.lexicon.sources import Paths, paths_of
from lattice.tagging.evaluation import labelled_documents
from lattice.tagging.loading import is_dictionary
from lattice.tagging.scoring import Scorer, difference_interval
from lattice.texts import Ints
from lattice_train.tagger import Tagger

_WARM_UP = 64  # documents that are tagged before the clock starts


def compare(
    data: StrPath | Dataset,
    models: Paths,
    *,
    split: str | None = None,
    device: str = "auto",
    **reading: Any,
) -> dict[str, Any]:
    """Each model's or dictionary's scores, size and speed, and its F1 against the first one's.

    `reading` are the options of `read_corpus`.
    """
    paths = paths_of(models)
    if not paths:
        raise LatticeError("there is nothing to compare", "Give models or dictionaries.")
    kinds = ["dictionary" if is_dictionary(path) else "model" for path in paths]
    documents = list(labelled_documents(data, split, ReadOptions(**reading)))
    characters = sum(len(document.text) for document in documents)
    rows: list[dict[str, Any]] = []
    for path, kind in zip(paths, kinds, strict=True):
        # A dictionary ignores the device, which is worth a warning only if nothing uses it.
        used = "cpu" if kind == "dictionary" and "model" in kinds else device
        scores, counts, seconds = _run(Tagger.load(path, device=used), documents, path.name)
        if not rows:
            baseline, difference = counts, None
        else:
            low, high = difference_interval(baseline, counts)
            difference = {"f1": scores["f1"] - rows[0]["f1"], "low": low, "high": high}
        costs = {"bytes": _size(path), "characters_per_second": characters / seconds}
        rows.append({"name": str(path), "kind": kind, **scores, "difference": difference, **costs})
    return {"documents": len(documents), "characters": characters, "models": rows}


def _run(
    tagger: Tagger, documents: list[Document], name: str
) -> tuple[dict[str, Any], Ints, float]:
    """The scores, each document's counts as the bootstrap takes them, and the seconds taken."""
    tagger([document.text[:1000] for document in documents[:_WARM_UP]])
    scorer, counts, seconds = Scorer(), [], 0.0
    with progress.task(f"Tagging with {name}", len(documents)) as advance:
        for chunk in chunks(documents):
            began = time.perf_counter()
            predictions = tagger([document.text for document in chunk])
            seconds += time.perf_counter() - began
            for document, prediction in zip(chunk, predictions, strict=True):
                counts.append(scorer.add(document.entities or (), prediction.entities))
            advance(len(chunk))
    return scorer.scores(), np.array(counts), seconds


def _size(path: Path) -> int:
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())
