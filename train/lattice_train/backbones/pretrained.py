"""A pretrained BERT or NEZHA: finding one, checking that it fits a dataset, and loading it."""

import hashlib
import json
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from lattice.dataset.dataset import Dataset
from lattice.errors import Hint, LatticeError
from lattice.io import hub
from lattice.io.files import sha256
from lattice.io.manifests import FolderFormat, kind_of
from lattice.tagging.manifest import CHECKPOINT, METRICS, VOCAB, WEIGHTS
from lattice_train.backbones import checkpoints, files
from lattice_train.backbones.config import MARKERS, BackboneConfig
from lattice_train.backbones.encoder import Backbone, Head

log = logging.getLogger(__name__)

_CONTENTS = "Give a folder with config.json, vocab.txt, and model.safetensors or pytorch_model.bin."

_ENTRIES = frozenset({checkpoints.CONFIG_FILES[0], WEIGHTS, VOCAB, METRICS, CHECKPOINT})
BACKBONE = FolderFormat("backbone", "backbone.json", 1, _ENTRIES, "lattice pretrain", _ENTRIES)


@dataclass(frozen=True)
class Pretrained:
    config: BackboneConfig
    vocabulary: tuple[str, ...] | None = field(repr=False)  # None if there is no vocab.txt
    weights: Path  # the file of tensors, or the index of several
    called_roberta: bool = False

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the config and the weights, the same wherever they lie."""
        contents = [asdict(self.config), *map(_sha256, files.weight_files(self.weights))]
        return hashlib.sha256(json.dumps(contents).encode()).hexdigest()

    def load(self) -> Backbone:
        """The backbone in float32 and eval mode."""
        return self._backbone(self._tensors())

    def load_with_head(self) -> tuple[Backbone, Head | None]:
        """The backbone, and its masked-word head if the files hold one."""
        tensors, head = self._tensors(), Head(self.config)
        backbone = self._backbone(tensors)
        if (state := checkpoints.head_from(tensors, head.state_dict(), self.weights)) is None:
            return backbone, None
        head.load_state_dict(state)
        output = tensors.get(checkpoints.HEAD_OUTPUT)
        if output is not None and not torch.equal(output.float(), backbone.embedding.weight):
            log.warning("This head has an output layer of its own. The embeddings replace it.")
        return backbone, head

    def _tensors(self) -> dict[str, torch.Tensor]:
        tensors = {}
        for file in files.weight_files(self.weights):
            tensors.update(files.read_tensors(file))
        return tensors

    def _backbone(self, tensors: Mapping[str, torch.Tensor]) -> Backbone:
        if self.called_roberta:
            checkpoints.require_bert_names(tensors, self.weights)
        with torch.device("meta"), _NoInitialisation():
            backbone = Backbone(self.config)
        state = checkpoints.state_from(tensors, backbone.state_dict(), self.weights)
        # Copies, because the file's tensors may be mapped, transposed, or views of one another.
        state = {name: torch.empty(tensor.shape).copy_(tensor) for name, tensor in state.items()}
        backbone.load_state_dict(state, assign=True)
        return backbone.eval()


def load_backbone(name_or_dir: str | PathLike[str]) -> Backbone:
    """Load a BERT or NEZHA from a folder, or by its name on the Hugging Face hub, in eval mode.

    Call it with `input_ids` and `attention_mask` [B, n] to get the last hidden states [B, n, d].
    """
    return find_pretrained(name_or_dir).load()


def find_pretrained(name_or_dir: str | PathLike[str]) -> Pretrained:
    """Locate a pretrained model, fetching it if need be, and read all but its weights."""
    name = fspath(name_or_dir)
    folder = Path(name).expanduser()
    if folder.is_file():
        raise LatticeError("a backbone is a folder, and this is a file", _CONTENTS, name)
    if not folder.is_dir():
        folder = _download(name)
    if BACKBONE.holds(folder):
        BACKBONE.read(folder)  # refuses a newer format
    config, model_type = _read_config(folder)
    vocabulary = _read_vocabulary(folder, config)
    return Pretrained(config, vocabulary, _find_weights(folder), model_type == "roberta")


def check_fit(dataset: Dataset, pretrained: Pretrained, architecture: str, name: str) -> None:
    """`name` is the backbone as the user gave it."""
    config, ours = pretrained.config, dataset.vocabulary.tokens
    if config.architecture != architecture:
        cause = f"this is a {config.architecture} model, not a {architecture} one"
        hint: str = Hint("Use {recipe}.", recipe=f"{config.architecture}-flat")
        raise LatticeError(cause, hint, name)

    theirs = pretrained.vocabulary
    hint = Hint(
        "Build the dataset again with {vocab}", vocab=str(pretrained.weights.with_name("vocab.txt"))
    )
    if theirs is None:
        hint = "Put the vocab.txt that it was trained with in its folder."
        raise LatticeError("this backbone has no vocab.txt to check the dataset's by", hint, name)
    if len(theirs) != len(ours) or config.vocab_size < len(ours):
        size = min(len(theirs), config.vocab_size)
        cause = f"its vocabulary has {size:,} entries, and the dataset's has {len(ours):,}"
        raise LatticeError(cause, hint, name)
    for line, (their, our) in enumerate(zip(theirs, ours, strict=True), 1):
        # Other entries are never fed to it, and releases of one vocabulary differ in them.
        if their != our and (len(our) == 1 or our in ("[UNK]", "[CLS]", "[SEP]")):
            cause = f"its vocabulary is not the dataset's: line {line} is {their!r}, not {our!r}"
            raise LatticeError(cause, hint, name)

    check_length(dataset, config, name)


def check_length(dataset: Dataset, config: BackboneConfig, name: str) -> None:
    longest = dataset.longest("train")[0]
    if config.max_positions and longest > (limit := config.max_positions - MARKERS):
        cause = f"this backbone reads up to {limit} characters, and a sample has {longest}"
        hint = Hint("Build the dataset again with {max_chars}.", max_chars=limit)
        raise LatticeError(cause, hint, name)


def _download(name: str) -> Path:
    """The folder of the hub's cache that holds the model's files, all from one commit."""
    if (config := hub.fetch(name, checkpoints.CONFIG_FILES)) is None:
        raise LatticeError(f"{name} has no {checkpoints.CONFIG_FILES[0]}", _CONTENTS)
    folder = config.parent
    _read_config(folder)  # refuses another architecture before its weights are fetched
    if entry := hub.fetch(name, checkpoints.WEIGHT_FILES, folder.name):
        for file in files.weight_files(entry):
            hub.fetch(name, [file.name], folder.name)
    try:
        hub.fetch(name, [checkpoints.VOCABULARY_FILE], folder.name)
    except LatticeError as error:  # the model itself is whole, and can be used offline
        log.warning("Going on without %s: %s", checkpoints.VOCABULARY_FILE, error.cause)
    return folder


def _read_config(folder: Path) -> tuple[BackboneConfig, object]:
    """Our config, and the model_type that the files state."""
    configs = [folder / name for name in checkpoints.CONFIG_FILES if (folder / name).exists()]
    if not configs:
        if other := kind_of(folder):
            raise LatticeError(f"not a backbone, but {other}", _CONTENTS, folder)
        inner = [
            file for name in checkpoints.CONFIG_FILES for file in sorted(folder.glob(f"*/{name}"))
        ]
        hint = f"Did you mean {inner[0].parent}?" if inner else _CONTENTS
        raise LatticeError(f"there is no {' or '.join(checkpoints.CONFIG_FILES)}", hint, folder)
    # Where there are two, it may be Huawei's alone that says the model is a NEZHA.
    settings = {
        key: value for file in configs[::-1] for key, value in files.read_json(file).items()
    }
    return checkpoints.config_from(settings, configs[0]), settings.get("model_type")


def _read_vocabulary(folder: Path, config: BackboneConfig) -> tuple[str, ...] | None:
    file = folder / checkpoints.VOCABULARY_FILE
    if not file.exists():
        return None
    # Not splitlines(): the Chinese BERT has U+2028 among its tokens.
    lines = files.read_text(file).rstrip("\r\n").split("\n")
    hint = "Use the vocabulary that came with the weights."
    if len(lines) == 1:
        raise LatticeError("it does not hold one token per line", hint, file)
    if len(lines) > config.vocab_size:
        cause = f"it has {len(lines):,} tokens, but the model has rows for {config.vocab_size:,}"
        raise LatticeError(cause, hint, file)
    return tuple(line.removesuffix("\r") for line in lines)


def _find_weights(folder: Path) -> Path:
    for name in checkpoints.WEIGHT_FILES:
        if (folder / name).exists():
            for file in files.weight_files(folder / name):
                files.require_content(file)
            return folder / name
    if any(any(folder.glob(pattern)) for pattern in checkpoints.TENSORFLOW_FILES):
        raise LatticeError(
            "these are TensorFlow weights",
            "Download the model's PyTorch release, or convert it to pytorch_model.bin.",
            folder,
        )
    raise LatticeError("there are no weights under a name that we know", _CONTENTS, folder)


def _sha256(file: Path) -> str:
    target = file.resolve()
    if target.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", target.name):
        return target.name  # the hub's cache names each large file by this very hash
    return sha256(target)


class _NoInitialisation(TorchFunctionMode):
    """Skips torch.nn.init, which on the meta device does nothing but import torch's compiler."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__module__", None) == "torch.nn.init":
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)
