"""A run of any objective in its staging folder, from the first checkpoint to the saved result."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch

from lattice.errors import Hint, LatticeError
from lattice.io.folders import staged, staging_folder
from lattice.io.manifests import FolderFormat
from lattice.tagging.manifest import CHECKPOINT, write_metrics
from lattice_train.devices import explaining_memory
from lattice_train.nn.kernels.dispatch import explaining_compilation
from lattice_train.settings import Settings
from lattice_train.training.checkpoints import restore, save_checkpoint, saved_run
from lattice_train.training.distributed import DistributedContext
from lattice_train.training.learner import Learner
from lattice_train.training.loop import Diverged, Loop, OnEpoch
from lattice_train.training.resuming import Run
from lattice_train.training.signals import Interrupted, Stop, deferring_signals

log = logging.getLogger(__name__)


@contextmanager
def isolated(settings: Settings, context: DistributedContext) -> Iterator[None]:
    """Leave the caller's random numbers and current GPU alone, and explain a lack of memory."""
    hint = Hint(
        "Make the batches smaller with {settings}, or build the dataset with a lower {max_chars}.",
        settings={"batch_cost": max(settings.batch_cost // 4, 1), "accumulate": 4},
        max_chars=...,
    )
    gpus = [context.device] if context.device.type == "cuda" else []
    with (
        explaining_memory(hint),
        torch.random.fork_rng(gpus),
        torch.cuda.device(context.device if gpus else -1),
    ):
        yield


def fit(
    learner: Learner,
    run: Run,
    output: Path,
    kind: FolderFormat,
    save: Callable[[Path, bool], None],
    *,
    resumed: bool,
    stop: Stop,
    on_epoch: OnEpoch | None = None,
) -> None:
    """Finish `run`, which goes on from its checkpoint if it is `resumed`.

    Once the model has its best weights, `save` fills a folder, and is told whether the run ended
    as planned. That folder then becomes `output`.
    """
    context, folder = learner.context, staging_folder(output)
    if resumed:
        restore(folder, learner)
    context.gather(None)  # every rank has read the checkpoint before the leader replaces it

    diverged = None
    with ExitStack() as stack:
        stack.enter_context(deferring_signals(stop))
        if context.leads:
            stack.enter_context(explaining_compilation(context.device))
            stack.enter_context(staged(output, kind, resumable=True))
            _clear(folder)
            if not resumed:  # so that after an early kill, a resume finds this run and no older one
                save_checkpoint(folder, run, learner)
            elif run.epochs or run.samples:
                log.info("Going on with the interrupted run, in epoch %d.", len(run.epochs) + 1)
            stack.enter_context(_discard_if_unbegun(folder))
        try:
            Loop(learner, run, folder, stop, on_epoch).finish()
        except Interrupted:
            cause = f"training was stopped in epoch {len(run.epochs) + 1}, and is saved"
            hint = Hint("To go on, run the same again with {resume}.", resume=True)
            raise LatticeError(cause, hint, output) from None
        except Diverged:
            diverged = _divergence(run, output)
            if not run.best_epoch:
                if context.leads:
                    (folder / CHECKPOINT).unlink()
                raise diverged from None
        if context.leads:
            learner.weights.return_to_best()
            write_metrics(folder, run.epochs)
            save(folder, diverged is None)
    if context.leads:
        (output / CHECKPOINT).unlink(missing_ok=True)  # last, so that no kill loses the run
    if diverged:
        raise diverged
    context.gather(None)  # no rank returns before the result is there


def _clear(folder: Path) -> None:
    """Remove what a killed run left half-written."""
    for entry in folder.iterdir():
        if entry.is_file() and entry.name != CHECKPOINT:
            entry.unlink()


@contextmanager
def _discard_if_unbegun(folder: Path) -> Iterator[None]:
    """When torch fails, as when memory runs out, keep no checkpoint that holds no learning."""
    try:
        yield
    except RuntimeError:
        if (run := saved_run(folder)) and not (run.epochs or run.samples):
            (folder / CHECKPOINT).unlink()
        raise


def _divergence(run: Run, output: Path) -> LatticeError:
    kept = f"epoch {run.best_epoch}, the best, is saved" if run.best_epoch else "nothing is saved"
    cause = f"the loss stopped being finite in epoch {len(run.epochs) + 1}; {kept}"
    gentler = {"rate": float(f"{run.settings.rate / 4:g}"), "clip": 1}
    hint = Hint("Lower the learning rate and clip the gradients: {settings}", settings=gentler)
    return LatticeError(cause, hint, output)
