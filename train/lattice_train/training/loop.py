"""The epochs of a run: learn, score, keep the best, and save a checkpoint to resume from."""

import logging
import math
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from lattice import progress
from lattice_train.training.checkpoints import Run, save_checkpoint
from lattice_train.training.distributed import Interrupted, Process
from lattice_train.training.step import Learner

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 300
_CUDA_PAUSE = 10  # steps between two looks at the loss, each of which waits for the GPU

OnEpoch = Callable[[dict[str, float]], object]


class Diverged(Exception):
    """The loss or the weights are no longer finite."""


def run_epochs(learner: Learner, run: Run, folder: Path, on_epoch: OnEpoch | None) -> None:
    """Those that remain of `run`, with its checkpoints in `folder`."""
    objective, settings, process = learner.objective, learner.settings, learner.process
    for epoch in range(len(run.epochs), settings.epochs):
        if 0 < settings.patience <= epoch - run.best_epoch:
            log.info("Stopping early: no better score in %d epochs.", settings.patience)
            break
        title, losses = f"Epoch {epoch + 1}/{settings.epochs}", []
        begun = saved = time.perf_counter()
        with progress.task(title, objective.samples) as advance:
            advance(run.samples)
            for loss, samples in learner.learn(epoch, run.samples):
                losses.append(loss)
                run.samples += samples
                advance(samples)
                if process.device.type == "cpu" or len(losses) == _CUDA_PAUSE:
                    _pause(process, run, losses)
                    if time.perf_counter() - saved > CHECKPOINT_SECONDS:
                        save_checkpoint(folder, run, learner)
                        saved = time.perf_counter()
        _pause(process, run, losses)
        if not learner.is_finite():
            raise Diverged

        with learner.evaluating():
            scores = objective.score()
        metrics = {"epoch": epoch + 1, "loss": run.loss / objective.samples, **scores}
        metrics["seconds"] = round(time.perf_counter() - begun, 2)
        run.epochs.append(metrics)
        run.samples, run.loss = 0, 0.0
        # With no score to choose by, the latest epoch counts as the best.
        if not (scores and run.best_epoch) or objective.merit(scores) > objective.merit(run.best):
            run.best_epoch = epoch + 1
            learner.keep_as_best()
        save_checkpoint(folder, run, learner)

        summary = f"{objective.summary(scores)}  " if scores else ""
        best = "  best" if scores and run.best_epoch == epoch + 1 else ""
        log.info(
            "%s  loss %.3f  %s%.1f s%s", title, metrics["loss"], summary, metrics["seconds"], best
        )
        if on_epoch and process.leads:
            on_epoch(dict(metrics))


def _pause(process: Process, run: Run, losses: list[Tensor]) -> None:
    """Between steps, all ranks agree on the loss so far and on whether to stop."""
    own = float(torch.stack(losses).sum()) if losses else 0.0
    losses.clear()
    reports = process.gather((own, process.stopping))
    run.loss += sum(loss for loss, _ in reports)
    if not math.isfinite(run.loss):
        raise Diverged
    if any(stopping for _, stopping in reports):
        raise Interrupted
