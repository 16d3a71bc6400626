"""Checkpoints of format version 1, which numbered their tensors where we now name them."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from torch import Tensor

from lattice_train.renames import tensor_name

_LSTM = "weight_ih_l0 weight_hh_l0 bias_ih_l0 bias_hh_l0"

# Every parameter that a model could have then, by its name then, in the order that was numbered.
# An entry is a parameter, or a module with a weight and perhaps a bias. This table never changes.
_ORDER = {
    "backbone.inputs.": "segment positions characters norm",
    "backbone.layers.*.": "attention.query attention.key attention.value attention.output "
    "attention_norm widen narrow feed_forward_norm",
    "backbone.": "final_norm inline.projection inline.norm",
    "backbone.inline.gates.*": "",
    "characters.": "characters.table bigrams.table kinds projection.linear",
    "words.": "words.table projection.linear features",
    "pool.": "linear",
    "recurrent.rightward.": _LSTM,
    "recurrent.leftward.": _LSTM,
    "lattice.positions.": "fuse",
    "lattice.layers.*.": "attention.u attention.v attention.query attention.value "
    "attention.relation attention_norm feed_forward.0 feed_forward.3 output_norm",
    "": "output decoder.moves decoder.start decoder.end",
}
_PARTS = {"learned": "weights", "mean": "ema", "best": "best"}


def split_identity(run: dict[str, Any]) -> dict[str, Any]:
    """The run's settings and fingerprints were one dict."""
    settings = run.pop("identity")
    fingerprints = {name: settings.pop(name) for name in ("dataset", "checkpoint")}
    return run | {"settings": settings, "fingerprints": fingerprints}


def named_tensors(
    numbered: Mapping[str, Tensor], learned: Collection[str], pretrained: Collection[str]
) -> dict[str, Tensor]:
    """`numbered` under the keys of today's format, given the names of the model's parameters."""
    names = [name for name in map(tensor_name, _names(len(learned))) if name in learned]
    ranks = {name: numbered[f"learned.{i}"].ndim for i, name in enumerate(names)}
    # The optimiser numbered them group by group: new before pretrained, and matrices first.
    grouped = sorted(names, key=lambda name: (name in pretrained, ranks[name] < 2))
    tensors = {}
    for key, tensor in numbered.items():
        part, number, *moment = key.split(".")
        if moment:
            tensors[f"optimizer.{moment[0]}/{grouped[int(number)]}"] = tensor
        else:
            tensors[f"{_PARTS[part]}/{names[int(number)]}"] = tensor
    return tensors


def _names(most_layers: int) -> Iterator[str]:
    for prefix, entries in _ORDER.items():
        for layer in range(most_layers if "*" in prefix else 1):
            for entry in entries.split(" "):
                name = prefix.replace("*", str(layer)) + entry
                yield from (name, f"{name}.weight", f"{name}.bias")
