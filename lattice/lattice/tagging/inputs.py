"""All that decides how a text becomes a network's input."""

from dataclasses import dataclass
from functools import cached_property

from lattice.lattices.lattices import Lattices, make_lattices
from lattice.lattices.vocabulary import Vocabulary
from lattice.lexicon.lexicon import Lexicon, Source
from lattice.lexicon.vectors.tables import VectorTable
from lattice.tagging.feature_vocab import FeatureVocab
from lattice.tagging.features import WordFeatures
from lattice.texts import Texts


@dataclass(frozen=True)
class InputSpec:
    lexicon: Lexicon
    sources: tuple[Source, ...]  # the lexicon's at training; more may be added to it later
    feature_vocab: FeatureVocab
    max_chars: int
    max_tokens: int
    vocabulary: Vocabulary | None  # the backbone's, if there is one
    uses_words: bool
    uses_char_vectors: bool

    @property
    def char_vectors(self) -> VectorTable | None:
        return self.lexicon.characters if self.uses_char_vectors else None

    @property
    def bigram_vectors(self) -> VectorTable | None:
        return self.lexicon.bigrams if self.uses_char_vectors else None

    @cached_property
    def word_features(self) -> WordFeatures:
        return WordFeatures(self.lexicon, self.sources)

    def lattices(self, texts: list[str]) -> Lattices:
        """Match and cut new text."""
        return make_lattices(
            Texts.of(texts), self.lexicon, max_chars=self.max_chars, max_tokens=self.max_tokens
        )
