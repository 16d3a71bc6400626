"""The models, by the name that a recipe's `model` gives."""

from lattice.errors import LatticeError
from lattice_train.models.backbone import BackboneAlone, InlineWordsModel
from lattice_train.models.base import Model
from lattice_train.models.bilstm import BiLSTMModel
from lattice_train.models.flat import Flat

MODELS: dict[str, type[Model]] = {
    "flat": Flat,
    "bilstm": BiLSTMModel,
    "backbone": BackboneAlone,
    "inline": InlineWordsModel,
}


def model_class(name: str) -> type[Model]:
    if name not in MODELS:
        raise LatticeError(f"there is no model {name!r}", f"Choose one of {', '.join(MODELS)}.")
    return MODELS[name]
