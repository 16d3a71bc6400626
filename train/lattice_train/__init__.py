"""Train on lattice datasets, and tag text.

The names in `__all__` are the public interface. Each loads on first use, so that tagging with a
dictionary needs no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lattice.tagging.predictions import Prediction
    from lattice_train.backbones.pretrained import load_backbone
    from lattice_train.comparison import compare
    from lattice_train.data.shards import ShardDataset, collate
    from lattice_train.decoders.crf import CRF
    from lattice_train.evaluation import evaluate
    from lattice_train.exporting.exporting import export
    from lattice_train.layers.flat_encoder import FlatEncoder
    from lattice_train.tagger import Tagger
    from lattice_train.training.pretraining import pretrain
    from lattice_train.training.run import train

__all__ = [
    "CRF",
    "FlatEncoder",
    "Prediction",
    "ShardDataset",
    "Tagger",
    "collate",
    "compare",
    "evaluate",
    "export",
    "load_backbone",
    "pretrain",
    "train",
]

_MODULES = {
    "CRF": "lattice_train.decoders.crf",
    "FlatEncoder": "lattice_train.layers.flat_encoder",
    "Prediction": "lattice.tagging.predictions",
    "ShardDataset": "lattice_train.data.shards",
    "Tagger": "lattice_train.tagger",
    "collate": "lattice_train.data.shards",
    "compare": "lattice_train.comparison",
    "evaluate": "lattice_train.evaluation",
    "export": "lattice_train.exporting.exporting",
    "load_backbone": "lattice_train.backbones.pretrained",
    "pretrain": "lattice_train.training.pretraining",
    "train": "lattice_train.training.run",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return list(__all__)
