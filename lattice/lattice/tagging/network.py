"""A model as a tagger. `Network.entities` is the whole way from text to entities."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from lattice.dataset.lattices import Lattices
from lattice.dataset.windows import SENTENCE_END, punctuation_grades
from lattice.decoding.scores import Scores, allowed_tags
from lattice.features.batches import cut_batches, sizes
from lattice.features.inputs import InputSpec
from lattice.features.sentences import split_sentences
from lattice.lexicon.lexicon import Lexicon
from lattice.tagging.predictions import Entities
from lattice.tagging.rules import RuleMatches
from lattice.texts import Doubles, Ints, Longs, Mask, Texts, bounds_of, ranges


class Backend(Protocol):
    batch_limits: tuple[int, int]  # the most samples and the highest cost, as for `cut_batches`

    def scores(self, lattices: Lattices, batches: Sequence[Ints]) -> Iterator[Scores]:
        """Score each batch of these samples in turn. `Features` gives a network its input."""


@dataclass(frozen=True)
class Network:
    labels: tuple[str, ...]
    inputs: InputSpec
    backend: Backend
    thresholds: Doubles | None = None  # by label, as for `Scores.with_thresholds`
    floor: float = 0.0  # if above 0, the entities are all the spans this probable, and may overlap

    @property
    def lexicon(self) -> Lexicon:
        return self.inputs.lexicon

    def entities(self, texts: list[str], rules: RuleMatches | None) -> Entities:
        """In any order. A place counts on through all the texts, laid end to end."""
        inputs, whole = self.inputs, Texts.of(texts)

        # Split, normalise, and match words. A long sentence becomes several overlapping windows.
        sentences, starts = split_sentences(whole, inputs.profile.breaks)
        if not len(sentences):
            return rules.added_to(Entities.empty()) if rules else Entities.empty()
        samples = windows = inputs.match(inputs.normalizer(sentences), sentences)
        places = starts[windows.doc] + windows.offset
        if overlaps := Overlaps.over(windows, places, inputs.max_chars):
            more, more_places = overlaps.windows(whole, inputs)
            samples, places = Lattices.join([windows, more]), np.append(places, more_places)

        # Batch, score and decode.
        batches = []
        for chosen, scores, allowed in self._scored(samples):
            if self.floor:
                spans = scores.candidates(allowed, self.floor)
            elif rules:
                spans = rules.decode(scores, allowed, places[chosen], samples.texts.lengths[chosen])
            else:
                spans = scores.entities(allowed)
            batches.append((chosen[spans.sample], *spans[1:]))
        columns = map(np.concatenate, zip(*batches, strict=True)) if batches[1:] else batches[0]
        sample, start, end, label, score = columns
        entities = Entities(places[sample] + start, places[sample] + end, label, score.round(4))

        # Settle what two windows both saw, and add the terms that are always entities.
        if overlaps:
            entities = entities.take(overlaps.kept(entities, sample >= len(windows), whole))
        return rules.added_to(entities) if rules else entities

    def uncertainty(self, texts: list[str], rules: RuleMatches | None) -> Doubles:
        """For each text; higher is less sure."""
        whole, totals = Texts.of(texts), np.zeros(len(texts))
        sentences, starts = split_sentences(whole, self.inputs.profile.breaks)
        if not len(sentences):
            return totals
        windows = self.inputs.lattices(sentences)
        places, lengths = starts[windows.doc] + windows.offset, windows.texts.lengths
        text = whole.bounds.searchsorted(places, "right") - 1
        for chosen, scores, allowed in self._scored(windows):
            if rules:
                unsure = rules.uncertainty(scores, allowed, places[chosen], lengths[chosen])
            else:
                unsure = scores.uncertainty(allowed)
            np.add.at(totals, text[chosen], unsure[: len(chosen)])
        return totals

    def _scored(self, samples: Lattices) -> Iterator[tuple[Ints, Scores, Mask | None]]:
        """Each batch's samples, their scores, and the tags that their characters may take."""
        batches = cut_batches(*sizes(samples), *self.backend.batch_limits)
        barred = self.inputs.barred_edges(samples.texts)
        for chosen, scores in zip(batches, self.backend.scores(samples, batches), strict=True):
            if self.thresholds is not None:
                scores = scores.with_thresholds(self.thresholds)
            yield chosen, scores, allowed_tags(barred, samples.texts, chosen, len(self.labels))


@dataclass(frozen=True)
class Overlaps:
    """A window's edge inside a sentence may break an entity, so one more window is laid across it.

    These are the places of such cuts, and of the windows [start, end) around them.
    """

    start: Ints
    cut: Ints
    end: Ints

    @classmethod
    def over(cls, windows: Lattices, places: Longs, max_chars: int) -> "Overlaps | None":
        if not np.count_nonzero(windows.offset):
            return None
        texts = windows.texts
        grades = punctuation_grades(texts.codes, texts.lengths)[texts.bounds[:-1] - 1]
        covered = (windows.offset > 0) & (grades < SENTENCE_END)  # of each window's start
        shared = covered & np.roll(covered, -1)  # a window between two cuts gives half to each
        lent = np.minimum(texts.lengths >> shared, max_chars // 2)
        after = np.flatnonzero(covered & (lent > 0) & (np.roll(lent, 1) > 0))
        cut = places[after]
        return cls(cut - lent[after - 1], cut, cut + lent[after]) if len(cut) else None

    def windows(self, whole: Texts, inputs: InputSpec) -> tuple[Lattices, Longs]:
        """The samples across the cuts, and their places."""
        lengths = self.end - self.start
        texts = Texts(whole.codes[ranges(self.start, lengths)], bounds_of(lengths))
        # Two halves of windows may hold a few more words than one window does.
        windows = inputs.match(inputs.normalizer(texts), texts, 2 * inputs.max_tokens)
        return windows, self.start[windows.doc] + windows.offset

    def kept(self, entities: Entities, across: Mask, whole: Texts) -> Mask:
        """Which entities stand: near a cut those of the window `across` it, and elsewhere the rest.

        All of an entity that it gives counts as near, so those inside it come with it.
        """
        before, after = -((self.start - self.cut) // 4), -((self.cut - self.end) // 4)  # at least 1
        start, end, near = entities.start, entities.end, np.zeros(len(whole.codes), np.bool_)
        near[ranges(self.cut - before, before + after)] = True

        def touching() -> Mask:
            count = np.append(0, near.cumsum())
            return np.asarray(count[end] > count[start])

        taken = across & touching()
        near[ranges(start[taken], (end - start)[taken])] = True
        return np.asarray(across == touching())
