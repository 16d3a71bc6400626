"""Train on lattice datasets, and tag text. The names in `__all__` are the public interface."""

from lattice.tagging.predictions import Prediction
from lattice_train.backbones.pretrained import load_backbone
from lattice_train.data.shards import ShardDataset, collate
from lattice_train.decoders.crf import CRF
from lattice_train.evaluation import evaluate
from lattice_train.layers.flat_encoder import FlatEncoder
from lattice_train.tagger import Tagger
from lattice_train.training.run import train

__all__ = [
    "CRF",
    "FlatEncoder",
    "Prediction",
    "ShardDataset",
    "Tagger",
    "collate",
    "evaluate",
    "load_backbone",
    "train",
]
