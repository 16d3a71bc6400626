"""Epochs: learn, score on dev, keep the best, and save a checkpoint to go on from."""

import logging
import math
import time
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from operator import add
from pathlib import Path

import torch
from torch import Tensor

from lattice import progress
from lattice.tagging.scoring import Tally
from lattice_train.data.loader import TrainLoader
from lattice_train.data.states import FrozenStates
from lattice_train.evaluation import tagged
from lattice_train.serialization import write_metrics
from lattice_train.spec import ModelSpec
from lattice_train.tagger import Tagger
from lattice_train.training.checkpoints import Run, save_checkpoint
from lattice_train.training.distributed import DistributedContext
from lattice_train.training.learner import Learner
from lattice_train.training.optimizers import rate_factor
from lattice_train.training.signals import Interrupted, Stop

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 300
_CUDA_PAUSE = 10  # steps between two looks at the loss, each of which waits for the card


class Diverged(Exception):
    """The loss or the weights are no longer finite."""


@dataclass
class Loop:
    spec: ModelSpec
    learner: Learner
    feed: TrainLoader
    states: FrozenStates | None
    ranks: DistributedContext
    stop: Stop
    run: Run
    folder: Path

    def finish(self) -> None:
        """Run the epochs that remain."""
        settings, run = self.spec.settings, self.run
        try:
            while len(run.epochs) < settings.epochs:
                if 0 < settings.patience <= len(run.epochs) - run.best_epoch:
                    self._say("Stopping early: %d epochs brought nothing.", settings.patience)
                    break
                self._epoch(len(run.epochs))
        except Interrupted:
            self._save()
            raise

    def _epoch(self, epoch: int) -> None:
        settings, run, start = self.spec.settings, self.run, time.perf_counter()
        frozen = epoch < settings.freeze
        self.learner.freeze(frozen)
        states = self.states if frozen else None
        self._learn(epoch, states)
        if not self.learner.is_finite():
            raise Diverged
        scores = self._score(states)

        metrics = {"epoch": epoch + 1, "loss": run.loss / self.feed.samples, **scores}
        run.epochs.append(metrics | {"seconds": round(time.perf_counter() - start, 2)})
        run.samples, run.loss = 0, 0.0
        f1 = [each.get("dev_f1", 0.0) for each in run.epochs]
        if f1[-1] >= max(f1):  # with nothing to choose by, the latest
            run.best_epoch = epoch + 1
            self.learner.keep_as_best()
        self._save()
        shown = f"  dev F1 {100 * f1[-1]:.2f}" if scores else ""
        mark = "  best" if scores and run.best_epoch == epoch + 1 else ""
        line = "Epoch %d/%d  loss %.3f%s  %.1f s%s"
        self._say(
            line,
            epoch + 1,
            settings.epochs,
            metrics["loss"],
            shown,
            run.epochs[-1]["seconds"],
            mark,
        )

    def _learn(self, epoch: int, states: FrozenStates | None) -> None:
        settings, run, ranks, total = (
            self.spec.settings,
            self.run,
            self.ranks,
            self.feed.samples,
        )
        steps = self.feed.steps(
            epoch, ranks.rank, ranks.count, states.for_training if states else None
        )
        losses: list[Tensor] = []
        saved, done = time.monotonic(), 0
        with progress.task(f"Epoch {epoch + 1}/{settings.epochs}", total) as advance:
            for step in steps:
                done += step.samples
                if done > run.samples:  # else a run before this one took the step
                    # The schedule counts samples, since the number of steps is not known ahead.
                    middle = epoch * total + done - (step.samples + 1) // 2
                    rate = rate_factor(
                        middle, settings.epochs * total, settings.warmup, settings.decay
                    )
                    losses.append(self.learner.step(step.parts, rate))
                    run.samples = done
                advance(step.samples)
                if losses and (ranks.device.type == "cpu" or len(losses) == _CUDA_PAUSE):
                    self._pause(losses)
                    if time.monotonic() - saved > CHECKPOINT_SECONDS:
                        self._save()
                        saved = time.monotonic()
        self._pause(losses)

    def _pause(self, losses: list[Tensor]) -> None:
        """Between steps, all ranks agree on the loss so far and on whether to stop."""
        own = float(torch.stack(losses).sum()) if losses else 0.0
        losses.clear()
        reports = self.ranks.gather((own, self.stop.requested))
        self.run.loss += sum(loss for loss, _ in reports)
        if not math.isfinite(self.run.loss):
            raise Diverged
        if any(requested for _, requested in reports):
            raise Interrupted

    def _score(self, states: FrozenStates | None) -> dict[str, float]:
        ranks, tally = self.ranks, Tally()
        tagger = Tagger(
            self.spec, self.learner.model, ranks.device, states.for_scoring if states else None
        )
        documents = islice(self.feed.dev_documents(), ranks.rank, None, ranks.count)
        with self.learner.scored_weights():
            for document, prediction in tagged(tagger, documents):
                tally.add(document.entities or (), prediction.entities)
        tally = reduce(add, ranks.gather(tally))
        scores = tally.scores()
        return {f"dev_{name}": scores[name] for name in ("precision", "recall", "f1") if tally.gold}

    def _save(self) -> None:
        if self.ranks.leads and self.learner.is_finite():
            save_checkpoint(self.folder, self.run, self.learner)
            write_metrics(self.folder, self.run.epochs)

    def _say(self, message: str, *values: object) -> None:
        if self.ranks.leads:
            log.info(message, *values)
