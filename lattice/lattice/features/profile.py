"""What a model's training text was like, so that new text can be shown to it in the same way."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from lattice.characters import (
    DIGIT,
    LETTER,
    LINE_ENDS,
    SEMICOLONS,
    SENTENCE_ENDS,
    classes,
    inside_runs,
)
from lattice.dataset.lattices import Lattices
from lattice.features.normalization import ALPHANUMERIC, WIDE_ALPHANUMERIC, is_traditional
from lattice.features.sentences import split_sentences
from lattice.features.vocabulary import FeatureVocab
from lattice.texts import Texts

# Anything rarer than these is a stray, and no habit of the corpus.
_MARKS_PER_CHARACTER = 1 / 2000
_TRADITIONAL_SHARE = 0.02  # of all characters; traditional text has about a quarter
_FULL_WIDTH_SHARE = 0.1  # of letters and digits
_EDGES = 3


@dataclass(frozen=True)
class TextProfile:
    breaks: str  # the marks that no sample went on after
    traditional: bool
    full_width: bool  # of letters and digits
    # Whether entities began or ended inside a run of these. None if it was not measured.
    edges_in_letters: bool | None
    edges_in_digits: bool | None

    @classmethod
    def measure(cls, parts: Iterable[Lattices]) -> "TextProfile":
        census, edges = _Census(), np.zeros(DIGIT + 1, np.int64)
        for part in parts:
            census.add(part.texts)
            if (spans := part.entities) is not None:
                origin = part.texts.bounds[:-1].repeat(np.diff(spans.bounds))
                at = np.union1d(origin + spans.start, origin + spans.end)
                at = at[inside_runs(part.texts).take(at, mode="clip")]
                edges += np.bincount(classes(part.texts.codes[at]), minlength=len(edges))
        breaks = census.breaks(_MARKS_PER_CHARACTER * census.characters.total())
        return cls(
            breaks,
            *census.traditional_and_full_width(),
            *(edges[[LETTER, DIGIT]] >= _EDGES).tolist(),
        )

    @classmethod
    def guess(cls, vocab: FeatureVocab) -> "TextProfile":
        """For a model that was stored with no profile. Its bigrams stand in for its text."""
        pairs = np.stack([vocab.bigrams >> 32, vocab.bigrams & 0xFFFFFFFF], 1).astype(np.uint32)
        ends = np.append(0, (pairs > 0).sum(1).cumsum())
        census = _Census()
        census.add(Texts(pairs[pairs > 0], ends))
        census.characters.update(map(chr, vocab.characters.tolist()))
        return cls(census.breaks(0), *census.traditional_and_full_width(), None, None)


class _Census:
    def __init__(self) -> None:
        self.characters: Counter[str] = Counter()
        self._inner = dict.fromkeys((SENTENCE_ENDS, SEMICOLONS), 0)  # marks that text follows

    def add(self, texts: Texts) -> None:
        counts = np.bincount(texts.codes)
        self.characters.update({chr(c): int(counts[c]) for c in np.flatnonzero(counts).tolist()})
        stripped = Texts.of([text.rstrip() for text in texts.strings()])
        for marks in self._inner:
            parts = len(split_sentences(stripped, marks)[0])
            self._inner[marks] += parts - int(np.count_nonzero(stripped.lengths))

    def breaks(self, strays: float) -> str:
        marks = LINE_ENDS if self._count(LINE_ENDS) <= strays else ""
        for group, inner in self._inner.items():
            if inner > strays:
                break  # a model that reads on after a full stop does so after a semicolon
            marks += group
        return marks

    def traditional_and_full_width(self) -> tuple[bool, bool]:
        traditional = self._count(filter(is_traditional, self.characters))
        wide = self._count(WIDE_ALPHANUMERIC)
        return (
            traditional > _TRADITIONAL_SHARE * self.characters.total(),
            wide > _FULL_WIDTH_SHARE * (wide + self._count(ALPHANUMERIC)),
        )

    def _count(self, characters: Iterable[str]) -> int:
        return sum(self.characters[character] for character in characters)
