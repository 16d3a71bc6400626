"""`lattice pretrain`: a backbone that learns masked words, saved as a standard checkpoint."""

import json
import logging
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import torch
import torch.nn.functional as F

from lattice.dataset.dataset import Dataset
from lattice.dataset.vocabulary import Vocabulary
from lattice.errors import Hint, LatticeError
from lattice.io.files import StrPath, sha256, write_text
from lattice.io.manifests import Positive
from lattice.tagging.manifest import VOCAB, WEIGHTS
from lattice_train.backbones.checkpoints import CONFIG_FILES, foreign_config, foreign_tensors
from lattice_train.backbones.encoder import Head, MaskedLM
from lattice_train.backbones.pretrained import BACKBONE, check_fit, find_pretrained
from lattice_train.backbones.scratch import backbone_to_pretrain
from lattice_train.devices import default_precision
from lattice_train.nn.dropout import Dropout
from lattice_train.serialization import save_tensors
from lattice_train.settings import Settings, resolve
from lattice_train.training.checkpoints import Run, stored_result
from lattice_train.training.distributed import joined
from lattice_train.training.loop import OnEpoch
from lattice_train.training.objectives.masked_words import MaskedWords, TextLoader
from lattice_train.training.run import Job, changes_of, run_job

log = logging.getLogger(__name__)

_RECIPE = os.fspath(Path(__file__).with_name("pretraining.toml"))
_SETTINGS = (
    "architecture size backbone lexicon char_vectors dropout optimizer rate momentum weight_decay "
    "warmup decay clip precision cuda_graphs epochs batch_size batch_cost accumulate average "
    "patience holdout shuffle_buffer seed"
)
_NEVER = -30.0  # a logit so low that float32 cannot tell its share of a softmax from 0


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
    overwrite: bool = False,
    on_epoch: OnEpoch | None = None,
) -> dict[str, float]:
    """Learn masked words from a dataset's train text, and write the best epoch to `output`.

    It starts a tiny NEZHA from scratch, unless it is given another `architecture` or `size`, or a
    `backbone` to go on from. The other arguments and the result are as in `train`.
    """
    dataset = data if isinstance(data, Dataset) else Dataset(data)
    changes = changes_of(
        settings, architecture=architecture, size=size, backbone=backbone, epochs=epochs, seed=seed
    )
    with joined(device) as process:
        job = _Pretraining(dataset, Path(output), process, "", changes)
        return run_job(job, resume=resume, overwrite=overwrite, on_epoch=on_epoch)


class _Record(msgspec.Struct):
    """backbone.json"""

    settings: dict[str, Any]
    changes: dict[str, Any]  # the user's
    fingerprints: dict[str, str | None]
    best_epoch: Positive
    finished: bool
    sha256: dict[str, str] = {}


@dataclass
class _Pretraining(Job):
    kind = BACKBONE

    def __post_init__(self) -> None:
        self._find_backbone = cache(find_pretrained)  # it is hashed once

    def new_run(self, changes: dict[str, Any]) -> Run:
        self._refuse_idle(changes)
        implied = {}
        if name := changes.get("backbone"):
            implied["architecture"] = own = self._find_backbone(name).config.architecture
            if changes.get("architecture", own) != own:
                cause = f"this is a {own} model, not a {changes['architecture']} one"
                raise LatticeError(cause, Hint("Leave out {architecture}.", architecture=...), name)
        precision = default_precision(self.process.device)
        return Run(_RECIPE, changes, resolve(_RECIPE, changes | implied, precision=precision))

    def finished_run(self) -> Run | None:
        if BACKBONE.holds(self.output) and (made := BACKBONE.load(self.output, _Record)).finished:
            return stored_result(BACKBONE, self.output, recipe=_RECIPE, **msgspec.to_builtins(made))
        return None

    def fingerprints(self, settings: Settings) -> dict[str, str | None]:
        start = self._find_backbone(settings.backbone).fingerprint if settings.backbone else None
        # Not "dataset", so that neither this nor `train` takes the other's run for its own.
        return {"text": self.dataset.fingerprint, "checkpoint": start}

    def objective(self, run: Run) -> MaskedWords:
        settings, dataset = run.settings, self.dataset
        loader, vocabulary, head = TextLoader(dataset, settings), dataset.vocabulary, None
        if not loader.samples:
            cause = "every text in train also stands in dev or test, or is held out"
            hint = Hint("Build it with other text as {train}.", train=...)
            raise LatticeError(cause, hint, dataset.path)
        if settings.backbone:
            pretrained = self._find_backbone(settings.backbone)
            check_fit(dataset, pretrained, settings.architecture, settings.backbone)
            # Its own, since its [MASK] may be on another line.
            vocabulary = Vocabulary(pretrained.vocabulary or ())
            backbone, head = pretrained.load_with_head()
        else:
            backbone = backbone_to_pretrain(dataset, settings)
        counts = loader.counts(vocabulary, backbone.config.vocab_size)
        model = MaskedLM(backbone, head or Head(backbone.config, torch.from_numpy(counts)))
        for module in model.modules():  # the stored config keeps its own dropout, for fine-tuning
            if isinstance(module, Dropout):
                module.p = settings.dropout
        objective = MaskedWords(model, vocabulary, loader, int(counts.sum()), self.process)

        new = f"a {settings.size} {settings.architecture} from scratch"
        log.info("Pretraining %s.", settings.backbone or new)
        if repeated := len(loader.left_out) - len(loader.held_out):
            log.info("Train documents that repeat a held-out text are left out: %d.", repeated)
        if settings.backbone and not head:
            log.info("%s has no masked-word head, so a new one is learned.", settings.backbone)
        if head and not run.has_begun:
            model.to(self.process.device).eval()
            if scores := objective.score():
                log.info("Before the first epoch: %s", objective.summary(scores))
        return objective

    def save(self, folder: Path, objective: MaskedWords, run: Run, finished: bool) -> None:
        """Entries that the model has no rows for are stored as ones that it never predicts."""
        backbone, head = objective.model.backbone, objective.model.head
        config, vocabulary = backbone.config, objective.vocabulary
        lacking = max(len(vocabulary) - config.vocab_size, 0)
        table = {"inputs.characters.weight": F.pad(backbone.embedding.weight, (0, 0, 0, lacking))}
        bias = {"bias": F.pad(head.bias, (0, lacking), value=_NEVER)}
        weights = backbone.state_dict() | table, head.state_dict() | bias
        tensors = foreign_tensors(config.architecture, *weights)
        save_tensors(folder / WEIGHTS, tensors, {"format": "pt"})
        foreign = foreign_config(config) | {"vocab_size": config.vocab_size + lacking}
        write_text(folder / CONFIG_FILES[0], json.dumps(foreign, indent=2) + "\n")
        vocabulary.save(folder / VOCAB)
        hashes = {name: sha256(folder / name) for name in (WEIGHTS, CONFIG_FILES[0], VOCAB)}
        record = asdict(run.settings), run.changes, run.fingerprints, run.best_epoch, finished
        BACKBONE.write(folder, msgspec.structs.asdict(_Record(*record, hashes)))

    def _refuse_idle(self, changes: Mapping[str, Any]) -> None:
        if changes.get("architecture", "nezha") not in ("nezha", "bert"):
            hint = Hint("Give nezha or bert as {architecture}.", architecture=...)
            raise LatticeError(
                f"the architecture {changes['architecture']} cannot be pretrained", hint
            )
        for name in changes:
            if name not in (names := _SETTINGS.split()):
                cause = f"{name} has no effect on pretraining"
                raise LatticeError(cause, f"Its settings are {', '.join(names)}.")
        for name, idle, when in (
            ("char_vectors", changes.get("backbone"), "on a backbone that is already pretrained"),
            ("momentum", changes.get("optimizer") != "sgd", "unless the optimizer is sgd"),
            ("holdout", "dev" in self.dataset.splits, "when the dataset has a dev split"),
        ):
            if idle and name in changes:
                raise LatticeError(f"{name} has no effect {when}", "Leave it out.")
