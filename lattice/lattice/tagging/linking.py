"""Linking: a mention's nearest entries in a dictionary, by the cosine of weighted characters.

A name, an alias and a mention are each the set of their characters. A character's weight is
sqrt(idf x kept), where `kept` is the share of the aliases with that character whose entry's name
has it too. So the dictionary itself teaches that 左 and 右 say little about which entry is meant.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from lattice.errors import Hint, LatticeError
from lattice.lexicon.lexicon import Lexicon
from lattice.lexicon.sources import Paths, paths_of
from lattice.texts import Floats, Ints, Texts

MIN_SCORE = 0.6  # the highest cut that kept 99% of the right links of held-out aliases
_ANY_FORM: dict[str, Any] = {"lowercase": True, "fold_width": True, "fold_traditional": True}
_CODE_POINTS = 0x110000
_BATCH = 64  # mentions that are multiplied at a time
# A mention's rarest characters choose its candidates, until they have reached this many terms.
# The best of those are then scored by all its characters. A smaller dictionary is searched whole.
_POSTINGS, _CANDIDATES = 100_000, 500


class Link(NamedTuple):
    id: str | None  # None if the dictionary gives none
    name: str
    score: float  # the cosine with its nearest name or alias, which is 1 for an exact match


class Linker:
    """A dictionary's entries, from `Linker.load`. Call it on mentions."""

    def __init__(self, lexicon: Lexicon, min_score: float = MIN_SCORE) -> None:
        self.lexicon, self.min_score = lexicon, min_score
        self._entry = np.asarray(lexicon.entries.term_entries)  # of each term; its name is first
        self._most_terms = int(np.bincount(self._entry).max())
        terms = self._character_sets(lexicon.entries.terms)
        counts = np.bincount(terms.indices, minlength=_CODE_POINTS)
        idf = 1 + np.log((1 + len(self._entry)) / (1 + counts))
        self._weights = np.sqrt(idf * self._kept(terms)).astype(np.float32)
        # The characters that no term has share the last column, which is empty.
        known = counts > 0
        self._columns = np.where(known, known.cumsum() - 1, known.sum()).astype(np.int32)
        self._counts = np.append(counts[known], 0)
        self._terms = self._unit_vectors(terms)  # [terms, characters]
        self._postings = self._terms.T.tocsr()  # [characters, terms]

    @classmethod
    def load(cls, dictionary: Paths, *, min_score: float = MIN_SCORE, **reading: Any) -> Self:
        """A mention whose nearest entry scores below `min_score` is linked to nothing.

        `reading` are `Lexicon.open`'s options for reading the files.
        """
        if not 0 <= min_score <= 1:
            cause = Hint("{min_score} is no cosine", min_score=min_score)
            raise LatticeError(cause, "Give a number from 0 to 1.")
        lexicon = Lexicon.open(dictionary, **reading | _ANY_FORM)
        if not len(lexicon.entries.terms):
            hint = "Give a table with a column of names, and any columns headed id and aliases."
            raise LatticeError("holds no names to link to", hint, paths_of(dictionary)[0])
        return cls(lexicon, min_score)

    def __reduce__(self) -> tuple[type[Self], tuple[Lexicon, float]]:
        return type(self), (self.lexicon, self.min_score)

    def __call__(
        self, mentions: Iterable[str], top: int = 1, *, labels: Sequence[str] | None = None
    ) -> list[list[Link]]:
        """For each mention, up to `top` entries, the nearest first; none if nothing is near.

        Where several entries match a mention exactly, one with its label in `labels` comes first.
        """
        if top < 1:
            raise LatticeError(Hint("{top} asks for no entry", top=top), "Give 1 or more.")
        given = list(mentions)
        if isinstance(mentions, str) or not all(isinstance(each, str) for each in given):
            raise LatticeError("mentions is not a list of strings", 'Give one, as in ["兰大"].')
        asked = list(zip(given, labels or [""] * len(given), strict=True))
        distinct = list(dict.fromkeys(asked))
        links: dict[tuple[str, str], list[Link]] = {}
        for first in range(0, len(distinct), _BATCH):
            batch = distinct[first : first + _BATCH]
            links |= zip(batch, self._links(batch, top), strict=True)
        return [links[each].copy() for each in asked]

    def _links(self, asked: list[tuple[str, str]], top: int) -> Iterator[list[Link]]:
        mentions, entries = Texts.of([mention for mention, _ in asked]), self.lexicon.entries
        ranked = []
        exact = self._exact(mentions, [label for _, label in asked])
        for scores, near in zip(exact, self._nearest(mentions, top), strict=True):
            for entry, score in near:
                if len(scores) >= top:
                    break
                scores.setdefault(entry, round(score, 4))
            is_near = next(iter(scores.values()), 0) >= self.min_score
            ranked.append([*scores.items()][:top] if is_near else [])
        numbers = np.array([entry for each in ranked for entry, _ in each], np.int64)
        ids, names = (iter(each.take(numbers).strings()) for each in (entries.ids, entries.names))
        for each in ranked:
            yield [Link(next(ids) or None, next(names), score) for _, score in each]

    def _exact(self, mentions: Texts, labels: list[str]) -> list[dict[int, float]]:
        """For each mention, the entries that have it as a name or an alias, with the score 1."""
        rows = self.lexicon.rows(mentions)
        listed = np.flatnonzero(rows >= 0)
        index, entry = self.lexicon.entries_at(mentions, mentions.bounds[listed], rows[listed])
        own = self.lexicon.entries.labels(entry).named(self.lexicon.label_names)
        owners, numbers = listed[index].tolist(), entry.tolist()
        exact: list[dict[int, float]] = [{} for _ in labels]
        for i in sorted(range(len(owners)), key=lambda i: labels[owners[i]] not in own.get(i, ())):
            exact[owners[i]][numbers[i]] = 1.0
        return exact

    def _nearest(self, mentions: Texts, top: int) -> Iterator[Iterable[tuple[int, float]]]:
        """For each mention, the entries and cosines of its nearest terms, the nearest first."""
        queries = self._unit_vectors(self._character_sets(mentions))
        rarest = self._rarest(queries)
        products = rarest @ self._postings
        for i in range(len(mentions)):
            cells = slice(*products.indptr[i : i + 2])
            terms, scores = products.indices[cells], products.data[cells]
            enough = top * self._most_terms  # so many terms belong to at least `top` entries
            if rarest.indptr[i + 1] - rarest.indptr[i] < queries.indptr[i + 1] - queries.indptr[i]:
                terms = terms[_highest(scores, enough + _CANDIDATES)]
                scores = self._terms[terms] @ queries[[i]].toarray()[0]
            yield self._ranked(terms, scores, 4 * top, enough)

    def _ranked(self, terms: Ints, scores: Floats, *counts: int) -> Iterator[tuple[int, float]]:
        """The best few, and then more from the start again, so that little is sorted in vain."""
        for count in counts:
            best = _highest(scores, count)
            best = best[np.lexsort((terms[best], -scores[best]))]
            yield from zip(self._entry[terms[best]].tolist(), scores[best].tolist(), strict=True)

    def _rarest(self, queries: csr_array) -> csr_array:
        """Without each mention's commonest characters, where they would pass `_POSTINGS`."""
        rarest = queries.copy()
        for first, last in zip(queries.indptr, queries.indptr[1:], strict=False):
            counts = self._counts[queries.indices[first:last]]
            if counts.sum() > _POSTINGS:
                order = counts.argsort()
                reached = counts[order].cumsum()
                beyond = (reached > _POSTINGS) & (reached > counts[order])  # one always stays
                rarest.data[first + order[beyond]] = 0
        rarest.eliminate_zeros()
        return rarest

    def _character_sets(self, texts: Texts) -> csr_array:
        """[texts, code points], with 1 for each character that a text has, once it is folded."""
        codes = self.lexicon.folding.codes(texts.codes).astype(np.int32)
        cells = np.ones(len(codes), np.float32), codes, texts.bounds.astype(np.int32)
        sets = csr_array(cells, shape=(len(texts), _CODE_POINTS))
        sets.sum_duplicates()
        sets.data[:] = 1
        return sets

    def _kept(self, terms: csr_array) -> Floats:
        """By code point: (aliases that share it with their name + 1) / (aliases with it + 1)."""
        name = self._entry.searchsorted(self._entry)
        alias = np.flatnonzero(name != np.arange(len(name)))
        shared = terms[alias].multiply(terms[name[alias]])
        kept: Floats = (shared.sum(0) + 1) / (terms[alias].sum(0) + 1)
        return kept

    def _unit_vectors(self, sets: csr_array) -> csr_array:
        weights = self._weights[sets.indices]
        row = np.arange(sets.shape[0], dtype=np.int32).repeat(np.diff(sets.indptr))
        weights /= np.sqrt(np.bincount(row, weights**2)).astype(np.float32)[row]
        cells = weights, self._columns[sets.indices], sets.indptr
        return csr_array(cells, shape=(sets.shape[0], len(self._counts)))


def _highest(scores: Floats, count: int) -> Ints:
    """Where the `count` highest are, and any that equal the last of them."""
    lowest = np.partition(scores, -count)[-count] if len(scores) > count else 0
    return np.flatnonzero(scores >= lowest)
