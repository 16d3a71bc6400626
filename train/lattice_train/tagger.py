"""The tagger that opens trained models too, and `evaluate` and `compare`, which score any tagger.

Only a trained model loads torch.
"""

import logging
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lattice import progress
from lattice.corpus.documents import Document, chunks
from lattice.corpus.options import ReadOptions
from lattice.corpus.writers import Output, Result, write_results
from lattice.drawing.languages import check_language
from lattice.errors import Hint, LatticeError
from lattice.io.files import StrPath
from lattice.io.outputs import check_output, writing
from lattice.lexicon.sources import Paths, paths_of
from lattice.tagging import evaluation, tagger
from lattice.tagging.evaluation import FEWEST_RESAMPLED, Case, Evaluation, case_of
from lattice.tagging.manifest import read_metrics
from lattice.tagging.network import Network
from lattice.tagging.options import files_read, is_dictionary, model_path
from lattice.tagging.predictions import Prediction as Prediction
from lattice.tagging.reading import Splits

if TYPE_CHECKING:
    from lattice.dataset.dataset import Dataset

log = logging.getLogger(__name__)

_WARM_UP = 64  # documents that are tagged before the clock starts


class Tagger(tagger.Tagger):
    """A trained model or a dictionary, from `Tagger.load`. Call it on texts of any length."""

    @staticmethod
    def _open_trained(folder: Path, device: str, gaz: Paths, reading: dict[str, Any]) -> Network:
        from lattice_train.backend import load_network

        return load_network(folder, device, gaz, reading)


def evaluate(
    model: StrPath,
    data: "StrPath | Dataset",
    *,
    split: str | None = None,
    html: StrPath | None = None,
    language: str = "en",
    mistakes: StrPath | None = None,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Strict entity scores of a model or a dictionary, on a dataset's split or a corpus file.

    `html` names a page to write, which shows the scores, their curves and every mistake, in the
    `language` "en" or "zh". `mistakes` names a file for the wrong documents, to be corrected.
    `options` are those of `read_corpus` and of `Tagger.load`.
    """
    check_language(language)
    if language != "en" and not html:
        cause = "{language} is the language of a page, so it needs {html}"
        hint = "Name the page's file, or leave the language out."
        raise LatticeError(Hint(cause, language=..., html=...), hint)
    if html and mistakes and Path(html).resolve() == Path(mistakes).resolve():
        cause = Hint("{html} and {mistakes} name the same file", html=..., mistakes=...)
        raise LatticeError(cause, "Give each its own.", html)
    splits, path = Splits(data, ReadOptions.take(options), labelled=True), model_path(model)
    form = Output.choose(Path(mistakes), to_correct=True) if mistakes else None
    inputs = [path, splits.path, *files_read(options)]
    for output in filter(None, (html, mistakes)):
        check_output(output, overwrite=overwrite, inputs=inputs)

    tagger = Tagger.load(path, **options)
    split = splits.choose(split)
    counts = Evaluation(splits.train_mentions(split))
    cases, wrong = [], []
    with progress.task("Tagging") as advance:
        for document, prediction in evaluation.tagged(tagger, splits.gold(split)):
            counts.add(case := case_of(tagger, document, prediction))
            if html:
                cases.append(case)
            if mistakes and (score := evaluation.mistake_score(case)) is not None:
                # With all its gold, since the corrected document replaces the corpus's.
                wrong.append(Result(document, prediction.entities, score))
            advance(1)
    if unknown := sorted(set(counts.scorer.gold) - set(tagger.labels)):
        message = "The tagger never gives the labels %s, so those entities count as missed."
        log.warning(message, ", ".join(unknown))
    scores = counts.scores()

    if mistakes and form:
        wrong.sort(key=lambda result: -(result.score or 0))
        with writing(mistakes, overwrite=overwrite, inputs=inputs) as file:
            write_results([wrong], file, form, tagger.labels)
    if html:
        from lattice.report.evaluation_page import evaluation_page

        gold = [] if is_dictionary(path) else [case.document for case in cases]
        page = evaluation_page(
            scores,
            read_metrics(path),
            cases,
            tagger.lexicon,
            curves=evaluation.precision_recall(tagger, gold) if gold else {},
            model=str(model),
            data=", ".join(filter(None, [str(splits.path), split])),
            language=language,
        )
        with writing(html, overwrite=overwrite, inputs=inputs) as file:
            file.write_text(page, "utf-8", errors="replace")
    return scores


def compare(
    data: "StrPath | Dataset",
    models: Paths,
    *,
    split: str | None = None,
    device: str = "auto",
    **reading: Any,
) -> dict[str, Any]:
    """Each model's or dictionary's scores, size and speed, and its F1 against the first one's.

    `reading` are the options of `read_corpus`.
    """
    if not (names := paths_of(models)):
        raise LatticeError("there is nothing to compare", "Give models or dictionaries.")
    kinds = ["dictionary" if is_dictionary(model_path(name)) else "model" for name in names]
    splits = Splits(data, ReadOptions(**reading), labelled=True)
    documents = list(splits.gold(split := splits.choose(split)))
    characters = sum(len(document.text) for document in documents)
    train_mentions, by_sentence = splits.train_mentions(split), len(documents) < FEWEST_RESAMPLED
    rows: list[dict[str, Any]] = []
    for name, kind in zip(names, kinds, strict=True):
        # A dictionary ignores the device, which is worth a warning only if nothing uses it.
        used = "cpu" if kind == "dictionary" and "model" in kinds else device
        cases, seconds = _timed(Tagger.load(name, device=used), documents, name.name)
        counts, resampled = Evaluation(train_mentions), []
        for case in cases:
            counts.add(case)
            resampled += evaluation.resampled_counts(case, by_sentence)
        row = {"name": str(name), "kind": kind, **counts.scores(), "difference": None}
        if not rows:
            baseline = np.array(resampled)
        else:
            row["difference"] = {"f1": row["f1"] - rows[0]["f1"], "low": None, "high": None}
            if len(baseline) >= FEWEST_RESAMPLED:
                low, high = evaluation.difference_interval(baseline, np.array(resampled))
                row["difference"] |= {"low": low, "high": high}
        row |= {"bytes": _size(model_path(name)), "characters_per_second": characters / seconds}
        rows.append(row)
    return {"documents": len(documents), "characters": characters, "models": rows}


def _timed(tagger: Tagger, documents: list[Document], name: str) -> tuple[list[Case], float]:
    """Each document with its entities, and the seconds that tagging took."""
    tagger([document.text[:1000] for document in documents[:_WARM_UP]])
    cases, seconds = [], 0.0
    with progress.task(f"Tagging with {name}", len(documents)) as advance:
        for chunk in chunks(documents):
            began = time.perf_counter()
            predictions = tagger([document.text for document in chunk])
            seconds += time.perf_counter() - began
            cases += [case_of(tagger, *pair) for pair in zip(chunk, predictions, strict=True)]
            advance(len(chunk))
    return cases, seconds


def _size(path: Path) -> int:
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())
