"""`lattice audit`: the labels most likely to be wrong, and whether more labels would help."""

import logging
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from lattice import progress
from lattice.corpus.documents import Entity
from lattice.corpus.writers import Output, Result, write_results
from lattice.dataset.dataset import Dataset
from lattice.errors import Hint, LatticeError, no_effect
from lattice.features.vocabulary import FeatureVocab
from lattice.io.files import StrPath
from lattice.io.outputs import check_output, writing
from lattice.tagging.evaluation import Scorer
from lattice.tagging.network import Network
from lattice.tagging.predictions import PredictedEntity
from lattice.tagging.tagger import Tagger
from lattice.texts import Mask
from lattice_train.devices import choose_device, default_precision
from lattice_train.models import assemble
from lattice_train.settings import resolve
from lattice_train.spec import ModelSpec, train_nesting
from lattice_train.training.data.loader import TrainLoader
from lattice_train.training.distributed import Process
from lattice_train.training.objectives.tagging import Tagging
from lattice_train.training.run import isolated
from lattice_train.training.step import Learner

log = logging.getLogger(__name__)

_FOLDS = 5
_SHARES = (1 / 8, 1 / 4, 1 / 2)  # of a fold's training texts, for the learning curve
_ENOUGH_SAMPLES = 24_000  # eight models are trained, so each briefly
_LEAST_TEXTS = 20
_FLOOR = 0.001  # a less probable span counts as impossible
_UNSEEN_WEIGHT = 0.4  # in a text's probabilities, of the one model that never saw it


def audit(
    data: StrPath | Dataset,
    output: StrPath | None = None,
    *,
    limit: int = 100,
    output_format: str | None = None,
    output_scheme: str | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Cross-validate the recipe `fast` on a dataset's train split.

    The result has the `limit` likeliest errors as `suspects`, F1 by the number of documents as
    `curve`, and the F1 that twice the documents are likely to add as `gain`. `output` is a file to
    write the suspects to, for a person to correct and give to `build`.
    """
    dataset = data if isinstance(data, Dataset) else Dataset(data)
    path = Path(output) if output else None
    if limit < 1:
        raise LatticeError(Hint("{limit} is too low", limit=limit), "Give 1 or more.")
    if path:
        form = Output.choose(path, output_format, output_scheme, to_correct=True)
        check_output(path, overwrite=overwrite, inputs=[dataset.path])
    for name, value in {"output_format": output_format, "output_scheme": output_scheme}.items():
        if value and not path:
            log.warning(no_effect(name, "without {output}", output=...))

    results, curve = _cross_validate(dataset, Process(choose_device(device)))
    # Copies of a text are corrected together, so only its most suspect copy is listed.
    firsts: dict[str, Result] = {}
    for result in sorted(results, key=lambda result: result.score or 0, reverse=True):
        firsts.setdefault(result.document.text, result)
    suspects = list(firsts.values())[:limit]
    if path:
        with writing(path, overwrite=overwrite, inputs=[dataset.path]) as file:
            write_results([suspects], file, form, dataset.entity_types("train"))
    gain = _doubling_gain([point["f1"] for point in curve])
    return {"suspects": list(map(_as_dict, suspects)), "curve": curve, "gain": gain}


def _cross_validate(
    dataset: Dataset, process: Process
) -> tuple[list[Result], list[dict[str, Any]]]:
    """The documents that a model which never saw them tags otherwise; and the learning curve."""
    labels, documents = dataset.entity_types("train"), list(dataset.documents("train"))
    if (count := len({each.text for each in documents if each.entities})) < _LEAST_TEXTS:
        cause = f"an audit needs {_LEAST_TEXTS} train texts with entities, and this has {count}"
        raise LatticeError(cause, "Label more text first.", dataset.path)
    texts = [document.text for document in documents]
    # Each distinct text gets a place in [0, 1), so its copies are always in the same fold.
    numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    order = np.random.default_rng(0).permutation(len(numbers))
    places = order[[numbers[text] for text in texts]] / len(order)
    parts = [places < share * (1 - 1 / _FOLDS) for share in _SHARES]
    folds = [(places * _FOLDS).astype(int) != fold for fold in range(_FOLDS)]
    known = dataset.known_labels("train", np.arange(len(texts)))
    scored_labels = (
        [labels] * len(texts) if known is None else [tuple(compress(labels, k)) for k in known]
    )

    scorers = [Scorer() for _ in range(len(parts) + 1)]
    predicted: list[list[PredictedEntity]] = [[] for _ in texts]
    beliefs: list[defaultdict[Entity, float]] = [defaultdict(float) for _ in texts]
    for number, learned in enumerate([*parts, *folds]):
        title = f"Model {number + 1}/{len(parts) + _FOLDS}"
        log.info("%s learns from %s documents.", title, f"{learned.sum():,}")
        network = _trained(dataset, learned, process, title)
        unseen = np.flatnonzero(~learned).tolist()
        for i, prediction in zip(unseen, Tagger(network)(texts[i] for i in unseen), strict=True):
            predicted[i] = [
                entity for entity in prediction.entities if entity.label in scored_labels[i]
            ]
            scorers[min(number, len(parts))].add(documents[i].entities or (), predicted[i])
        if number < len(parts):
            continue
        # The models that learned from a text have a say too: they accept its labels where those
        # are only unusual, but seldom where they are wrong.
        weights = np.where(learned, (1 - _UNSEEN_WEIGHT) / (_FOLDS - 1), _UNSEEN_WEIGHT).tolist()
        for i, prediction in enumerate(Tagger(replace(network, floor=_FLOOR))(texts)):
            for e in prediction.entities:
                if e.label in scored_labels[i]:
                    beliefs[i][Entity(e.start, e.end, e.label)] += weights[i] * e.score

    results = []
    for document, entities, belief in zip(documents, predicted, beliefs, strict=True):
        gold = set(document.entities or ())
        if gold != {Entity(e.start, e.end, e.label) for e in entities}:
            results.append(Result(document, entities, _error_score(gold, belief)))
    sizes = [*(int(part.sum()) for part in parts), len(texts) * (_FOLDS - 1) // _FOLDS]
    curve = [
        {"documents": n, "f1": each.scores()["f1"]} for n, each in zip(sizes, scorers, strict=True)
    ]
    return results, curve


def _error_score(gold: set[Entity], belief: Mapping[Entity, float]) -> float:
    """The highest, over all the changes that the models would make, of p × (1 - √g).

    p is their belief in the change, and g in the likeliest gold entity that it would remove.
    """

    def overlap(a: Entity, b: Entity) -> bool:
        return a.start < b.end and b.start < a.end

    own, changes = {entity: belief.get(entity, 0.0) for entity in gold}, [(0.0, 0.0)]
    for span, p in belief.items():
        if span not in gold:
            # Two entities whose probabilities add up to more than 1 nest, and are no rivals.
            rivals = (g for entity, g in own.items() if overlap(entity, span) and p + g < 1.01)
            changes.append((p, max(rivals, default=0)))
    for entity, g in own.items():  # there may be no entity there at all
        changes.append((1 - sum(p for span, p in belief.items() if overlap(entity, span)), g))
    return round(max(p * (1 - math.sqrt(g)) for p, g in changes), 4)


def _trained(dataset: Dataset, learned: Mask, process: Process, title: str) -> Network:
    samples = int(learned.sum())
    epochs = min(max(math.ceil(_ENOUGH_SAMPLES / samples), 7), 20)
    batch_size = min(max(samples // 12, 2), 32)  # few texts need as many steps
    settings = resolve(
        "fast",
        {"epochs": epochs, "batch_size": batch_size},
        samples=samples,
        precision=default_precision(process.device),
        nested=train_nesting(dataset).matters,
    )
    loader = TrainLoader(dataset, settings)
    loader.held_out = np.flatnonzero(~learned)
    with (
        isolated(settings, process),
        progress.task(title, settings.epochs * loader.samples) as advance,
    ):
        spec = ModelSpec.for_dataset(dataset, settings, FeatureVocab.count(loader.shards()), None)
        learner = Learner(objective := Tagging(spec, assemble(spec), loader, process))
        for epoch in range(settings.epochs):
            for _, learned_from in learner.learn(epoch):
                advance(learned_from)
    objective.model.load_state_dict(learner.ema, strict=False)
    return objective.network(objective.model.eval())


def _doubling_gain(f1: Sequence[float]) -> float:
    """Each doubling is taken to add the same share of what the one before added.

    That share is measured over two doublings at a time, since one is mostly noise.
    """
    early, late = f1[-2] - f1[-4], max(f1[-1] - f1[-3], 0)
    share = min(max(late / early, 0.5), 0.9) if early > 0 else 0.9
    return min(late * share**2 / (1 + share), (1 - f1[-1]) / 2)


def _as_dict(result: Result) -> dict[str, Any]:
    text = result.document.text

    def span(entity: Any) -> dict[str, Any]:
        start, end = entity.start, entity.end
        return {"start": start, "end": end, "label": entity.label, "text": text[start:end]}

    return {
        "text": text,
        "entities": list(map(span, result.document.entities or ())),
        "predicted": [span(entity) | {"score": entity.score} for entity in result.entities],
        "score": result.score,
    }
