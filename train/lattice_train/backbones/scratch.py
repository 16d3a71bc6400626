"""A backbone that starts from scratch: its shape for a dataset, and its first weights."""

from dataclasses import replace

import numpy as np
import torch

from lattice.dataset.dataset import Dataset
from lattice.dataset.vocabulary import Vocabulary
from lattice.lexicon.vectors.tables import VectorTable
from lattice.texts import Texts
from lattice_train.backbones.config import MARKERS, BackboneConfig
from lattice_train.backbones.embeddings import BertEmbeddings, sinusoids
from lattice_train.backbones.encoder import Backbone, Layer
from lattice_train.settings import Settings

_NEIGHBOURS = (-1, 1, -2, 2, -1, 1)  # the distance at which each head first looks
_FOCUS = 12.0  # gives that character about half of the head's attention


def sized_for(dataset: Dataset, settings: Settings) -> BackboneConfig:
    assert settings.architecture != "none"
    config = BackboneConfig.sized(settings.architecture, settings.size, len(dataset.vocabulary))
    if config.max_positions and config.max_positions < dataset.max_chars + MARKERS:
        return replace(config, max_positions=dataset.max_chars + MARKERS)
    return config


def new_backbone(
    config: BackboneConfig, vocabulary: Vocabulary, vectors: VectorTable | None
) -> Backbone:
    """Its characters start from their `vectors`, if they have any."""
    backbone = Backbone(config)
    if vectors:
        ids = np.flatnonzero([len(token) == 1 for token in vocabulary.tokens])
        rows = vectors.rows(Texts.of([vocabulary.tokens[i] for i in ids]).codes)
        backbone.inputs.start_from(ids[rows >= 0], vectors.vectors(rows[rows >= 0]))
    return backbone


@torch.no_grad()
def backbone_to_pretrain(dataset: Dataset, settings: Settings) -> Backbone:
    """A new backbone that is spared the steps in which it would learn to use its context at all."""
    # Text never gives the word pieces that end BERT's vocabulary, which are 62% of its entries.
    # Without their rows, the softmax and the optimiser have that much less to do.
    vocabulary = dataset.vocabulary
    characters = [row for row, token in enumerate(vocabulary.tokens) if len(token) == 1]
    last = max(*characters, *map(vocabulary.id, ("[UNK]", "[CLS]", "[SEP]", "[MASK]")))
    config = replace(sized_for(dataset, settings), vocab_size=last + 1)
    vectors = dataset.lexicon.characters if settings.char_vectors else None
    inputs = (backbone := new_backbone(config, vocabulary, vectors)).inputs
    assert isinstance(inputs, BertEmbeddings)
    # As the output layer, the table needs rows of unit length. The input's LayerNorm undoes this.
    for table in (inputs.characters.weight, inputs.positions):
        if table is not None:
            table *= config.width**-0.5 / inputs.std
    if config.architecture == "nezha":
        # A query like a row of T prefers that distance, and more sharply by T's fast columns.
        z = config.width // config.heads
        distances = torch.from_numpy(np.resize(_NEIGHBOURS, config.heads)) + config.max_distance
        queries = _FOCUS * sinusoids(distances, z) / 10000 ** (torch.arange(z) // 2 * 2 / z)
        for layer in backbone.layers:
            assert isinstance(layer, Layer)
            layer.attention.query.bias.copy_(queries.flatten())
    return backbone
