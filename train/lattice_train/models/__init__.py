"""The models, by the name that a recipe's `model` gives."""

from lattice.errors import LatticeError
from lattice_train.backbones.pretrained import Pretrained
from lattice_train.backbones.scratch import new_backbone
from lattice_train.models.backbone import BackboneAlone, InlineWordsModel
from lattice_train.models.base import Model
from lattice_train.models.bilstm import BiLSTMModel
from lattice_train.models.flat import Flat
from lattice_train.spec import ModelSpec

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


def assemble(spec: ModelSpec, pretrained: Pretrained | None = None) -> Model:
    """A new model, with its starting weights."""
    backbone = None
    if pretrained:
        backbone = pretrained.load()
    elif spec.backbone:
        assert spec.inputs.vocabulary
        backbone = new_backbone(spec.backbone, spec.inputs.vocabulary, spec.inputs.char_vectors)
    return model_class(spec.settings.model)(spec, backbone)
