"""All that decides how a text becomes a network's input."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lattice.characters import LETTER, classes, inside_runs
from lattice.dataset.lattices import Lattices, cut_lattices
from lattice.dataset.vocabulary import Vocabulary
from lattice.errors import Hint, no_effect
from lattice.features.normalization import Forms
from lattice.features.profile import TextProfile
from lattice.features.tokens import CharacterFeatures, WordFeatures, WordLabels
from lattice.features.vocabulary import FeatureVocab, bigram_keys, ids_of
from lattice.lexicon.lexicon import Lexicon, Source
from lattice.lexicon.matching.matches import Matches
from lattice.lexicon.sources import Paths, paths_of, source_files
from lattice.lexicon.stored import stored_words
from lattice.lexicon.vectors.tables import VectorTable
from lattice.texts import Ints, Mask, Texts

log = logging.getLogger(__name__)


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
    profile: TextProfile
    excluded: Ints | None = None  # the lexicon's rows that are never matched
    word_labels: tuple[str, ...] = ()  # the dictionary labels that the model reads

    @property
    def char_vectors(self) -> VectorTable | None:
        return self.lexicon.characters if self.uses_char_vectors else None

    @property
    def bigram_vectors(self) -> VectorTable | None:
        return self.lexicon.bigrams if self.uses_char_vectors else None

    @cached_property
    def character_features(self) -> CharacterFeatures:
        return CharacterFeatures(self.feature_vocab.characters, self.char_vectors)

    @cached_property
    def word_features(self) -> WordFeatures:
        return WordFeatures(self.lexicon, self.sources)

    @cached_property
    def label_features(self) -> WordLabels:
        return WordLabels(self.lexicon, self.word_labels)

    @cached_property
    def _forms(self) -> Forms:
        known, profile = self.feature_vocab.characters.tolist(), self.profile
        return Forms(known, simplify=not profile.traditional, narrow=not profile.full_width)

    def with_words(self, gaz: Paths = (), exclude: Paths = (), **reading: Any) -> "InputSpec":
        """These inputs, matching the words of `gaz` too, and none of `exclude`."""
        if not paths_of(gaz):
            for name in filter(reading.get, reading):
                log.warning(no_effect(name, "without {gaz}", gaz=...))
        for name, paths in (("gaz", gaz), ("exclude", exclude)):
            if paths_of(paths) and not self.uses_words:
                log.warning(no_effect(name, "on this model, whose recipe reads no words"))
        lexicon = self.lexicon.extended(gaz, **reading)
        self._warn_of_unread_labels(lexicon)
        lists = (stored_words(file.read()) for file in source_files(paths_of(exclude)))
        words = Texts.joined(lists).strings()
        rows = lexicon.rows([*words, *map(self._forms.plain, words)])
        return replace(self, lexicon=lexicon, excluded=rows[rows >= 0])

    def _warn_of_unread_labels(self, extended: Lexicon) -> None:
        for source in extended.report["sources"][len(self.lexicon.sources) :]:
            if unread := sorted(source.get("labels", {}).keys() - set(self.word_labels)):
                named = ", ".join(unread[:5]) + (" and others" if unread[5:] else "")
                message = (
                    f"{source['name']}: the model was not trained with a dictionary that has the "
                    f"label {named}, so it reads those terms as plain words. To force their "
                    "labels, give the file as {always}."
                )
                log.warning(Hint(message, always=...))

    def lattices(self, texts: list[str]) -> Lattices:
        """Put new text into the model's forms, match it, and cut it into windows."""
        plain = list(map(self._forms.plain, texts))
        codes = Texts.of(plain)
        matches = self.lexicon.match_batch(codes)
        if plain != texts:  # the user's word lists may be written as their text is
            written = self.lexicon.match_batch(texts)
            matches = _merged(matches, _only(written, self.word_features.listed(written.row)))
        if self.excluded is not None and len(self.excluded):
            matches = _only(matches, ~np.isin(matches.row, self.excluded))
        return cut_lattices(codes, matches, self.max_chars, self.max_tokens)

    def no_edge(self, texts: Texts) -> Mask:
        """[characters + 1]: the places, in runs of letters or digits, where no entity may begin
        or end."""
        inside = inside_runs(texts)
        edges = self.profile.edges_in_letters, self.profile.edges_in_digits
        if None in edges:  # not measured, so trust the model with the pairs that it has learned
            inside[1:] &= ids_of(bigram_keys(texts), self.feature_vocab.bigrams) == 0
        elif any(edges):
            inside[1:] &= np.where(classes(texts.codes) == LETTER, not edges[0], not edges[1])
        return inside


def _only(matches: Matches, chosen: Mask | Ints) -> Matches:
    return Matches(*(column[chosen] for column in vars(matches).values()))


def _merged(first: Matches, second: Matches) -> Matches:
    """Where both have a word, the first's."""
    columns = zip(vars(first).values(), vars(second).values(), strict=True)
    both = Matches(*map(np.concatenate, columns))
    places = np.stack([both.text_index, both.head, -both.tail])
    order = np.lexsort(places[::-1])
    return _only(both, order[np.diff(places[:, order], prepend=-1).any(0)])
