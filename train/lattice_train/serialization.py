"""A model on disk: JSON, safetensors and its lexicon."""

import os
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from lattice.dataset.vocabulary import Vocabulary
from lattice.errors import Hint, LatticeError
from lattice.features.inputs import InputSpec
from lattice.features.profile import TextProfile
from lattice.features.vocabulary import FeatureVocab
from lattice.io.files import replacing, sha256
from lattice.io.folders import remove
from lattice.io.manifests import FolderFormat
from lattice.tagging.manifest import LEXICON, MODEL, VOCAB, WEIGHTS, ModelRecord, Training
from lattice_train.backbones.config import BackboneConfig
from lattice_train.backbones.encoder import Backbone
from lattice_train.models import model_class
from lattice_train.models.base import Model
from lattice_train.renames import tensor_name
from lattice_train.settings import Settings, checked
from lattice_train.spec import ModelSpec

T = TypeVar("T")

# Every release has stored these, and the weights would not show that one is missing.
_UNGUESSABLE = "model lexicon heads scaled residual backbone_layers backbone_scale"


def save_model(folder: Path, spec: ModelSpec, model: Model, training: Training) -> None:
    seen = {
        f"seen.{name}": torch.from_numpy(keys)
        for name, keys in vars(spec.inputs.feature_vocab).items()
    }
    save_tensors(folder / WEIGHTS, model.state_dict() | seen)
    remove(folder / LEXICON)
    spec.inputs.lexicon.save(folder / LEXICON)
    if spec.inputs.vocabulary:
        spec.inputs.vocabulary.save(folder / VOCAB)
    hashed = [WEIGHTS, VOCAB] if spec.inputs.vocabulary else [WEIGHTS]
    record = {
        "labels": spec.labels,
        "max_chars": spec.inputs.max_chars,
        "max_tokens": spec.inputs.max_tokens,
        "text": asdict(spec.inputs.profile),
        "word_labels": spec.inputs.word_labels,
        "spans": spec.spans and asdict(spec.spans),
        "settings": asdict(spec.settings),
        "backbone": spec.backbone and asdict(spec.backbone),
        "training": msgspec.to_builtins(training),
        "lexicon": spec.inputs.lexicon.fingerprint,
        "sha256": {name: sha256(folder / name) for name in hashed},
    }
    MODEL.write(folder, record)


def load_model(folder: Path) -> tuple[ModelSpec, Model]:
    record = MODEL.load(folder, ModelRecord)
    if missing := [name for name in _UNGUESSABLE.split() if name not in record.settings]:
        raise MODEL.damaged(folder / MODEL.record, f"settings.{missing[0]} is missing")
    try:
        return _load(folder, record)
    except (KeyError, TypeError, RuntimeError) as error:
        detail = f"it does not describe the weights beside it: {str(error).splitlines()[0]}"
        raise MODEL.damaged(folder / MODEL.record, detail) from None


def _load(folder: Path, record: ModelRecord) -> tuple[ModelSpec, Model]:
    settings, config = stored_settings(MODEL, folder, record.settings), None
    if record.backbone:
        config = _stored(MODEL, folder, record.backbone, BackboneConfig, "backbone")
    lexicon = record.verify(folder)
    stored = load_file(folder / WEIGHTS, backend="pread")  # mapping needs a path in UTF-8
    tensors = {tensor_name(name): tensor for name, tensor in stored.items()}
    names = [name for name in tensors if name.startswith("seen.")]
    seen = {name.removeprefix("seen."): tensors.pop(name).numpy() for name in names}
    inputs = InputSpec(
        lexicon,
        lexicon.sources,
        FeatureVocab(**seen),
        record.max_chars,
        record.max_tokens,
        Vocabulary.open(folder / VOCAB) if config else None,
        uses_words=settings.lexicon,
        uses_char_vectors=settings.char_vectors,
        profile=record.text or TextProfile.guess(FeatureVocab(**seen)),
        word_labels=tuple(record.word_labels),
    )
    spec = ModelSpec(settings, tuple(record.labels), inputs, config, record.spans)
    with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random numbers alone
        with torch.device("meta"):  # starting weights for a whole backbone would take seconds
            backbone = Backbone(config) if config else None
        model = model_class(spec.settings.model)(spec, backbone)
    model.load_state_dict(tensors, assign=True)
    return spec, model.eval()


def stored_settings(kind: FolderFormat, folder: Path, values: Mapping[str, Any]) -> Settings:
    """Settings as some release stored them. Those that it lacked take their neutral defaults."""
    return _stored(kind, folder, dict(values), Settings, "settings")


def stored_changes(kind: FolderFormat, folder: Path, values: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return checked(values)
    except LatticeError as error:
        raise kind.damaged(folder / kind.record, f"changes is wrong: {error.cause}") from None


def _stored(
    kind: FolderFormat, folder: Path, values: dict[str, Any], schema: type[T], key: str
) -> T:
    if unknown := sorted(values.keys() - {each.name for each in fields(schema)}):  # type: ignore[arg-type]
        cause = f"this {kind.name} has {key}.{unknown[0]}, which this release does not know"
        raise LatticeError(cause, "Upgrade flat-lattice.", folder / kind.record)
    try:
        return kind.validate(folder, values, schema, key)
    except LatticeError as error:
        if error.file:
            raise
        raise kind.damaged(folder / kind.record, f"{key} is wrong: {error.cause}") from None


def save_tensors(
    path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    """Write a safetensors file whole, or leave the old one."""
    on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with replacing(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode  # safetensors would make the file private
        try:
            save_file(on_host, partial, metadata)
        except SafetensorError as error:
            hint = Hint("Free some space, then run the same again with {resume}.", resume=True)
            raise LatticeError(f"could not be written ({error})", hint, path) from None
        partial.chmod(mode)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
