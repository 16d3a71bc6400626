"""Pretrain a backbone on a dataset's text, from the first check to the finished folder."""

import logging
import os
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from lattice.dataset.dataset import Dataset
from lattice.dataset.vocabulary import Vocabulary
from lattice.errors import Hint, LatticeError
from lattice.io.files import StrPath
from lattice.io.folders import check_replaceable, staging_folder
from lattice_train.backbones.fit import check_fit
from lattice_train.backbones.masked_lm import Head, MaskedLM
from lattice_train.backbones.pretrained import BACKBONE, Pretrained, find_pretrained
from lattice_train.backbones.scratch import backbone_to_pretrain
from lattice_train.devices import default_precision
from lattice_train.nn.dropout import Dropout
from lattice_train.settings import Settings, checked, resolve
from lattice_train.training.backbone_folder import finished_run, save_backbone
from lattice_train.training.checkpoints import saved_run
from lattice_train.training.distributed import DistributedContext, joined
from lattice_train.training.fitting import fit, isolated
from lattice_train.training.learner import Learner
from lattice_train.training.loop import OnEpoch
from lattice_train.training.objectives.masked_words import MaskedWords, TextLoader
from lattice_train.training.resuming import Run, choose_run
from lattice_train.training.signals import Stop

log = logging.getLogger(__name__)

_RECIPE = os.fspath(Path(__file__).with_suffix(".toml"))
_SETTINGS = (
    "architecture size backbone lexicon char_vectors dropout optimizer rate momentum weight_decay "
    "warmup decay clip precision cuda_graphs epochs batch_size batch_cost accumulate average "
    "patience holdout shuffle_buffer seed"
)


def pretrain(
    data: StrPath | Dataset,
    output: StrPath,
    *,
    architecture: str | None = None,
    size: str | None = None,
    backbone: StrPath | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    device: str = "auto",
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    on_epoch: OnEpoch | None = None,
) -> dict[str, float]:
    """Learn masked words from a dataset's train text, and write the best epoch to `output`.

    It starts a tiny NEZHA from scratch, unless it is given another `architecture` or `size`, or a
    `backbone` to go on from. The other arguments and the result are as in `train`.
    """
    dataset, output = data if isinstance(data, Dataset) else Dataset(data), Path(output)
    check_replaceable(output, BACKBONE)
    backbone = backbone and os.fspath(backbone)
    named: dict[str, Any] = {"architecture": architecture, "size": size, "backbone": backbone}
    named |= {"epochs": epochs, "seed": seed}
    changes = checked({**(settings or {}), **{k: v for k, v in named.items() if v is not None}})
    unfinished = saved_run(staging_folder(output))
    earlier = unfinished or (finished_run(output, _RECIPE) if resume else None)
    _refuse_idle((earlier.changes if resume and earlier else {}) | changes, dataset)
    find = cache(find_pretrained)  # it is hashed once

    def resolved(recipe: str, changes: dict[str, Any]) -> Settings:
        if name := changes.get("backbone"):
            found = find(name).config.architecture
            if changes.get("architecture", found) != found:
                cause = f"this is a {found} model, not a {changes['architecture']} one"
                raise LatticeError(cause, Hint("Leave out {architecture}.", architecture=...), name)
            changes = changes | {"architecture": found}
        return resolve(recipe, changes, precision=default_precision(context.device))

    def fingerprints(settings: Settings) -> dict[str, str | None]:
        start = find(settings.backbone).fingerprint if settings.backbone else None
        # Not "dataset", so that neither this nor `train` takes the other's run for its own.
        return {"text": dataset.fingerprint, "checkpoint": start}

    with joined(device) as context:
        recipe = "" if resume and earlier else _RECIPE
        run = choose_run(output, earlier, resume, recipe, changes, resolved, fingerprints)
        if run is not earlier or unfinished:
            with isolated(run.settings, context):
                start = find(run.settings.backbone) if run.settings.backbone else None
                _pretrain(dataset, output, run, start, context, run is earlier, on_epoch)
        elif context.leads:
            log.info("%s is already finished.", output)
    return run.best


def _pretrain(
    dataset: Dataset,
    output: Path,
    run: Run,
    pretrained: Pretrained | None,
    context: DistributedContext,
    resumed: bool,
    on_epoch: OnEpoch | None,
) -> None:
    settings, vocabulary = run.settings, dataset.vocabulary
    loader = TextLoader(dataset, settings)
    if not loader.samples:
        cause = "every text in train also stands in dev or test, or is held out"
        raise LatticeError(
            cause, Hint("Build it with other text as {train}.", train=...), dataset.path
        )
    torch.default_generator.manual_seed(settings.seed)
    if pretrained:
        check_fit(dataset, pretrained, settings.architecture, settings.backbone)
        vocabulary = Vocabulary(pretrained.vocabulary or ())  # its [MASK] may be on another line
        backbone, own_head = pretrained.load_with_head()
    else:
        backbone, own_head = backbone_to_pretrain(dataset, settings), None
    counts = loader.counts(vocabulary, backbone.config.vocab_size)
    model = MaskedLM(backbone, own_head or Head(backbone.config, torch.from_numpy(counts)))
    for module in model.modules():  # the stored config keeps its own dropout, for fine-tuning
        if isinstance(module, Dropout):
            module.p = settings.dropout

    objective = MaskedWords(model, vocabulary, loader, int(counts.sum()), context)
    learner = Learner(objective, settings, context)
    if context.leads:
        _introduce(settings, model, loader, context)
        if pretrained and not own_head:
            log.info("%s has no masked-word head, so a new one is learned.", settings.backbone)
    if own_head and not resumed:
        model.eval()
        if (scores := objective.score(0)) and context.leads:
            log.info("Before the first epoch: %s", objective.summary(scores))
    save = partial(save_backbone, model, vocabulary, run)
    fit(learner, run, output, BACKBONE, save, resumed=resumed, stop=Stop(), on_epoch=on_epoch)


def _refuse_idle(changes: Mapping[str, Any], dataset: Dataset) -> None:
    if changes.get("architecture", "nezha") not in ("nezha", "bert"):
        hint = Hint("Give nezha or bert as {architecture}.", architecture=...)
        raise LatticeError(f"the architecture {changes['architecture']} cannot be pretrained", hint)
    for name in changes:
        if name not in (names := _SETTINGS.split()):
            cause = f"{name} has no effect on pretraining"
            raise LatticeError(cause, f"Its settings are {', '.join(names)}.")
    for name, idle, when in (
        ("char_vectors", changes.get("backbone"), "on a backbone that is already pretrained"),
        ("momentum", changes.get("optimizer") != "sgd", "unless the optimizer is sgd"),
        ("holdout", "dev" in dataset.splits, "when the dataset has a dev split"),
    ):
        if idle and name in changes:
            raise LatticeError(f"{name} has no effect {when}", "Leave it out.")


def _introduce(
    settings: Settings, model: MaskedLM, loader: TextLoader, context: DistributedContext
) -> None:
    what = settings.backbone or f"a {settings.size} {settings.architecture} from scratch"
    place = f"{context.device}" + (f" x {context.count} ranks" if context.count > 1 else "")
    sizes = f"{sum(p.numel() for p in model.parameters()):,} parameters, {loader.samples:,} samples"
    log.info("Pretraining %s on %s: %s.", what, place, sizes)
    if held := len(loader.held_out):
        log.info("There is no dev split, so %d train documents are held out.", held)
    elif not loader.has_dev:
        log.warning("Nothing is held out to choose an epoch by, so the last one is kept.")
    if repeated := len(loader.scored) - held:
        log.info("Train documents that repeat a held-out text are left out: %d.", repeated)
