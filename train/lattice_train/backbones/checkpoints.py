"""What other projects call a backbone's files, settings and tensors.

This covers transformers (and so UER-py's conversions), Google's old configs, and Huawei's NEZHA.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from lattice.errors import LatticeError
from lattice_train.backbones.config import Activation, BackboneConfig

# Each in order of preference.
CONFIG_FILES = ("config.json", "bert_config.json")
WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
VOCABULARY_FILE = "vocab.txt"
TENSORFLOW_FILES = ("*.ckpt*", "tf_model.h5")

CONVERT_UER = "Convert it with UER-py's scripts/convert_bert_from_uer_to_huggingface.py."
_WHOLE = "The config and the weights must be of one whole model: fetch both again."
_SUPPORTED = "Use a BERT (RoBERTa-wwm and MacBERT are BERTs) or a NEZHA."

_REQUIRED_SETTINGS = {
    "vocab_size": "vocab_size",
    "hidden_size": "width",
    "intermediate_size": "feed_forward",
    "num_attention_heads": "heads",
    "num_hidden_layers": "layers",
}
_OPTIONAL_SETTINGS = {
    "hidden_dropout_prob": "dropout",
    "attention_probs_dropout_prob": "attention_dropout",
    "max_relative_position": "max_distance",
    "layer_norm_eps": "norm_eps",
}
# Any other value of these changes the maths without changing a tensor's shape.
_BERT_SETTINGS = {"position_embedding_type": "absolute", "is_decoder": False}
_ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_python": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
}

# Our name for a tensor, or for the module that holds it, and theirs.
_INPUT_NAMES = {
    "inputs.characters": "embeddings.word_embeddings",
    "inputs.positions": "embeddings.position_embeddings.weight",
    "inputs.segment": "embeddings.token_type_embeddings.weight",
    "inputs.norm": "embeddings.LayerNorm",
}
_LAYER_NAMES = {
    "attention.query": "attention.self.query",
    "attention.key": "attention.self.key",
    "attention.value": "attention.self.value",
    "attention.output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "intermediate": "intermediate.dense",
    "output": "output.dense",
    "feed_forward_norm": "output.LayerNorm",
}
_HEAD_NAMES = {
    "dense.weight": "cls.predictions.transform.dense.weight",
    "dense.bias": "cls.predictions.transform.dense.bias",
    "norm.weight": "cls.predictions.transform.LayerNorm.weight",
    "norm.bias": "cls.predictions.transform.LayerNorm.bias",
    "bias": "cls.predictions.bias",
}
HEAD_OUTPUT = "cls.predictions.decoder.weight"
_POSITIONS, _SEGMENTS = _INPUT_NAMES["inputs.positions"], _INPUT_NAMES["inputs.segment"]
_ENCODER_TENSOR = re.compile(
    r"(?:module\.)?(?:bert\.|nezha\.|roberta\.)?((?:embeddings|encoder)\..+)"
)
_STORED_TABLE = re.compile(r"position_ids|token_type_ids|position_embeddings|relative_positions")
_NEZHA_TENSOR = re.compile(r"^nezha\.|relative_positions")
_UER_TENSOR = re.compile(r"encoder\.transformer\.\d")


def config_from(settings: Mapping[str, Any], file: Path) -> BackboneConfig:
    """Our config for the `settings` of a foreign config file."""
    model_type = settings.get("model_type") or "bert"
    # Chinese RoBERTas are BERTs, whatever their configs say. The original has one segment type.
    bert_like = model_type == "roberta" and settings.get("type_vocab_size") != 1
    if model_type not in ("bert", "nezha") and not bert_like:
        raise LatticeError(f"the model is a {model_type!r}, not BERT or NEZHA", _SUPPORTED, file)
    if "heads_num" in settings and "num_attention_heads" not in settings:
        raise LatticeError("this is UER-py's own config", CONVERT_UER, file)
    if missing := [key for key in _REQUIRED_SETTINGS if key not in settings]:
        raise LatticeError(f"the config lacks {', '.join(missing)}", _SUPPORTED, file)
    nezha = model_type == "nezha" or settings.get("use_relative_position")
    unsupported = [k for k, usual in _BERT_SETTINGS.items() if (settings.get(k) or usual) != usual]
    activation = _ACTIVATIONS.get(str(settings.get("hidden_act", "gelu")))
    if unsupported or activation is None:
        key = unsupported[0] if unsupported else "hidden_act"
        raise LatticeError(f"{key} = {settings[key]!r} is not supported", _SUPPORTED, file)

    names = _REQUIRED_SETTINGS | _OPTIONAL_SETTINGS
    try:
        return BackboneConfig(
            architecture="nezha" if nezha else "bert",
            max_positions=None if nezha else settings.get("max_position_embeddings", 512),
            activation=activation,
            **{ours: settings[theirs] for theirs, ours in names.items() if theirs in settings},
        )
    except LatticeError as error:
        raise LatticeError(error.cause, "Restore the model's own config.", file) from None


def foreign_config(config: BackboneConfig) -> dict[str, Any]:
    """The config.json of a masked language model, from which `config_from` gives `config` again."""
    names = _REQUIRED_SETTINGS | _OPTIONAL_SETTINGS
    settings = {theirs: getattr(config, ours) for theirs, ours in names.items()}
    if config.architecture == "nezha":
        settings["use_relative_position"] = True
    else:
        del settings["max_relative_position"]
        settings["max_position_embeddings"] = config.max_positions
    return {
        "model_type": config.architecture,
        "architectures": [f"{config.architecture.title()}ForMaskedLM"],
        "hidden_act": next(
            name for name, ours in _ACTIVATIONS.items() if ours == config.activation
        ),
        "type_vocab_size": 2,
        **settings,
    }


def foreign_tensors(
    architecture: str, encoder: Mapping[str, Tensor], head: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """The states of a `Backbone` and its `Head`, as transformers stores a masked language model."""
    named = {foreign_name(name): tensor for name, tensor in encoder.items()}
    named[_SEGMENTS] = named[_SEGMENTS].repeat(2, 1)
    prefixed = {f"{architecture}.{name}": tensor for name, tensor in named.items()}
    return prefixed | {_HEAD_NAMES[name]: tensor for name, tensor in head.items()}


def head_from(
    tensors: Mapping[str, Tensor], expected: Mapping[str, Tensor], file: Path
) -> dict[str, Tensor] | None:
    """The masked-word head among foreign `tensors`, under our names, if there is one."""
    foreign = {_modern(name.removeprefix("module.")): tensor for name, tensor in tensors.items()}
    if (bias := foreign.get("cls.predictions.decoder.bias")) is not None:
        foreign[_HEAD_NAMES["bias"]] = bias  # the same, or else the one that was used
    if foreign.keys().isdisjoint(_HEAD_NAMES.values()):
        return None
    for ours, theirs in _HEAD_NAMES.items():
        if theirs not in foreign or foreign[theirs].shape != expected[ours].shape:
            cause = f"the masked-word head lacks a {theirs} of shape {list(expected[ours].shape)}"
            raise LatticeError(cause, _WHOLE, file)
    return {ours: foreign[theirs] for ours, theirs in _HEAD_NAMES.items()}


def require_bert_names(tensors: Iterable[str], file: Path) -> None:
    """For a config that says RoBERTa, whose own code would count positions from another row."""
    if not any(name.startswith(("bert.", "module.bert.")) for name in tensors):
        raise LatticeError(
            "the config says RoBERTa, and the tensors' names do not show that it is a BERT",
            'If transformers loads it with BertModel, set "model_type": "bert" in its config.',
            file,
        )


def foreign_name(name: str) -> str:
    """What transformers calls the parameter `name` of a `Backbone`, without the model's prefix."""
    module, kind = name.rsplit(".", 1)
    if layer := re.fullmatch(r"layers\.(\d+)\.(.+)", module):
        return f"encoder.layer.{layer[1]}.{_LAYER_NAMES[layer[2]]}.{kind}"
    return _INPUT_NAMES.get(name) or f"{_INPUT_NAMES[module]}.{kind}"


def state_from(
    tensors: Mapping[str, Tensor], expected: Mapping[str, Tensor], file: Path
) -> dict[str, Tensor]:
    """Foreign `tensors` under our names, if they are exactly the encoder that is `expected`."""
    names = {foreign_name(name): name for name in expected}
    foreign = _encoder_tensors(tensors, file)
    if any(map(_UER_TENSOR.match, tensors)):
        raise LatticeError("the tensors have UER-py's own names", CONVERT_UER, file)
    looks_like_nezha = foreign and (
        _POSITIONS not in foreign or any(map(_NEZHA_TENSOR.search, tensors))
    )
    if _POSITIONS in names and looks_like_nezha:
        raise LatticeError(
            "the config says BERT, but the tensors look like NEZHA's: "
            + ("they have its names" if _POSITIONS in foreign else f"there is no {_POSITIONS}"),
            'If the model is a NEZHA, set "model_type": "nezha" in its config.',
            file,
        )
    if missing := names.keys() - foreign.keys():
        raise LatticeError(f"the file lacks {_some(missing)}", _WHOLE, file)
    if surplus := [
        name for name in foreign if name not in names and not _STORED_TABLE.search(name)
    ]:
        raise LatticeError(f"the config has no place for {_some(surplus)}", _WHOLE, file)

    state = {}
    for theirs, ours in names.items():
        tensor = foreign[theirs]
        if theirs == _SEGMENTS and tensor.ndim == 2 and len(tensor):
            tensor = tensor[0]
        if tensor.shape != expected[ours].shape:
            shapes = f"{list(tensor.shape)}, but the config implies {list(expected[ours].shape)}"
            raise LatticeError(f"{theirs} has the shape {shapes}", _WHOLE, file)
        if not tensor.is_floating_point():
            raise LatticeError(f"{theirs} holds {tensor.dtype}", "Use unquantised weights.", file)
        state[ours] = tensor
    return state


def _encoder_tensors(tensors: Mapping[str, Tensor], file: Path) -> dict[str, Tensor]:
    """The encoder's tensors, named as `foreign_name` names them. Poolers and task heads go."""
    foreign = {}
    for stored, tensor in tensors.items():
        if match := _ENCODER_TENSOR.fullmatch(stored):
            if (name := _modern(match[1])) in foreign:
                raise LatticeError(f"{name} is stored twice", "Save one encoder alone.", file)
            foreign[name] = tensor
    return foreign


def _modern(name: str) -> str:
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")


def _some(names: Iterable[str]) -> str:
    first, *others = sorted(names)
    return f"{first} and {len(others)} more" if others else first
