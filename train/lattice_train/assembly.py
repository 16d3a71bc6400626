"""From a blueprint to a model with its starting weights."""

import numpy as np

from lattice.texts import Texts
from lattice_train.backbones.checkpoints import Checkpoint
from lattice_train.backbones.encoder import Backbone
from lattice_train.blueprint import Blueprint
from lattice_train.models import model_class
from lattice_train.models.base import Model


def assemble(blueprint: Blueprint, checkpoint: Checkpoint | None = None) -> Model:
    backbone = None
    if checkpoint:
        backbone = checkpoint.load()
    elif blueprint.backbone:
        backbone = Backbone(blueprint.backbone)
        _start_from_vectors(backbone, blueprint)
    return model_class(blueprint.settings.model)(blueprint, backbone)


def _start_from_vectors(backbone: Backbone, blueprint: Blueprint) -> None:
    if (table := blueprint.char_vectors) and blueprint.vocabulary:
        tokens = blueprint.vocabulary.tokens
        ids = np.flatnonzero([len(token) == 1 for token in tokens])
        rows = table.rows(Texts.of([tokens[i] for i in ids]).codes)
        backbone.start_from(ids[rows >= 0], table.vectors(rows[rows >= 0]))
