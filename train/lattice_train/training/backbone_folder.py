"""What `pretrain` writes: a standard checkpoint, with a record of the run beside it."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
import torch.nn.functional as F

from lattice.dataset.vocabulary import Vocabulary
from lattice.io.files import write_text
from lattice.io.manifests import Positive
from lattice.tagging.manifest import METRICS, VOCAB, WEIGHTS, read_metrics
from lattice_train.backbones import layouts
from lattice_train.backbones.masked_lm import MaskedLM
from lattice_train.backbones.pretrained import BACKBONE
from lattice_train.serialization import save_tensors, stored_changes, stored_settings
from lattice_train.training.resuming import Run

_NEVER = -30.0  # a logit so low that float32 cannot tell its share of a softmax from 0


class _Record(msgspec.Struct):
    settings: dict[str, Any]
    changes: dict[str, Any]  # the user's
    fingerprints: dict[str, str | None]
    best_epoch: Positive
    finished: bool


def save_backbone(
    model: MaskedLM, vocabulary: Vocabulary, run: Run, folder: Path, finished: bool
) -> None:
    """Entries that the model has no rows for are stored as ones that it never predicts."""
    config, encoder = model.backbone.config, model.backbone.state_dict()
    lacking = max(len(vocabulary) - config.vocab_size, 0)
    table = {"inputs.characters.weight": F.pad(model.backbone.embedding.weight, (0, 0, 0, lacking))}
    head = model.head.state_dict() | {"bias": F.pad(model.head.bias, (0, lacking), value=_NEVER)}
    tensors = layouts.foreign_tensors(config.architecture, encoder | table, head)
    save_tensors(folder / WEIGHTS, tensors, {"format": "pt"})
    foreign = layouts.foreign_config(config) | {"vocab_size": config.vocab_size + lacking}
    write_text(folder / layouts.CONFIG_FILES[0], json.dumps(foreign, indent=2) + "\n")
    vocabulary.save(folder / VOCAB)
    record = _Record(asdict(run.settings), run.changes, run.fingerprints, run.best_epoch, finished)
    BACKBONE.write(folder, msgspec.structs.asdict(record))


def finished_run(folder: Path, recipe: str) -> Run | None:
    if not BACKBONE.holds(folder) or not (record := BACKBONE.load(folder, _Record)).finished:
        return None
    if record.best_epoch > len(epochs := read_metrics(folder, BACKBONE)):
        raise BACKBONE.damaged(folder / METRICS, f"it lacks epoch {record.best_epoch}")
    settings = stored_settings(BACKBONE, folder, record.settings)
    changes = stored_changes(BACKBONE, folder, record.changes)
    return Run(recipe, changes, settings, record.fingerprints, epochs, record.best_epoch)
