"""A model on disk: JSON, safetensors and its lexicon."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from lattice.errors import LatticeError
from lattice.io.files import replacing, sha256, write_text
from lattice.io.folders import remove
from lattice.io.manifests import FolderFormat
from lattice.lattices.vocabulary import Vocabulary
from lattice.lexicon.lexicon import Lexicon
from lattice.tagging.feature_vocab import FeatureVocab
from lattice.tagging.inputs import InputSpec
from lattice_train.backbones.config import BackboneConfig
from lattice_train.backbones.encoder import Backbone
from lattice_train.models import model_class
from lattice_train.models.base import Model
from lattice_train.renames import tensor_name
from lattice_train.settings import Settings
from lattice_train.spec import ModelSpec

WEIGHTS, METRICS, VOCAB, LEXICON = "model.safetensors", "metrics.jsonl", "vocab.txt", "lexicon"
CHECKPOINT = "checkpoint.safetensors"
_ENTRIES = frozenset({WEIGHTS, METRICS, VOCAB, LEXICON, CHECKPOINT})
MODEL = FolderFormat("model", "model.json", 1, _ENTRIES, "lattice train")


def save_model(folder: Path, spec: ModelSpec, model: Model, training: Mapping[str, Any]) -> None:
    """Fill `folder`. `training` says how the model was made, and is only for people to read."""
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
    fields = {
        "labels": spec.labels,
        "max_chars": spec.inputs.max_chars,
        "max_tokens": spec.inputs.max_tokens,
        "settings": asdict(spec.settings),
        "backbone": spec.backbone and asdict(spec.backbone),
        "training": training,
        "lexicon": spec.inputs.lexicon.fingerprint,
        "sha256": {name: sha256(folder / name) for name in hashed},
    }
    MODEL.write(folder, fields)


def load_model(folder: Path) -> tuple[ModelSpec, Model]:
    record = MODEL.read(folder)
    try:
        return _load(folder, record)
    except (KeyError, TypeError, AttributeError, RuntimeError) as error:
        detail = f"it does not describe the weights beside it: {str(error).splitlines()[0]}"
        raise MODEL.damaged(folder / MODEL.record, detail) from None


def _load(folder: Path, record: Mapping[str, Any]) -> tuple[ModelSpec, Model]:
    for name, expected in record["sha256"].items():
        if not (folder / name).is_file():
            raise MODEL.damaged(folder / name, "it is missing")
        if sha256(folder / name) != expected:
            raise MODEL.damaged(folder / name, f"its hash is not the one in {MODEL.record}")
    if not (folder / LEXICON).is_dir():
        raise MODEL.damaged(folder / LEXICON, "it is missing")
    lexicon = Lexicon.open(folder / LEXICON)
    if lexicon.fingerprint != record["lexicon"]:
        raise MODEL.damaged(folder / LEXICON, "it is not the lexicon that the model learned with")

    tensors = {tensor_name(name): t for name, t in load_file(folder / WEIGHTS).items()}
    names = [name for name in tensors if name.startswith("seen.")]
    seen = {name.removeprefix("seen."): tensors.pop(name).numpy() for name in names}
    config = BackboneConfig(**record["backbone"]) if record["backbone"] else None
    settings = Settings(**record["settings"])
    inputs = InputSpec(
        lexicon,
        lexicon.sources,
        FeatureVocab(**seen),
        record["max_chars"],
        record["max_tokens"],
        Vocabulary.open(folder / VOCAB) if config else None,
        uses_words=settings.lexicon,
        uses_char_vectors=settings.char_vectors,
    )
    spec = ModelSpec(settings, tuple(record["labels"]), inputs, config)
    with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random numbers alone
        with torch.device("meta"):  # starting weights for a whole backbone would take seconds
            backbone = Backbone(config) if config else None
        model = model_class(spec.settings.model)(spec, backbone)
    model.load_state_dict(tensors, assign=True)
    return spec, model.eval()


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
            hint = "Free some space, then run the command again with --resume."
            raise LatticeError(f"could not be written ({error})", hint, path) from None
        partial.chmod(mode)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())


def write_metrics(folder: Path, epochs: Sequence[Mapping[str, float]]) -> None:
    write_text(folder / METRICS, "".join(json.dumps(epoch) + "\n" for epoch in epochs))


def read_metrics(folder: Path) -> list[dict[str, float]]:
    path = folder / METRICS
    try:
        return (
            [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []
        )
    except ValueError as error:
        raise MODEL.damaged(path, str(error)) from None
