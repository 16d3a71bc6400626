"""A run of `train` or `pretrain`: which run is meant, and its way to the finished folder."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import torch

from lattice.dataset.dataset import Dataset
from lattice.errors import Hint, LatticeError
from lattice.io.folders import check_replaceable, staged, staging_folder
from lattice.io.manifests import FolderFormat
from lattice.tagging.manifest import CHECKPOINT, write_metrics
from lattice_train.devices import explaining_memory
from lattice_train.settings import Settings, checked, own_settings
from lattice_train.training.checkpoints import Run, restore, save_checkpoint, saved_run
from lattice_train.training.distributed import Interrupted, Process
from lattice_train.training.loop import Diverged, OnEpoch, run_epochs
from lattice_train.training.objectives.base import Objective
from lattice_train.training.step import Learner

log = logging.getLogger(__name__)


@dataclass
class Job(ABC):
    """What the user has asked for. `train` and `pretrain` each fill in the abstract methods."""

    kind: ClassVar[FolderFormat]  # of the output

    dataset: Dataset
    output: Path
    process: Process
    recipe: str  # empty if none was given
    changes: dict[str, Any]  # to the recipe

    @abstractmethod
    def new_run(self, changes: dict[str, Any]) -> Run:
        """With its recipe and settings, but no fingerprints yet."""

    @abstractmethod
    def finished_run(self) -> Run | None:
        """The run whose result is in the output folder."""

    @abstractmethod
    def fingerprints(self, settings: Settings) -> dict[str, str | None]:
        """Of all that a run with these settings reads."""

    @abstractmethod
    def objective(self, run: Run) -> Objective:
        """With a new model. The user is told what it will learn from."""

    @abstractmethod
    def save(self, folder: Path, objective: Any, run: Run, finished: bool) -> None:
        """Write the model of that objective. `finished` is whether the run ended as planned."""


def run_job(
    job: Job, *, resume: bool, overwrite: bool, on_epoch: OnEpoch | None
) -> dict[str, float]:
    """Begin a run or go on with one, put its best epoch in the output, and return those metrics."""
    output, process, folder = job.output, job.process, staging_folder(job.output)
    check_replaceable(output, job.kind, overwrite=overwrite)
    unfinished = None if overwrite and not resume else saved_run(folder)
    earlier = unfinished or (job.finished_run() if resume else None)
    run = _choose_run(job, earlier, resume)
    if run is earlier and not unfinished:
        log.info("%s is already finished.", output)
        return run.best

    diverged = None
    with isolated(run.settings, process), ExitStack() as stack:
        learner = Learner(job.objective(run))
        _introduce(learner)
        if run is earlier:
            restore(folder, learner)
        process.gather(None)  # every rank has read the checkpoint before the leader replaces it

        stack.enter_context(process.deferring_signals())
        if process.leads:
            stack.enter_context(staged(output, job.kind, resumable=True, overwrite=overwrite))
            for entry in folder.iterdir():  # what a killed run left half-written
                if entry.is_file() and entry.name != CHECKPOINT:
                    entry.unlink()
        if run is not earlier:  # so that after an early kill, a resume finds this run and no older
            save_checkpoint(folder, run, learner)
        elif run.has_begun:
            log.info("Going on with the interrupted run, in epoch %d.", len(run.epochs) + 1)

        try:
            run_epochs(learner, run, folder, on_epoch)
        except Interrupted:
            save_checkpoint(folder, run, learner)
            cause = f"training was stopped in epoch {len(run.epochs) + 1}, and is saved"
            hint = Hint("To go on, run the same again with {resume}.", resume=True)
            raise LatticeError(cause, hint, output) from None
        except Diverged:
            diverged = _divergence(run, output)
            if not run.best_epoch:
                (folder / CHECKPOINT).unlink(missing_ok=True)
                raise diverged from None
        except RuntimeError:  # torch has failed, as when memory runs out
            if process.leads and (saved := saved_run(folder)) and not saved.has_begun:
                (folder / CHECKPOINT).unlink()
            raise

        if process.leads:
            learner.model.load_state_dict(learner.best, strict=False)
            write_metrics(folder, run.epochs)
            job.save(folder, learner.objective, run, diverged is None)

    if process.leads:
        (output / CHECKPOINT).unlink(missing_ok=True)  # last, so that no kill loses the run
    if diverged:
        raise diverged
    process.gather(None)  # no rank returns before the result is there
    return run.best


def changes_of(settings: Mapping[str, Any] | None, **options: Any) -> dict[str, Any]:
    """The user's `settings`, with those that were given as options of their own."""
    given = {name: value for name, value in options.items() if value not in (None, [])}
    paths = {name: os.fspath(v) for name, v in given.items() if isinstance(v, os.PathLike)}
    return checked({**(settings or {}), **given, **paths})


@contextmanager
def isolated(settings: Settings, process: Process) -> Iterator[None]:
    """Seed torch but leave the caller's random numbers and GPU alone; explain a lack of memory."""
    hint = Hint(
        "Make the batches smaller with {settings}, or build the dataset with a lower {max_chars}.",
        settings={"batch_cost": max(settings.batch_cost // 4, 1), "accumulate": 4},
        max_chars=...,
    )
    gpus = [process.device] if process.device.type == "cuda" else []
    with (
        explaining_memory(hint),
        torch.random.fork_rng(gpus),
        torch.cuda.device(process.device if gpus else -1),
    ):
        torch.default_generator.manual_seed(settings.seed)
        yield


def _choose_run(job: Job, earlier: Run | None, resume: bool) -> Run:
    """The earlier run if it is the one asked for, since starting again would only repeat it."""
    if earlier and resume and not job.recipe:  # then its own recipe stands, and is not read again
        asked, differing = earlier, _contradicted(earlier, job.changes)
    else:
        asked = job.new_run(earlier.changes | job.changes if earlier and resume else job.changes)
        differing = _differences(earlier, asked, resume) if earlier else []
    if earlier:
        now = {} if differing else job.fingerprints(earlier.settings)
        differing += [name for name in now if now[name] != earlier.fingerprints.get(name)]
        if not (names := ", ".join(differing)):
            return earlier
        if resume:
            message = "Give what it had. To start anew, give {overwrite} in place of {resume}."
            hint = Hint(message, overwrite=True, resume=True)
            raise LatticeError(
                f"cannot resume: the earlier run differs in {names}", hint, job.output
            )
        if earlier.has_begun:
            message = "Finish it with {resume} and what it had, or discard it with {overwrite}."
            hint = Hint(message, overwrite=True, resume=True)
            raise LatticeError(
                f"it has an unfinished run, which differs in {names}", hint, job.output
            )
    return replace(asked, fingerprints=job.fingerprints(asked.settings))


def _contradicted(earlier: Run, changes: Mapping[str, Any]) -> list[str]:
    """The settings to which `changes` give other values than the earlier run has."""
    had = earlier.settings
    freeze = changes.get("freeze", "auto")
    frozen = had.freeze if freeze == "auto" else had.epochs if freeze is True else freeze
    wanted = {**changes, "freeze": min(frozen, had.epochs)}
    return [name for name, value in wanted.items() if value not in (getattr(had, name), "auto")]


def _differences(earlier: Run, asked: Run, resume: bool) -> list[str]:
    """What the user asks for that the earlier run does not have: a recipe, or settings.

    A built-in recipe may have changed since, which is no wish of theirs.
    """
    had = asdict(earlier.settings)
    differing = [name for name, value in asdict(asked.settings).items() if had[name] != value]
    if Path(asked.recipe).name != Path(earlier.recipe).name:
        return ["recipe"] if differing else []
    wishes = own_settings(asked.recipe) | (set() if resume else {"precision"})  # the device's
    wishes |= {name for name, _ in earlier.changes.items() ^ asked.changes.items()}
    wished = [name for name in differing if name in wishes]
    if differing and not wished:
        log.info("The earlier run keeps its own %s; a new run would differ.", ", ".join(differing))
    return wished


def _introduce(learner: Learner) -> None:
    objective, process = learner.objective, learner.process
    place = f"{process.device}" + (f" x {process.ranks} ranks" if process.ranks > 1 else "")
    parameters = sum(parameter.numel() for parameter in learner.model.parameters())
    log.info(
        "On %s: %s parameters, %s samples.", place, f"{parameters:,}", f"{objective.samples:,}"
    )
    if count := len(objective.loader.held_out):
        log.info("There is no dev split to score, so %d train documents are held out.", count)
    elif not objective.loader.has_dev:
        log.info("Nothing is held out to choose an epoch by, so the last one is kept.")


def _divergence(run: Run, output: Path) -> LatticeError:
    kept = f"epoch {run.best_epoch}, the best, is saved" if run.best_epoch else "nothing is saved"
    cause = f"the loss stopped being finite in epoch {len(run.epochs) + 1}; {kept}"
    gentler = {"rate": float(f"{run.settings.rate / 4:g}"), "clip": 1}
    hint = Hint("Lower the learning rate and clip the gradients: {settings}", settings=gentler)
    return LatticeError(cause, hint, output)
