"""Train a model on a dataset, from the first check to the finished folder."""

import logging
import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from lattice.dataset.dataset import Dataset
from lattice.errors import LatticeError
from lattice.io.files import StrPath
from lattice.io.folders import staged, staging_folder
from lattice.tagging.feature_vocab import FeatureVocab
from lattice_train.backbones.pretrained import Pretrained, find_pretrained
from lattice_train.data.loader import TrainLoader
from lattice_train.data.states import FrozenStates
from lattice_train.devices import default_precision, explaining_memory, reuse_freed_memory
from lattice_train.models.assembly import assemble
from lattice_train.serialization import CHECKPOINT, MODEL, read_metrics, save_model, write_metrics
from lattice_train.settings import Settings, resolve
from lattice_train.spec import ModelSpec
from lattice_train.training.checkpoints import (
    Run,
    discard_if_unbegun,
    restore,
    save_checkpoint,
    saved_run,
)
from lattice_train.training.distributed import DistributedContext, joined
from lattice_train.training.learner import Learner
from lattice_train.training.loop import Diverged, Loop, OnEpoch
from lattice_train.training.signals import Interrupted, Stop, deferring_signals
from lattice_train.training.tagging import Tagging

log = logging.getLogger(__name__)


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
    on_epoch: OnEpoch | None = None,
) -> dict[str, float]:
    """Train a recipe, `flat` by default, and write the best epoch's model to `output`.

    `settings` change the recipe's. With `resume`, an interrupted run goes on, and lends its recipe
    and settings wherever none are given. `on_epoch` is called with each epoch's metrics, and
    the best epoch's are returned.
    """
    dataset, output = data if isinstance(data, Dataset) else Dataset(data), Path(output)
    if "train" not in dataset.splits or not dataset.entity_types("train"):
        cause = "this dataset has no train split with labelled entities"
        raise LatticeError(cause, "Build it again with --train LABELLED_FILE.", dataset.path)
    MODEL.check_replaceable(output)
    named = {
        "backbone": backbone and os.fspath(backbone),
        "size": size,
        "epochs": epochs,
        "seed": seed,
    }
    changes = {**(settings or {}), **{k: v for k, v in named.items() if v is not None}}
    earlier = saved_run(staging_folder(output))
    if resume and (lender := earlier or _finished_run(output)):
        recipe, changes = recipe or lender.recipe, lender.changes | changes
    recipe = os.fspath(recipe or "flat")

    with joined(device) as ranks:
        on_cpu, precision = ranks.device.type == "cpu", default_precision(ranks.device)
        samples = sum(shard.samples for shard in dataset.shards("train"))
        chosen = resolve(recipe, changes, samples=samples, on_cpu=on_cpu, precision=precision)
        checkpoint = find_pretrained(chosen.backbone) if chosen.backbone else None
        fingerprints = {
            "dataset": dataset.fingerprint,
            "checkpoint": checkpoint and checkpoint.fingerprint,
        }
        run = Run(recipe, changes, asdict(chosen) | fingerprints)
        if earlier:
            run = _going_on(earlier, run, output, resume)
        elif resume and (finished := _finished_run(output)):
            _going_on(finished, run, output, resume)
            log.info("%s is already finished.", output)
            return finished.epochs[finished.best_epoch - 1]

        hint = f"Lower the cost of a batch, as with --set batch_cost={chosen.batch_cost // 4}"
        hint += " --set accumulate=4, or build the dataset with a lower --max-chars."
        cards = [] if on_cpu else [ranks.device]
        with (
            explaining_memory(hint),
            torch.random.fork_rng(cards),
            torch.cuda.device(-1 if on_cpu else ranks.device),
        ):
            _train(dataset, output, chosen, checkpoint, ranks, run, run is earlier, on_epoch)
    return run.epochs[run.best_epoch - 1]


def _train(
    dataset: Dataset,
    output: Path,
    settings: Settings,
    checkpoint: Pretrained | None,
    ranks: DistributedContext,
    run: Run,
    resumed: bool,
    on_epoch: OnEpoch | None,
) -> None:
    reuse_freed_memory()
    torch.default_generator.manual_seed(settings.seed)
    feed = TrainLoader(dataset, settings)
    spec = ModelSpec.draw(dataset, settings, FeatureVocab.count(feed.shards()), checkpoint)
    model, stop, states = assemble(spec, checkpoint), Stop(), None
    if checkpoint and settings.freeze and model.states_keep:
        states = FrozenStates(spec, model, checkpoint.fingerprint, ranks, stop)
    learner = Learner(Tagging(spec, model, feed, ranks, states), settings, ranks)
    folder = staging_folder(output)
    if resumed:
        restore(folder, learner)
    ranks.gather(None)  # every rank has read the checkpoint before the leader replaces it

    diverged = None
    with ExitStack() as stack:
        stack.enter_context(deferring_signals(stop))
        if ranks.leads:
            stack.enter_context(staged(output, MODEL, resumable=True))
            _clear(folder)
            if not resumed:  # so that after an early kill, --resume finds this run and no older one
                save_checkpoint(folder, run, learner)
            stack.enter_context(discard_if_unbegun(folder))
            _introduce(run, learner, feed, ranks)
        try:
            Loop(learner, run, folder, stop, on_epoch).finish()
        except Interrupted:
            cause = f"training was stopped in epoch {len(run.epochs) + 1}, and is saved"
            hint = "To go on, run the same command with --resume."
            raise LatticeError(cause, hint, output) from None
        except Diverged:
            diverged = _divergence(run, settings, output)
            if not run.best_epoch:
                if ranks.leads:
                    (folder / CHECKPOINT).unlink()
                raise diverged from None
        if ranks.leads:
            learner.weights.return_to_best()
            write_metrics(folder, run.epochs)
            save_model(folder, spec, model, _history(run, diverged is None))
    if ranks.leads:
        (output / CHECKPOINT).unlink(missing_ok=True)  # last, so that no kill loses the run
    if diverged:
        raise diverged
    ranks.gather(None)  # no rank returns before the model is there


def _going_on(earlier: Run, run: Run, output: Path, resume: bool) -> Run:
    """The earlier run if it is the same as `run`: starting again would only repeat it."""
    changed = [name for name, value in run.identity.items() if earlier.identity.get(name) != value]
    if not changed:
        return earlier
    if resume:
        cause = f"cannot resume: the earlier run differs in {', '.join(changed)}"
        raise LatticeError(
            cause, "Give what it had, or leave out --resume to start afresh.", output
        )
    log.warning("This replaces an unfinished run that differs in %s.", ", ".join(changed))
    return run


def _history(run: Run, finished: bool) -> dict[str, Any]:
    fingerprints = {name: run.identity[name] for name in ("dataset", "checkpoint")}
    made = {"recipe": run.recipe, "changes": run.changes, **fingerprints}
    return made | {"best_epoch": run.best_epoch, "finished": finished}


def _finished_run(output: Path) -> Run | None:
    if not MODEL.holds(output) or not (record := MODEL.read(output))["training"]["finished"]:
        return None
    made = record["training"]
    identity = record["settings"] | {name: made[name] for name in ("dataset", "checkpoint")}
    return Run(made["recipe"], made["changes"], identity, read_metrics(output), made["best_epoch"])


def _clear(folder: Path) -> None:
    """Remove what a killed run left half-written."""
    for entry in folder.iterdir():
        if entry.is_file() and entry.name != CHECKPOINT:
            entry.unlink()


def _introduce(run: Run, learner: Learner, feed: TrainLoader, ranks: DistributedContext) -> None:
    parameters = sum(parameter.numel() for parameter in learner.model.parameters())
    place = f"{ranks.device}" + (f" x {ranks.count} ranks" if ranks.count > 1 else "")
    sizes = f"{parameters:,} parameters, {feed.samples:,} samples"
    log.info("Training %s on %s: %s.", run.recipe, place, sizes)
    if size := run.identity["size"]:
        log.info("The backbone starts from scratch, at size %s.", size)
    if held := len(feed.held_out):
        log.info("There is no labelled dev split, so %d train documents are held out.", held)
    elif not feed.has_dev:
        log.warning("Nothing is held out to choose an epoch by, so the last one is kept.")
    if run.epochs or run.samples:
        log.info("Going on with the interrupted run, in epoch %d.", len(run.epochs) + 1)


def _divergence(run: Run, settings: Settings, output: Path) -> LatticeError:
    kept = f"epoch {run.best_epoch}, the best, is saved" if run.best_epoch else "nothing is saved"
    cause = f"the loss stopped being finite in epoch {len(run.epochs) + 1}; {kept}"
    hint = f"Train with a lower rate, as with --set rate={settings.rate / 4:g}, or --set clip=1."
    return LatticeError(cause, hint, output)
