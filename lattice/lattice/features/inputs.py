"""All that decides how a text becomes a network's input."""

import logging
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from lattice.characters import LETTER, SPACE, classes
from lattice.dataset.lattices import Lattices, cut_lattices
from lattice.dataset.vocabulary import Vocabulary
from lattice.errors import Hint, no_effect
from lattice.features.normalization import Normalizer
from lattice.features.profile import TextProfile
from lattice.features.tokens import CharacterFeatures, WordFeatures, WordLabels
from lattice.features.vocabulary import FeatureVocab
from lattice.kernels import kernel
from lattice.lexicon.lexicon import Lexicon, Source
from lattice.lexicon.matching.trie import Matches, as_texts
from lattice.lexicon.sources import Paths, listed_words, paths_of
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

    def __getstate__(self) -> dict[str, Any]:
        """Without the cached tables, which are large and soon made again."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def char_vectors(self) -> VectorTable | None:
        return self.lexicon.characters if self.uses_char_vectors else None

    @property
    def bigram_vectors(self) -> VectorTable | None:
        return self.lexicon.bigrams if self.uses_char_vectors else None

    @cached_property
    def character_features(self) -> CharacterFeatures:
        return CharacterFeatures(self.feature_vocab, self.char_vectors)

    @cached_property
    def word_ids(self) -> Ints:
        """By lexicon row, the word's id in the model's own table."""
        ids = np.zeros(len(self.lexicon), np.int32)
        ids[self.feature_vocab.words] = np.arange(1, len(self.feature_vocab.words) + 1)
        return ids

    @cached_property
    def word_features(self) -> WordFeatures:
        return WordFeatures(self.lexicon, self.sources)

    @cached_property
    def label_features(self) -> WordLabels:
        return WordLabels(self.lexicon, self.word_labels)

    @cached_property
    def normalizer(self) -> Normalizer:
        known, profile = self.feature_vocab.characters.tolist(), self.profile
        return Normalizer(known, simplify=not profile.traditional, narrow=not profile.full_width)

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
        words = listed_words(paths_of(exclude)).strings()
        rows = lexicon.rows([*words, *map(self.normalizer.string, words)])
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

    def lattices(self, texts: list[str] | Texts) -> Lattices:
        """Put new text into the model's forms, match it, and cut it into windows."""
        written = as_texts(texts)
        return self.match(self.normalizer(written), written)

    def match(self, normalized: Texts, written: Texts, max_tokens: int = 0) -> Lattices:
        """The windows of normalised texts, with their words."""
        matches = self.lexicon.match_batch(normalized)
        # The user's word lists may be written as their text is.
        if normalized is not written and self.word_features.has_lists:
            others = self.lexicon.match_batch(written)
            matches = _merged(matches, _only(others, self.word_features.listed(others.row)))
        if self.excluded is not None and len(self.excluded):
            matches = _only(matches, ~np.isin(matches.row, self.excluded))
        return cut_lattices(normalized, matches, self.max_chars, max_tokens or self.max_tokens)

    def barred_edges(self, texts: Texts) -> Ints:
        """As `allowed_tags` takes them. No entity begins or ends with white space, or inside a run
        of letters or digits, unless the training text had such entities."""
        profile, kinds = self.profile, classes(texts.codes)
        if profile.edges_in_letters is None:  # not measured, so trust the pairs that it learned
            joined = (kinds >= LETTER) & (self.character_features(texts)[3] == 0)
        else:
            joined = self._unbroken_classes.take(kinds)
        barred = np.zeros(len(kinds), np.uint8)
        _bar_edges(kinds, joined, texts.bounds, barred)
        return barred

    @cached_property
    def _unbroken_classes(self) -> Mask:
        edges = self.profile.edges_in_letters, self.profile.edges_in_digits
        return np.array([False, False, not edges[0], not edges[1]])  # OTHER, SPACE, LETTER, DIGIT


@kernel
def _bar_edges(kinds: Ints, joined: Mask, bounds: Ints, barred: Ints) -> None:
    """A `joined` character holds on to the next, if that is of its own kind."""
    for text in range(len(bounds) - 1):
        for at in range(bounds[text], bounds[text + 1]):
            if kinds[at] == SPACE:
                barred[at] = 3
            elif joined[at] and at + 1 < bounds[text + 1] and kinds[at + 1] == kinds[at]:
                barred[at], barred[at + 1] = barred[at] | 2, 1


def _only(matches: Matches, chosen: Mask | Ints) -> Matches:
    return Matches(*(column[chosen] for column in vars(matches).values()))


def _merged(first: Matches, second: Matches) -> Matches:
    """Where both have a word, the first's."""
    columns = zip(vars(first).values(), vars(second).values(), strict=True)
    both = Matches(*map(np.concatenate, columns))
    places = np.stack([both.text_index, both.head, -both.tail])
    order = np.lexsort(places[::-1])
    return _only(both, order[np.diff(places[:, order], prepend=-1).any(0)])
