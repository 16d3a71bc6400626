"""Train a model on a dataset, from the first check to the finished folder."""

import logging
import os
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from lattice.corpus.options import ReadOptions
from lattice.dataset.dataset import Dataset
from lattice.dataset.lattices import Lattices
from lattice.errors import Hint, LatticeError, no_effect
from lattice.features.vocabulary import FeatureVocab
from lattice.io.files import StrPath
from lattice.io.folders import check_replaceable, staging_folder
from lattice.lexicon.sources import Paths, paths_of
from lattice.tagging.manifest import METRICS, MODEL, ModelRecord, Training, read_metrics
from lattice_train.devices import default_precision
from lattice_train.models.assembly import assemble
from lattice_train.serialization import save_model, stored_changes, stored_settings
from lattice_train.settings import Settings, checked, resolve
from lattice_train.spec import ModelSpec, train_nesting
from lattice_train.training.checkpoints import saved_run
from lattice_train.training.data.loader import TrainLoader
from lattice_train.training.data.raw_text import ScoredTexts
from lattice_train.training.decoder_choice import describe_decoder
from lattice_train.training.distributed import DistributedContext, joined
from lattice_train.training.fitting import fit, isolated
from lattice_train.training.learner import Learner
from lattice_train.training.loop import OnEpoch
from lattice_train.training.objectives.distillation import Distillation, RawLoader
from lattice_train.training.objectives.tagging import Tagging
from lattice_train.training.resuming import Run, choose_run
from lattice_train.training.signals import Stop
from lattice_train.training.sources import Sources
from lattice_train.training.warm_start import WarmStart, inherited, weights_fingerprint

log = logging.getLogger(__name__)

_VOCAB_CHUNKS = 32  # of raw text, about a million characters, whose common tokens get vectors


def train(
    data: StrPath | Dataset,
    output: StrPath,
    *,
    recipe: StrPath | None = None,
    backbone: StrPath | None = None,
    size: str | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    device: str = "auto",
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    init: StrPath | None = None,
    teacher: Paths = (),
    unlabelled: Paths = (),
    format: str | None = None,
    encoding: str | None = None,
    text_column: str | None = None,
    on_epoch: OnEpoch | None = None,
) -> dict[str, float]:
    """Train a recipe, `flat` by default, and write the best epoch's model to `output`.

    `settings` change the recipe's. With `resume`, an interrupted run goes on with its own recipe
    and settings. `on_epoch` is called with each epoch's metrics, and the best epoch's are returned.
    `init` is a trained model to start from, and to take the recipe from if none is given.
    One `teacher` or several tag the `unlabelled` files, and the model learns from that too.
    `format`, `encoding` and `text_column` say how those files are read.
    """
    dataset, output = data if isinstance(data, Dataset) else Dataset(data), Path(output)
    if "train" not in dataset.splits or not dataset.entity_types("train"):
        cause = "this dataset has no train split with labelled entities"
        hint = Hint("Build it again, and name a labelled file with {train}.", train=...)
        raise LatticeError(cause, hint, dataset.path)
    check_replaceable(output, MODEL)
    backbone, init = backbone and os.fspath(backbone), init and os.fspath(init)
    named = {"backbone": backbone, "size": size, "epochs": epochs, "seed": seed, "init": init}
    changes = {**(settings or {}), **{k: v for k, v in named.items() if v is not None}}
    lists = {"teacher": paths_of(teacher), "unlabelled": paths_of(unlabelled)}
    changes = checked(changes | {k: list(map(str, paths)) for k, paths in lists.items() if paths})
    reading = ReadOptions(format=format, encoding=encoding, text_column=text_column)
    unfinished = saved_run(staging_folder(output))
    earlier = unfinished or (_finished_run(output) if resume else None)
    if earlier and not unfinished and _same_folder(changes.get("init"), output):
        begun = earlier.settings.init and earlier.fingerprints["dataset"] == dataset.fingerprint
        earlier = earlier if begun else None  # else it is the starting point, not the result
    if changes.get("init") and not recipe and not (resume and earlier):
        recipe, shape = inherited(Path(changes["init"]))
        changes = shape | changes

    with joined(device) as context:
        sources = Sources(dataset, output, reading, context)

        def fingerprints(settings: Settings) -> dict[str, str | None]:
            if earlier and not unfinished and _same_folder(settings.init, output):
                start = earlier.fingerprints["init"]  # the finished run has replaced that model
            else:
                start = weights_fingerprint(Path(settings.init)) if settings.init else None
            return sources.fingerprints(settings) | {"init": start}

        def resolved(recipe: str, changes: dict[str, Any]) -> Settings:
            sized = partial(
                resolve,
                recipe,
                changes,
                on_cpu=context.device.type == "cpu",
                precision=default_precision(context.device),
                nested=train_nesting(dataset).matters,
            )
            return sized(samples=sources.samples(sized()))

        recipe = os.fspath(recipe or ("" if resume and earlier else "flat"))
        run = choose_run(output, earlier, resume, recipe, changes, resolved, fingerprints)
        if context.leads and not run.settings.teacher:
            for name in filter(vars(reading).get, vars(reading)):
                log.warning(no_effect(name, "without {unlabelled}", unlabelled=...))
            if "gold_share" in run.changes:
                log.warning(
                    Hint("The setting gold_share has no effect without {teacher}.", teacher=...)
                )
        if run is earlier and not unfinished:
            if context.leads:
                log.info("%s is already finished.", output)
            return run.best

        with isolated(run.settings, context):
            _train(sources, output, run, context, run is earlier, on_epoch)
    return run.best


def _train(
    sources: Sources,
    output: Path,
    run: Run,
    context: DistributedContext,
    resumed: bool,
    on_epoch: OnEpoch | None,
) -> None:
    settings, dataset = run.settings, sources.dataset
    torch.default_generator.manual_seed(settings.seed)
    loader = TrainLoader(dataset, settings)
    start, stop = run.fingerprints.get("init"), Stop()
    objective = _objective(sources, settings, loader, context, stop)
    spec, model = objective.spec, objective.model
    if (
        (weights := start or run.fingerprints["checkpoint"])
        and settings.freeze
        and model.states_keep
    ):
        objective.keep_frozen_states(weights, stop)
    learner = Learner(objective, settings, context)
    if context.leads:
        _introduce(run, learner, loader)
        describe_decoder(dataset, spec, run.changes)
        _warn_of_unread_labels(spec)

    def save(folder: Path, finished: bool) -> None:
        recipe = run.recipe if run.recipe.endswith(".toml") else Path(run.recipe).name
        inputs = dataset.fingerprint, run.fingerprints["checkpoint"]
        taught = (run.fingerprints.get("teacher") or "").split(), run.fingerprints.get("unlabelled")
        made = Training(recipe, run.changes, *inputs, run.best_epoch, finished, start, *taught)
        save_model(folder, spec, model, made)

    fit(learner, run, output, MODEL, save, resumed=resumed, stop=stop, on_epoch=on_epoch)


def _objective(
    sources: Sources,
    settings: Settings,
    loader: TrainLoader,
    context: DistributedContext,
    stop: Stop,
) -> Tagging:
    dataset, pretrained = sources.dataset, sources.pretrained(settings)
    start = WarmStart(Path(settings.init)) if settings.init else None

    def drawn(parts: Iterable[Lattices]) -> ModelSpec:
        vocab = FeatureVocab.count(parts)
        if start:
            return start.spec(dataset, settings, vocab)
        return ModelSpec.draw(dataset, settings, vocab, pretrained)

    spec, raw = drawn(loader.shards()), None
    if settings.teacher:
        scored = ScoredTexts(loader.scored_texts())
        raw = RawLoader(sources.raw(settings), sources.teachers(settings), spec, scored)
        spec = drawn(chain(loader.shards(), raw.shards(_VOCAB_CHUNKS)))
        if context.leads:
            raw.describe()
    model = assemble(spec, pretrained)
    if start:
        start.fill(spec, model)
        if context.leads:
            start.describe(spec)
    if raw:
        return Distillation(spec, model, loader, context, raw, stop)
    return Tagging(spec, model, loader, context)


def _same_folder(init: str | None, output: Path) -> bool:
    return bool(init and Path(init).resolve() == output.resolve())


def _finished_run(output: Path) -> Run | None:
    if not MODEL.holds(output) or not (record := MODEL.load(output, ModelRecord)).training.finished:
        return None
    made, epochs = record.training, read_metrics(output)
    if made.best_epoch > len(epochs):
        raise MODEL.damaged(output / METRICS, f"it lacks epoch {made.best_epoch}")
    settings = stored_settings(MODEL, output, record.settings)
    changes = stored_changes(MODEL, output, made.changes)
    fingerprints = {"dataset": made.dataset, "checkpoint": made.checkpoint, "init": made.init}
    fingerprints |= {"teacher": " ".join(made.teachers) or None, "unlabelled": made.unlabelled}
    return Run(made.recipe, changes, settings, fingerprints, epochs, made.best_epoch)


def _warn_of_unread_labels(spec: ModelSpec) -> None:
    read, given = len(spec.inputs.word_labels), len(spec.inputs.lexicon.label_names)
    if read < given and spec.settings.lexicon:
        why = "those with the most words" if read else "since only FLAT with `features` reads them"
        log.warning("The model reads %d of the %d dictionary labels, %s.", read, given, why)


def _introduce(run: Run, learner: Learner, loader: TrainLoader) -> None:
    parameters, context = sum(p.numel() for p in learner.model.parameters()), learner.context
    place = f"{context.device}" + (f" x {context.count} ranks" if context.count > 1 else "")
    sizes = f"{parameters:,} parameters, {learner.objective.samples:,} samples"
    log.info("Training %s on %s: %s.", run.recipe, place, sizes)
    if run.settings.size and not run.settings.init:
        log.info("The backbone starts from scratch, at size %s.", run.settings.size)
    if held := len(loader.held_out):
        log.info("There is no labelled dev split, so %d train documents are held out.", held)
    elif not loader.has_dev:
        log.warning("Nothing is held out to choose an epoch by, so the last one is kept.")
    for leak in loader.hiding.leaks if loader.hiding else ():
        log.info("%s", leak.message)
