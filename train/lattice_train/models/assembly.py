"""From a spec to a model with its starting weights."""

import numpy as np

from lattice.texts import Texts
from lattice_train.backbones.encoder import Backbone
from lattice_train.backbones.pretrained import Pretrained
from lattice_train.models import model_class
from lattice_train.models.base import Model
from lattice_train.spec import ModelSpec


def assemble(spec: ModelSpec, pretrained: Pretrained | None = None) -> Model:
    backbone = None
    if pretrained:
        backbone = pretrained.load()
    elif spec.backbone:
        backbone = Backbone(spec.backbone)
        _start_from_vectors(backbone, spec)
    return model_class(spec.settings.model)(spec, backbone)


def _start_from_vectors(backbone: Backbone, spec: ModelSpec) -> None:
    if (table := spec.inputs.char_vectors) and spec.inputs.vocabulary:
        tokens = spec.inputs.vocabulary.tokens
        ids = np.flatnonzero([len(token) == 1 for token in tokens])
        rows = table.rows(Texts.of([tokens[i] for i in ids]).codes)
        backbone.start_from(ids[rows >= 0], table.vectors(rows[rows >= 0]))
