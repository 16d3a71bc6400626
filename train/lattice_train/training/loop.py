"""Epochs of any objective: learn, score, keep the best, and save a checkpoint to resume from."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from lattice import progress
from lattice.tagging.manifest import write_metrics
from lattice_train.training.checkpoints import save_checkpoint
from lattice_train.training.data.loader import Step
from lattice_train.training.learner import Learner
from lattice_train.training.resuming import Run
from lattice_train.training.signals import Interrupted, Stop

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 300
_CUDA_PAUSE = 10  # steps between two looks at the loss, each of which waits for the GPU

OnEpoch = Callable[[dict[str, float]], object]


class Diverged(Exception):
    """The loss or the weights are no longer finite."""


@dataclass
class Loop:
    learner: Learner
    run: Run
    folder: Path
    stop: Stop
    on_epoch: OnEpoch | None = None

    def finish(self) -> None:
        """Run the epochs that remain."""
        settings, run = self.learner.settings, self.run
        try:
            while len(run.epochs) < settings.epochs:
                if 0 < settings.patience <= len(run.epochs) - run.best_epoch:
                    if self.learner.context.leads:
                        log.info("Stopping early: no better score in %d epochs.", settings.patience)
                    break
                self._epoch(len(run.epochs))
        except Interrupted:
            self._save()
            raise

    def _epoch(self, epoch: int) -> None:
        learner, objective, run = self.learner, self.learner.objective, self.run
        start = time.perf_counter()
        learner.begin_epoch(epoch)
        self._learn(epoch)
        if not learner.weights.are_finite():
            raise Diverged
        learner.model.eval()
        with learner.weights.averaged():
            scores = objective.score(epoch)

        metrics = {"epoch": epoch + 1, "loss": run.loss / objective.samples, **scores}
        metrics["seconds"] = round(time.perf_counter() - start, 2)
        run.epochs.append(metrics)
        run.samples, run.loss = 0, 0.0
        # With no score to choose by, the latest epoch counts as the best.
        if not (scores and run.best_epoch) or objective.merit(scores) > objective.merit(run.best):
            run.best_epoch = epoch + 1
            learner.weights.keep_as_best()
        self._save()
        if learner.context.leads:
            self._report(metrics, bool(scores))

    def _learn(self, epoch: int) -> None:
        learner, run = self.learner, self.run
        epochs, samples = learner.settings.epochs, learner.objective.samples
        on_cpu = learner.context.device.type == "cpu"
        losses: list[Tensor] = []
        saved = time.monotonic()
        with progress.task(f"Epoch {epoch + 1}/{epochs}", samples) as advance:
            advance(run.samples)
            for step in learner.passes.collated(self._steps(epoch, run.samples)):
                # The schedule counts samples, since the number of steps is not known ahead.
                middle = epoch * samples + run.samples + step.samples // 2
                losses.append(learner.step(step, middle, epochs * samples))
                run.samples += step.samples
                advance(step.samples)
                if on_cpu or len(losses) == _CUDA_PAUSE:
                    self._pause(losses)
                    if time.monotonic() - saved > CHECKPOINT_SECONDS:
                        self._save()
                        saved = time.monotonic()
        self._pause(losses)

    def _steps(self, epoch: int, taken: int) -> Iterator[Step]:
        """Those after the samples that an interrupted run has already taken."""
        for step in self.learner.objective.steps(epoch):
            taken -= step.samples
            if taken < 0:
                yield step

    def _pause(self, losses: list[Tensor]) -> None:
        """Between steps, all ranks agree on the loss so far and on whether to stop."""
        own = float(torch.stack(losses).sum()) if losses else 0.0
        losses.clear()
        reports = self.learner.context.gather((own, self.stop.requested))
        self.run.loss += sum(loss for loss, _ in reports)
        if not math.isfinite(self.run.loss):
            raise Diverged
        if any(requested for _, requested in reports):
            raise Interrupted

    def _save(self) -> None:
        if self.learner.context.leads and self.learner.weights.are_finite():
            save_checkpoint(self.folder, self.run, self.learner)
            write_metrics(self.folder, self.run.epochs)

    def _report(self, metrics: dict[str, float], scored: bool) -> None:
        words = [
            f"Epoch {metrics['epoch']}/{self.learner.settings.epochs}",
            f"loss {metrics['loss']:.3f}",
            scored and self.learner.objective.summary(metrics),
            f"{metrics['seconds']:.1f} s",
            scored and metrics is self.run.best and "best",
        ]
        log.info("%s", "  ".join(word for word in words if word))
        if self.on_epoch:
            self.on_epoch(dict(metrics))
