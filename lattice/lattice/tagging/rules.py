"""Terms and patterns that are always an entity, and those that never are.

For a flat model a rule restricts the tags of its characters, so the neighbours are decoded around
it. For a model whose entities nest, a rule bars single spans.
"""

import logging
from functools import cached_property

import numpy as np

from lattice.decoding.scores import ScoredSpans, Scores
from lattice.decoding.spans import SpanScores
from lattice.drawing.languages import listed
from lattice.errors import Hint, LatticeError
from lattice.tagging.dictionary import NO_LABEL, Terms, longest_from_left
from lattice.tagging.labels import Labels
from lattice.tagging.manifest import EXPORTED
from lattice.tagging.predictions import Entities
from lattice.texts import Doubles, Ints, Longs, Mask, Texts, bounds_of, ranges

log = logging.getLogger(__name__)

_B, _M, _E, _S = 1, 2, 3, 4  # plus 4 x the label, a tag


class Rules:
    def __init__(self, always: Terms | None, never: Terms | None, labels: Labels) -> None:
        """The labels that only `always` has are added to `labels`."""
        self.always, self.never = always, never
        self.model_labels = len(labels.own)
        self._warned_of_overlap = False
        if always:
            self._always_labels = _numbers_for_always(always, labels)
        if never:
            self.bans = _bans_of_never(never, labels)
        if always and never:
            self._refuse_terms_in_both(always, never)

    def always_in(self, texts: Texts) -> Entities:
        """Every occurrence, by start and longest first, with its first label."""
        if not self.always:
            return Entities.empty()
        entities = self.always.find(texts)
        entities = entities.take(entities.label != NO_LABEL)
        is_new_span = np.diff(entities.start, prepend=-1) | np.diff(entities.end, prepend=-1) != 0
        entities = entities.take(is_new_span)
        return entities._replace(label=self._always_labels[entities.label])

    def warn_of_overlap(self, entities: Entities, taken: Ints) -> None:
        """Once, if a term loses to another that it crosses. Patterns cross things all the time."""
        if self._warned_of_overlap or not self.always or len(taken) == len(entities.start):
            return
        winner = taken[entities.start[taken].searchsorted(entities.start, "right") - 1]
        is_term = self.always.lexicon.entries.expressions.take(entities.entries).lengths == 0
        crosses = entities.end > entities.end[winner]
        if len(losers := np.flatnonzero(crosses & is_term & is_term[winner])):
            pair = entities.entries[[winner[losers[0]], losers[0]]]
            left, right = (self.always.describe(entry)[0] for entry in pair)
            message = f"{left!r} and {right!r} of {{always}} overlap in a text. "
            log.warning(Hint(message + "Wherever terms do, the left one wins.", always=...))
            self._warned_of_overlap = True

    def _refuse_terms_in_both(self, always: Terms, never: Terms) -> None:
        entries = always.lexicon.entries
        term, label, other = never.look_up(entries.terms, patterns=False)
        index, own = always.labels_of(entries.term_entries[term])
        first = own[index.searchsorted(np.arange(len(term)))]
        if len(both := np.flatnonzero(self.bans[label, self._always_labels[first]])):
            _, file, line = never.describe(other[both[0]])
            count = f"{len(np.unique(term[both])):,}"
            cause = f"terms in both {{always}} and {{never}}: {count}. One is "
            cause += repr(entries.terms.take(term[both[:1]]).strings()[0])
            _, always_file, _ = always.describe(entries.term_entries[term[both[0]]])
            hint = f"Remove each from this file or from {always_file}."
            if any(EXPORTED.holds(each.parent) for each in (file, always_file)):
                hint += " A built-in list cannot be edited: export the model again."
            raise LatticeError(Hint(cause, always=..., never=...), hint, file, line)


def _numbers_for_always(always: Terms, labels: Labels) -> Longs:
    """The tagger's number for each label of the files that some entry has first."""
    if len(bare := always.check_labels()):
        term, file, line = always.describe(bare[0])
        hint = Hint("Give each term of {always} a label, as in 兰州大学,ORG.", always=...)
        raise LatticeError(f"terms with no label: {len(bare):,}. One is {term!r}", hint, file, line)
    entries, names, known = always.lexicon.entries, always.lexicon.label_names, list(labels.own)
    entry, label = always.labels_of(np.arange(len(entries)))
    is_first = (np.diff(entry, prepend=-1) > 0) & (label != NO_LABEL)
    numbers = np.zeros(len(names), np.int64)
    for used in np.unique(label[is_first]).tolist():
        if not labels.numbers(names[used]):
            labels.own.append(names[used])
        numbers[used] = labels.numbers(names[used])[0]
    # A term's new label may be a slip, such as NAME for PER. Patterns are meant to bring their own.
    of_terms = np.unique(numbers[label[is_first & (entries.expressions.lengths[entry] == 0)]])
    if new := [labels.own[number] for number in of_terms if number >= len(known)]:
        message = f"{{always}} adds labels that only its own terms will get: {listed(new)}. "
        always.warn(Hint(f"{message}The tagger's own are {listed(known, most=20)}.", always=...))
    if left_out := [name for name in labels.own[len(known) :] if not labels.given_name(name)]:
        message = f"{{labels}} leaves out these labels of {{always}}: {listed(left_out)}."
        always.warn(Hint(message, labels=..., always=...))
    return numbers


def _bans_of_never(never: Terms, labels: Labels) -> Mask:
    """[the files' labels, the tagger's]. The last row, which is that of `NO_LABEL`, bans all."""
    names = never.lexicon.label_names
    bans = np.zeros((len(names) + 1, len(labels.own)), np.bool_)
    bans[NO_LABEL] = True
    for number, name in enumerate(names):
        bans[number, labels.numbers(name)] = True
    if unknown := [name for name, row in zip(names, bans, strict=False) if not row.any()]:
        message = "{never} has labels that the tagger never gives, so their rows do nothing: "
        message += f"{listed(unknown)}. The tagger's own are {listed(labels.own, most=20)}."
        never.warn(Hint(message, never=...))
    return bans


class RuleMatches:
    """What the rules say of some texts. A place counts on through all of them.

    A batch is given as its scores, the tags [B, n, K] that its characters may take (None for all),
    and its samples' places and lengths.
    """

    def __init__(self, rules: Rules, texts: Texts, first_entry: int) -> None:
        """The entries of `always` are numbered from `first_entry`."""
        self._rules, self._texts, self._first_entry = rules, texts, first_entry
        always = rules.always_in(texts)
        covered = self._covered(always)[0] | self._listed_as_never(always)[0]
        self._exceptions = self._span_keys(always.take(covered))  # that `never` makes to `always`
        self._always = always = always.take(~covered)
        rules.warn_of_overlap(always, taken := longest_from_left(always.start, always.end))
        self._forced = always.take(taken)  # the occurrences that are entities
        self._nesting: tuple[Mask, Mask] | None = None  # set by the first batch that nests

    def decode(
        self, scores: Scores, allowed: Mask | None, places: Ints, lengths: Ints
    ) -> ScoredSpans:
        """A batch's best entities of those that obey the rules."""
        scores, allowed = self._restricted(scores, allowed, places, lengths)
        spans = scores.entities(allowed)
        while self._rules.never and not self._nesting:
            banned, any_label = self._banned(_placed(spans, places))
            if not banned.any():
                break
            # Bar the characters of each banned entity, so that no piece of it is left.
            allowed = self._every_tag(lengths) if allowed is None else allowed
            sample, start, end, label, _ = spans.take(banned)
            tag_label = (np.arange(allowed.shape[2]) - 1) // 4
            barred = (tag_label == label[:, None]) | (any_label[banned, None] & (tag_label >= 0))
            size = end - start
            allowed[sample.repeat(size), ranges(start, size)] &= ~barred.repeat(size, 0)
            spans = scores.entities(allowed)
        return spans

    def uncertainty(
        self, scores: Scores, allowed: Mask | None, places: Ints, lengths: Ints
    ) -> Doubles:
        scores, allowed = self._restricted(scores, allowed, places, lengths)
        return scores.uncertainty(allowed)

    def longest_allowed(self, entities: Entities) -> Entities:
        """Of a dictionary's occurrences, the longest from the left that obey the rules."""
        entities = entities.take(~entities.overlapping(self._forced))
        banned, any_label = self._listed_as_never(entities)
        # A term that is banned for every label still takes its characters from other terms.
        competes = any_label | ~(banned | self._covered(entities)[0])
        entities, any_label = entities.take(competes), any_label[competes]
        taken = longest_from_left(entities.start, entities.end)
        return entities.take(taken[~any_label[taken]])

    def added_to(self, entities: Entities) -> Entities:
        """The entities of `always`, with those of the model that can stand beside them."""
        if not len(self._forced.start):
            return entities
        if not self._nesting:
            entities = entities.take(~entities.overlapping(self._forced))
        forced = self._forced._replace(entry=self._forced.entries + self._first_entry)
        return entities.joined(forced)

    def _listed_as_never(self, entities: Entities) -> tuple[Mask, Mask]:
        """Which are a term or match a pattern of `never`: for their label, and for every label."""
        banned, any_label = np.zeros((2, len(entities.start)), np.bool_)
        if self._rules.never and len(entities.start):
            size = entities.end - entities.start
            mentions = Texts(self._texts.codes[ranges(entities.start, size)], bounds_of(size))
            index, label, _ = self._rules.never.look_up(mentions)
            banned[index[self._rules.bans[label, entities.label[index]]]] = True
            any_label[index[label == NO_LABEL]] = True
        return banned, any_label

    def _covered(self, entities: Entities) -> tuple[Mask, Mask]:
        """Which lie within an occurrence of `never`: for their label, and for every label."""
        banned, any_label = np.zeros((2, len(entities.start)), np.bool_)
        for label in np.unique(self._never.label) if self._rules.never and len(banned) else ():
            covers = self._never.take(self._never.label == label)
            reach = np.maximum.accumulate(np.append(0, covers.end))
            within = reach[covers.start.searchsorted(entities.start, "right")] >= entities.end
            banned |= within & self._rules.bans[label, entities.label]
            any_label |= within & (label == NO_LABEL)
        return banned, any_label

    @cached_property
    def _never(self) -> Entities:
        return self._rules.never.find(self._texts) if self._rules.never else Entities.empty()

    def _banned(self, entities: Entities) -> tuple[Mask, Mask]:
        """Of a model's entities. It may not bring back a term of `always` that `never` covers."""
        banned, any_label = self._listed_as_never(entities)
        if len(self._exceptions):
            is_term = np.isin(self._span_keys(entities), self._exceptions)
            covered, covered_for_any = self._covered(entities)
            return banned | (is_term & covered), any_label | (is_term & covered_for_any)
        return banned, any_label

    def _span_keys(self, entities: Entities) -> Ints:
        return entities.start * (len(self._texts.codes) + 1) + entities.end

    def _restricted(
        self, scores: Scores, allowed: Mask | None, places: Ints, lengths: Ints
    ) -> tuple[Scores, Mask | None]:
        if not (isinstance(scores, SpanScores) and scores.nested):
            return scores, self._with_forced_tags(allowed, places, lengths)
        nesting = self._nesting or self._allow_nesting(scores.nests, scores.shares)

        def barred(spans: ScoredSpans) -> Mask:
            entities = _placed(spans, places)
            return self._banned(entities)[0] | _clashing(entities, self._forced, *nesting)

        return scores.without(barred), allowed

    def _with_forced_tags(self, allowed: Mask | None, places: Ints, lengths: Ints) -> Mask | None:
        """`allowed`, with one tag for each character of a forced entity.

        That tag is O if the sample has only part of the entity, or if the model lacks its label.
        """
        first = self._forced.end.searchsorted(places, "right")
        count = self._forced.start.searchsorted(places + lengths) - first
        if not count.any():
            return allowed
        sample = np.arange(len(places)).repeat(count)
        forced = self._forced.take(ranges(first, count))
        start = (forced.start - places[sample]).clip(min=0)
        size = np.minimum(forced.end - places[sample], lengths[sample]) - start
        bounds = bounds_of(size)
        role = np.full(bounds[-1], _M)
        role[bounds[1:] - 1] = _E
        role[bounds[:-1]] = np.where(size == 1, _S, _B)
        known = (size == forced.end - forced.start) & (forced.label < self._rules.model_labels)
        tag = np.where(known.repeat(size), 4 * forced.label.repeat(size) + role, 0)
        allowed = self._every_tag(lengths) if allowed is None else allowed
        only = tag[:, None] == np.arange(allowed.shape[2])
        allowed[sample.repeat(size), ranges(start, size)] = only
        return allowed

    def _every_tag(self, lengths: Ints) -> Mask:
        return np.ones((len(lengths), lengths.max(), 1 + 4 * self._rules.model_labels), np.bool_)

    def _allow_nesting(self, nests: Mask, shares: Mask) -> tuple[Mask, Mask]:
        """Force also the occurrences that lie inside another, where the model's entities may."""
        # Train says nothing of the labels that the rules add, so those may nest with any.
        added = 0, max(0, int(self._always.label.max(initial=0)) + 1 - len(nests))
        nests, shares = np.pad(nests, added, constant_values=True), np.pad(shares, added)
        taken = []
        around: list[tuple[int, int, int]] = []  # the end, label and entry of those taken
        columns = (each.tolist() for each in (*self._always[:3], self._always.entries))
        for number, (start, end, label, entry) in enumerate(zip(*columns, strict=True)):
            around = [each for each in around if each[0] > start]
            # The tail of a pattern's match is often a match too, but no entity of its own.
            if all(end <= stop and nests[outer, label] and entry != e for stop, outer, e in around):
                taken.append(number)
                around.append((end, label, entry))
        self._forced, self._nesting = self._always.take(np.array(taken, np.int64)), (nests, shares)
        return nests, shares


def _placed(spans: ScoredSpans, places: Ints) -> Entities:
    place = places[spans.sample]
    return Entities(place + spans.start, place + spans.end, spans.label, spans.score)


def _clashing(entities: Entities, forced: Entities, nests: Mask, shares: Mask) -> Mask:
    """Which cannot stand beside a forced entity. Each is paired with every one within reach."""
    reach = np.maximum.accumulate(forced.end)
    first = reach.searchsorted(entities.start, "right")
    count = (forced.start.searchsorted(entities.end) - first).clip(min=0)
    owner = np.arange(len(count)).repeat(count)
    span, term = entities.take(owner), forced.take(ranges(first, count))
    around = (span.start <= term.start) & (term.end <= span.end)
    inside = (term.start <= span.start) & (span.end <= term.end)
    pair = span.label, term.label
    fits = np.select(
        [around & inside, around, inside],
        [shares[pair], nests[pair], nests.T[pair]],
        term.end <= span.start,
    )
    return np.bincount(owner[~fits], minlength=len(count)) > 0
