"""Hide a word list's terms from training where the list gives the answers away.

A list that was made from the train labels holds nearly every entity of train, and far fewer of new
text. A model that sees it whole learns that nothing else is an entity.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from lattice.dataset.lattices import Lattices
from lattice.features.tokens import SourceBits
from lattice.lexicon.lexicon import Lexicon
from lattice.texts import Ints, bounds_of

# A gap between two coverages counts if it is this wide, and this many standard errors.
_LEAST_GAP, _STANDARD_ERRORS = 0.05, 3
# A list, or its part for one label, was copied from the gold if it holds this many entities that
# only one document has, and misses at most this many entities for each of those.
_LEAST_UNIQUE, _MISSES_PER_UNIQUE = 20, 0.25
_NO_DOCUMENT, _SEVERAL = -1, -2


class Coverage:
    """The gold entities of some samples, and those of them that each source holds.

    Entities of one character are left out, since no word can match them.
    """

    def __init__(self, lexicon: Lexicon, labels: int, parts: Iterable[Lattices]) -> None:
        self.entities = np.zeros(labels, np.int64)
        self.covered = np.zeros((len(lexicon.sources), labels), np.int64)
        # By lexicon row: the document where it is an entity, how often it is one, and its label.
        self.document = np.full(len(lexicon), _NO_DOCUMENT)
        self._mentions, self._label = np.zeros((2, len(lexicon)), np.int32)
        self._lexicon = lexicon
        for part in parts:
            self._add(part)

    def share(self, source: int) -> float:
        return float(self.covered[source].sum() / max(self.entities.sum(), 1))

    def unique(self, source: int) -> Ints:
        """By label, the source's entities whose term is an entity in no other document."""
        rows = np.flatnonzero(self.document >= 0)
        rows = rows[_has(self._lexicon.membership(rows), source)]
        counts = np.bincount(self._label[rows], self._mentions[rows], len(self.entities))
        return counts.astype(np.int64)

    def labels(self, rows: Ints) -> Ints:
        return self._label[rows]

    def _add(self, part: Lattices) -> None:
        spans, bounds, sample = part.entities, part.texts.bounds, _samples(part)
        assert spans is not None
        origin = bounds[:-1].repeat(np.diff(spans.bounds))
        # A span as one number, which ascends with the words' order: by start, then longest first.
        keys = ((origin + spans.start) << 32) - spans.end
        word_keys = ((bounds[sample] + part.head) << 32) - (part.tail + 1)
        word = word_keys.searchsorted(keys)
        matched = np.append(word_keys, 0)[word] == keys
        word, labels = word[matched], spans.label[matched]
        rows, docs = part.row[word], part.doc[sample[word]]

        longer = spans.label[spans.end - spans.start > 1]
        self.entities += np.bincount(longer, minlength=len(self.entities))
        sources = self._lexicon.membership(rows)
        for source, covered in enumerate(self.covered):
            covered += np.bincount(labels[_has(sources, source)], minlength=len(covered))
        np.add.at(self._mentions, rows, 1)
        self._label[rows] = labels
        new = self.document[rows] == _NO_DOCUMENT
        self.document[rows[new]] = docs[new]
        self.document[rows[self.document[rows] != docs]] = _SEVERAL


@dataclass(frozen=True)
class Leak:
    """A word list that knows too much of train, and the chances that a term of it is hidden."""

    source: int
    unique: NDArray[np.float64]  # by label: in the only document where the term is an entity
    anywhere: float
    message: str
    coverages: tuple[float, float] | None = None  # of train and dev, if their gap is the sign


class TermDropout:
    def __init__(
        self,
        lexicon: Lexicon,
        labels: int,
        train: Iterable[Lattices],
        dev: Iterable[Lattices],
        leaks: Sequence[Leak] = (),
    ) -> None:
        """Unless the `leaks` are given, they are measured on `train` and `dev`."""
        self._lexicon, self._train = lexicon, Coverage(lexicon, labels, train)
        unseen = Coverage(lexicon, labels, dev)
        self.leaks = list(leaks) or [
            leak
            for number, source in enumerate(lexicon.sources)
            if not source.has_vectors
            and (leak := _leakage(number, source.name, self._train, unseen)) is not None
        ]

    def __call__(self, lattices: Lattices, seed: int) -> tuple[Lattices, SourceBits]:
        """The samples without the words that only hidden lists hold, and for each word that is
        left, the lists that are hidden from it."""
        rows, sample = lattices.row, _samples(lattices)
        terms, term = np.unique(rows, return_inverse=True)  # a term's mentions share their fate
        alone = self._train.document[rows] == lattices.doc[sample]
        # One draw for all lists, or a term of two would nearly always show through one of them.
        draws = np.random.default_rng(seed).random((2, len(terms)))[:, term]
        hidden = np.zeros(len(rows), np.uint64)
        for leak in self.leaks:
            chances = alone * leak.unique[self._train.labels(rows)]
            hidden[(draws[0] < chances) | (draws[1] < leak.anywhere)] |= np.uint64(1 << leak.source)
        kept = self._lexicon.membership(rows) & ~hidden > 0
        bounds = bounds_of(np.bincount(sample[kept], minlength=len(lattices)))
        head, tail, row = lattices.head[kept], lattices.tail[kept], rows[kept]
        return replace(lattices, word_bounds=bounds, head=head, tail=tail, row=row), hidden[kept]


def _leakage(source: int, name: str, train: Coverage, dev: Coverage) -> Leak | None:
    """Leave-one-out, as far as it takes to make the coverages agree; past that, any term."""
    seen, unseen, unique = train.share(source), dev.share(source), train.unique(source)
    sizes = np.array([train.entities.sum(), dev.entities.sum()])
    if sizes.all() and (gap := seen - unseen) >= _LEAST_GAP:
        pooled = np.average([seen, unseen], weights=sizes)
        if gap >= _STANDARD_ERRORS * math.sqrt(pooled * (1 - pooled) * (1 / sizes).sum()):
            own = unique.sum() / sizes[0]
            message = (
                f"{name} holds {seen:.0%} of train's entities but only {unseen:.0%} of dev's, "
                "so some of its terms are hidden in training until the two agree."
            )
            chances = np.full(len(unique), gap / max(own, gap))
            anywhere = (gap - own) / (seen - own) if gap > own else 0
            return Leak(source, chances, anywhere, message, (seen, unseen))

    # Dev cannot show the gap if the list was made from its labels too.
    misses = train.entities - train.covered[source]
    copied = _copied(unique, misses) | _copied(unique.sum(), misses.sum())
    message = (
        f"{name} holds even the rarest entities of train, as if it was made from the labels, so a "
        "term is hidden from the only document where it is an entity. If it was made from the "
        "labels that choose the best epoch too, dev F1 is higher than new text will score."
    )
    return Leak(source, copied.astype(np.float64), 0, message) if copied.any() else None


def _copied(unique: Ints, misses: Ints) -> NDArray[np.bool_]:
    return (unique >= _LEAST_UNIQUE) & (misses <= _MISSES_PER_UNIQUE * unique)


def _has(sources: SourceBits, source: int) -> NDArray[np.bool_]:
    return (sources >> np.uint64(source) & np.uint64(1)).astype(np.bool_)


def _samples(lattices: Lattices) -> Ints:
    """Each word's sample."""
    return np.repeat(np.arange(len(lattices)), np.diff(lattices.word_bounds))
