"""Check a dataset or a model, and measure how well a dataset's lexicon suits it."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from lattice import progress
from lattice.dataset.dataset import Dataset
from lattice.dataset.manifest import DATASET
from lattice.drawing.languages import say
from lattice.errors import LatticeError
from lattice.io.files import StrPath
from lattice.report.checks import integrity
from lattice.report.checks.census import Census
from lattice.report.checks.dictionaries import dictionaries_finding
from lattice.report.checks.findings import (
    COMMONEST,
    EXAMPLES,
    Example,
    Finding,
    LabelFigures,
    Report,
    SplitFigures,
)
from lattice.report.checks.quality import quality_findings
from lattice.tagging.manifest import MODEL, WEIGHTS, is_exported
from lattice.tagging.options import model_path

_PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "max": 100}


def check(data: Dataset | StrPath) -> Report:
    """Check a dataset, or the files of a model.

    What would stop training or tagging fails; what would weaken a model or inflate its score warns.
    """
    if not isinstance(data, Dataset) and not Path(data, DATASET.record).exists():
        model = model_path(data)
        if is_exported(model) or (model / MODEL.record).exists() or (model / WEIGHTS).exists():
            again = say(" Copy the model again, or make it again.")
            return Report((_files(integrity.damaged_model_files(model), again),))
        if model.exists():
            cause = f"not a dataset or a model: it has no {DATASET.record} or {MODEL.record}"
            raise LatticeError(cause, "Give a folder made by `lattice build` or `train`.", data)
    dataset = data if isinstance(data, Dataset) else Dataset(data)
    again = say(" Copy the dataset again, or make it again with `lattice build`.")
    if (files := _files(integrity.damaged_files(dataset), again)).status == "fail":
        return Report((files,))

    census = Census(dataset)
    faults = _read(dataset, census)
    if first := tuple(islice(faults, EXAMPLES)):
        count = len(first) + sum(1 for _ in faults)
        message = say("Faults in ids or spans: {:,}.", count) + again
        return Report((files, Finding("ids", "fail", count, message, first)))

    splits = {split: _split_figures(census, split) for split in dataset.splits}
    labels = _label_figures(census)
    ids = Finding("ids", "pass", 0, say("Every id and span is in range."))
    findings = (files, ids, *quality_findings(census, splits, labels))
    if dictionaries := tuple(each.figures() for each in census.dictionaries if labels):
        findings += (dictionaries_finding(dictionaries),)
    return Report(findings, splits, labels, census.crossing.commonest(COMMONEST), dictionaries)


def _files(damaged: list[Example], hint: str) -> Finding:
    if not damaged:
        return Finding("files", "pass", 0, say("Every file has its recorded hash."))
    message = say("Damaged or missing files: {:,}.", len(damaged)) + hint
    return Finding("files", "fail", len(damaged), message, tuple(damaged))


def _read(dataset: Dataset, census: Census) -> Iterator[Example]:
    """Add every sound shard to the census, and yield the faults of the rest."""
    yield from integrity.word_faults(dataset)
    total = sum(shard.samples for split in dataset.splits for shard in dataset.shards(split))
    with progress.task("Checking samples", total) as advance:
        for split in dataset.splits:
            first = 0
            for shard in dataset.shards(split):
                table = dataset.table(shard)
                if faults := integrity.shard_faults(dataset, split, shard, table, first):
                    yield from faults
                else:
                    census.add(split, table, first)
                first += shard.samples
                advance(shard.samples)


def _split_figures(census: Census, split: str) -> SplitFigures:
    counted = census.splits[split]
    histogram = [counted.lengths[n] for n in range(max(counted.lengths, default=0) + 1)]
    samples, so_far = sum(histogram), np.cumsum(histogram)
    return SplitFigures(
        documents=sum(map(len, counted.hashes)),
        samples=samples,
        characters=counted.characters,
        words=counted.words,
        entities=counted.labels.total(),
        shared_with_train=len(census.shared(split, "train")) if split != "train" else 0,
        tokens={
            name: int(np.searchsorted(100 * so_far, percent * samples))
            for name, percent in _PERCENTILES.items()
        },
        token_histogram=tuple(histogram),
    )


def _label_figures(census: Census) -> dict[str, LabelFigures]:
    labelled = {name: s for name, s in census.splits.items() if census.dataset.labelled(name)}
    figures = {}
    for label in sorted({label for split in labelled.values() for label in split.labels}):
        entities = {name: split.labels[label] for name, split in labelled.items()}
        figures[label] = LabelFigures(
            entities,
            census.matched[label],
            census.one_character[label],
            census.matched[label] / sum(entities.values()),
            census.missed[label].commonest(COMMONEST),
        )
    return figures
