"""From a spec to a model with its starting weights."""

from lattice_train.backbones.pretrained import Pretrained
from lattice_train.backbones.scratch import new_backbone
from lattice_train.models import model_class
from lattice_train.models.base import Model
from lattice_train.spec import ModelSpec


def assemble(spec: ModelSpec, pretrained: Pretrained | None = None) -> Model:
    backbone = None
    if pretrained:
        backbone = pretrained.load()
    elif spec.backbone:
        assert spec.inputs.vocabulary
        backbone = new_backbone(spec.backbone, spec.inputs.vocabulary, spec.inputs.char_vectors)
    return model_class(spec.settings.model)(spec, backbone)
