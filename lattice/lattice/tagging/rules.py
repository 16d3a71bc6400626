"""Terms that are always an entity, and terms that never are, whatever a tagger would say."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lattice.errors import Hint, LatticeError
from lattice.lexicon.formats.entries import MAX_WORD
from lattice.lexicon.sources import source_files
from lattice.lexicon.stored import stored_words
from lattice.tagging.manifest import EXPORTED
from lattice.tagging.terms import Entities, Terms, longest_from_left, overlaps
from lattice.texts import Ints, Longs, Mask, Texts, ranges

log = logging.getLogger(__name__)

FILE_OPTIONS = ("gaz_format", "gaz_encoding", "skip_bad_rows")
ANY = -1  # in place of a label
ANY_FORM = {"fold_width": True, "fold_traditional": True}  # as a model reads its text
_NONE = np.empty(0, np.int64)


class Always:
    def __init__(self, paths: Sequence[Path], known: Sequence[str], **reading: Any) -> None:
        """Labels that are not `known` to the tagger come after those in `labels`."""
        self.terms = Terms(paths, **reading | ANY_FORM)
        first = self.terms.first_labels()
        if len(bare := np.flatnonzero(first < 0)):
            cause = f"terms with no label: {len(bare):,}. One is {self.terms.word(bare[0])!r}"
            hint = Hint("Give each term of {always} a label, as in 兰州大学,ORG.", always=...)
            raise LatticeError(cause, hint, self.terms.file_of(bare[0]))
        names = self.terms.lexicon.label_names
        ids = {name: i for i, name in enumerate(known)}
        for used in np.unique(first).tolist():
            ids.setdefault(names[used], len(ids))
        self.labels = tuple(ids)
        self.label = np.array([ids.get(name, -1) for name in names])[first]  # of each term
        if new := self.labels[len(known) :]:
            message = "{always} adds labels that only its own terms will get: "
            message += f"{_listed(new)}. The tagger's own are {_listed(known)}."
            log.warning(Hint(message, always=...))
        self._warned = False

    def entities(self, texts: Texts) -> tuple[Entities, Entities]:
        """Every occurrence, by start and longest first; and those that win if none may overlap."""
        start, end, row = self.terms.occurrences(texts)
        taken = longest_from_left(start, end)
        if not self._warned and len(taken) < len(start):
            winner = taken[start[taken].searchsorted(start, "right") - 1]
            for loser in np.flatnonzero(end > end[winner])[:1]:
                left, right = self.terms.lexicon.words(row[[winner[loser], loser]])
                message = f"{left!r} and {right!r} of {{always}} overlap in a text. "
                log.warning(Hint(message + "Wherever terms do, the left one wins.", always=...))
                self._warned = True
        every = Entities(start, end, self.label[row], np.ones(len(row)))
        return every, every.take(taken)


class Never:
    def __init__(self, paths: Sequence[Path], labels: Sequence[str], **reading: Any) -> None:
        self.terms = Terms(paths, **reading | ANY_FORM)
        self._kinds, lexicon = len(labels) + 1, self.terms.lexicon
        ids = {name: i for i, name in enumerate(labels)}
        if unknown := [name for name in lexicon.label_names if name not in ids]:
            message = "{never} has labels that the tagger never gives, so their rows do nothing: "
            message += f"{_listed(unknown)}. The tagger's own are {_listed(labels)}."
            log.warning(Hint(message, never=...))
        cells = lexicon.labels(np.arange(len(lexicon)))
        label = np.array([ids.get(name, -1) for name in lexicon.label_names], int)[cells.label]
        keys = [self._key(cells.index, label)[label >= 0]]
        # The lexicon cannot tell whether a term with a label is also listed without one.
        of_files = {name: reading[name] for name in FILE_OPTIONS if name in reading}
        for file in source_files(paths, **of_files):
            words, labelled = stored_words(arrays := file.read()), arrays.get("labels")
            bare = np.delete(np.arange(len(words)), _NONE if labelled is None else labelled[:, 0])
            keys.append(self._key(lexicon.rows(words.take(bare)), ANY))
        self._keys = np.sort(np.concatenate(keys))

    def bans(self, rows: Ints, labels: Ints | int) -> Mask:
        """Whether each term is listed with just that label, which may be `ANY`."""
        return _among(self._key(rows, labels), self._keys)

    def _key(self, rows: Ints, labels: Ints | int) -> Longs:
        return rows.astype(np.int64) * self._kinds + labels + 1


class Rules:
    def __init__(self, always: Always | None, never: Never | None) -> None:
        self._always, self._never = always, never
        if always and never:
            rows = never.terms.lexicon.rows(
                always.terms.lexicon.words(np.arange(len(always.label)))
            )
            both = np.flatnonzero(never.bans(rows, ANY) | never.bans(rows, always.label))
            if len(both):
                cause = Hint(
                    f"terms in both {{always}} and {{never}}: {len(both):,}. "
                    f"One is {always.terms.word(both[0])!r}",
                    always=...,
                    never=...,
                )
                file, other = never.terms.file_of(rows[both[0]]), always.terms.file_of(both[0])
                hint = f"Remove each from this file or from {other}."
                if any(EXPORTED.holds(each.parent) for each in (file, other)):
                    hint += " A built-in list cannot be edited: export the model again."
                raise LatticeError(cause, hint, file)

    @property
    def fingerprints(self) -> list[str | None]:
        return [each and each.terms.lexicon.fingerprint for each in (self._always, self._never)]

    def matches(self, texts: list[str]) -> "RuleMatches":
        codes = Texts.of(texts)
        nothing = Entities(_NONE, _NONE, _NONE, np.empty(0))
        terms, held = self._always.entities(codes) if self._always else (nothing, nothing)
        start, end, row = self._never.terms.occurrences(codes) if self._never else (_NONE,) * 3
        order = (spans := _span_keys(start, end)).argsort()
        return RuleMatches(len(codes.codes), terms, held, self._never, spans[order], row[order])


@dataclass(frozen=True)
class Ruling:
    """What the rules say of some texts."""

    size: int  # of all the texts
    terms: Entities  # every occurrence of a term of `always`
    held: Entities  # those that a flat tagger gives: in order, and apart
    never: Never | None
    spans: Longs  # where the terms of `never` occur, as ascending keys
    rows: Ints  # and which term each is

    def banned(self, found: Entities) -> tuple[Mask, Mask]:
        """Which entities must go, and which may not come back under another label either."""
        if self.never is None or not len(self.spans):
            return np.zeros(len(found.start), np.bool_), np.zeros(len(found.start), np.bool_)
        keys = _span_keys(found.start, found.end)
        at = self.spans.searchsorted(keys).clip(max=len(self.spans) - 1)
        rows = np.where(self.spans[at] == keys, self.rows[at], -1)
        wholly = self.never.bans(rows, ANY)
        return wholly | self.never.bans(rows, found.label), wholly

    def holding(
        self, allowed: Mask | None, places: Ints, lengths: Ints, labels: int
    ) -> Mask | None:
        """`allowed` [B, n, K] for samples at these places, with one tag for each held character.

        That tag is O if the sample has only part of the term, or if the model lacks its label.
        """
        every = ranges(places, lengths)
        at = np.flatnonzero(self._holder[every] >= 0)
        if not len(at):
            return allowed
        place, held = every[at], self.held.take(self._holder[every[at]])
        sample = np.arange(len(places)).repeat(lengths)[at]
        whole = (held.start >= places[sample]) & (held.end <= (places + lengths)[sample])
        first, last = place == held.start, place == held.end - 1
        role = np.select([first & last, first, last], [4, 1, 3], 2)
        tag = np.where(whole & (held.label < labels), 4 * held.label + role, 0)
        allowed = every_tag(lengths, labels) if allowed is None else allowed
        allowed[sample, place - places[sample]] = tag[:, None] == np.arange(allowed.shape[2])
        return allowed

    def with_held(self, found: Entities) -> Entities:
        """The held entities, and the found ones that leave them alone."""
        return found.take(~overlaps(found, self.held)).joined(self.held)

    @cached_property
    def _holder(self) -> Ints:
        """For each place, its entity in `held`, or -1."""
        holder, lengths = np.full(self.size, -1, np.int32), self.held.end - self.held.start
        holder[ranges(self.held.start, lengths)] = np.arange(len(lengths)).repeat(lengths)
        return holder


class RuleMatches(Ruling):
    def decode(self, scores: Any, allowed: Mask | None, places: Ints, lengths: Ints) -> Any:
        scores, allowed, labels = self._restricted(scores, allowed, places, lengths)
        label_of_tag = (np.arange(1 + 4 * labels) - 1) // 4
        while True:
            sample, start, end, label, score = found = scores.entities(allowed)
            place = places[sample]
            banned, wholly = self.banned(Entities(place + start, place + end, label, score))
            if not banned.any():
                return found
            barred = (label_of_tag == label[:, None]) | (wholly[:, None] & (label_of_tag >= 0))
            size = (end - start)[banned]
            allowed = every_tag(lengths, labels) if allowed is None else allowed
            characters = sample[banned].repeat(size), ranges(start[banned], size)
            allowed[characters] &= ~barred[banned].repeat(size, 0)

    def uncertainty(self, scores: Any, allowed: Mask | None, places: Ints, lengths: Ints) -> Any:
        scores, allowed, _ = self._restricted(scores, allowed, places, lengths)
        return (getattr(scores, "uncertainty", None) or scores.doubts)(allowed)

    def added_to(self, found: Entities) -> Entities:
        nested = vars(self).get("nested")
        return found.joined(nested.held) if nested else self.with_held(found)

    def _restricted(self, scores: Any, allowed: Mask | None, places: Ints, lengths: Ints) -> Any:
        from lattice.tagging.nested_rules import NestedRuling

        labels = len(scores.nests) if hasattr(scores, "nests") else len(scores.start) // 4
        if not getattr(scores, "nested", False):
            return scores, self.holding(allowed, places, lengths, labels), labels
        if "nested" not in vars(self):
            vars(self)["nested"] = NestedRuling(self, scores.nests, scores.shares)
        return vars(self)["nested"].restricted(scores, places), allowed, labels


def every_tag(lengths: Ints, labels: int) -> Mask:
    return np.ones((len(lengths), lengths.max(), 1 + 4 * labels), np.bool_)


def _span_keys(start: Longs, end: Longs) -> Longs:
    return np.asarray(start * (MAX_WORD + 2) + np.minimum(end - start, MAX_WORD + 1))


def _among(keys: Longs, ascending: Longs) -> Mask:
    return np.asarray(ascending.searchsorted(keys) < ascending.searchsorted(keys, "right"))


def _listed(labels: Sequence[str]) -> str:
    return ", ".join(labels[:20]) + (f" and {len(labels) - 20:,} more" if labels[20:] else "")
