"""FLAT: characters and words attend to each other by their spans."""

from dataclasses import replace

import torch

from lattice_train.batches import Batch
from lattice_train.models.base import Model
from lattice_train.models.inputs import CharacterInput, LabelInput, WordInput
from lattice_train.nn.decoders.base import Encoded
from lattice_train.nn.inputs import WordPool, token_dropout
from lattice_train.nn.lattice_attention import LatticeEncoder, LatticeLayer
from lattice_train.nn.positions import PositionTable
from lattice_train.nn.recurrent import BiLSTM
from lattice_train.spec import ModelSpec


class Flat(Model):
    encodes_words = True

    def assemble(self, spec: ModelSpec) -> int:
        s = spec.settings
        self.characters = CharacterInput(spec)
        self.words = WordInput(spec) if s.lexicon else None
        labels = len(spec.inputs.word_labels)
        self.labels = LabelInput(labels, s.width) if labels else None
        self.pool = WordPool(s.width) if s.lexicon and s.pool else None
        self.recurrent = BiLSTM(s.width, s.dropout) if s.recurrent else None
        shape = s.width, s.heads, s.feed_forward, s.dropout
        layers = [
            LatticeLayer(*shape, scaled=s.scaled, residual=s.residual) for _ in range(s.layers)
        ]
        self.lattice = (
            LatticeEncoder(PositionTable(s.width, s.distances), layers) if layers else None
        )
        return s.width

    def encode(self, batch: Batch) -> Encoded:
        layout, n = batch.layout, batch.layout.n
        characters = self.characters(batch, self.backbone_states(batch))
        words = characters[:, :0]
        if self.words:
            words = self.words(batch)
            kept = token_dropout(layout.mask[:, n:], self.settings.word_dropout, self.training)
            layout = replace(layout, mask=torch.cat([layout.mask[:, :n], kept], 1))
        if self.labels:
            to_characters, to_words = self.labels(batch.labels, layout)
            characters, words = characters + to_characters, words + to_words
        if self.pool:
            characters = characters + self.pool(words, layout, batch.likelihood)
        if self.recurrent:
            # An LSTM's states are small; doubled, they weigh about as much as the words.
            characters = 2 * self.recurrent(characters, batch.lengths)
        if self.lattice:
            characters = self.lattice(torch.cat([characters, words], 1), layout)
        return Encoded(characters, words if self.words else None, layout)
