"""A model as a tagger: cut text into samples, have a back end score them, and decode the scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from lattice.dataset.lattices import Lattices
from lattice.decoding.scores import ScoredSpans, Scores, allowed_tags
from lattice.decoding.spans import SpanScores
from lattice.features.batches import cut_batches, sizes
from lattice.features.inputs import InputSpec
from lattice.features.sentences import split
from lattice.lexicon.lexicon import Lexicon
from lattice.tagging.nested_rules import NestedRuling
from lattice.tagging.overlaps import Bridges
from lattice.tagging.rules import Ruling, every_tag
from lattice.tagging.terms import Entities
from lattice.texts import Doubles, Ints, Longs, Mask, ranges


class Backend(Protocol):
    batch_limits: tuple[int, int]  # the most samples and the highest cost, as for `cut_batches`

    def scores(self, lattices: Lattices, batches: Sequence[Ints]) -> Iterator[Scores]:
        """Score each batch of these samples in turn. `make_arrays` gives a network its input."""


@dataclass(frozen=True)
class Network:
    labels: tuple[str, ...]
    inputs: InputSpec
    backend: Backend
    thresholds: Doubles | None = None  # by label, as for `Scores.with_thresholds`

    @property
    def lexicon(self) -> Lexicon:
        return self.inputs.lexicon

    def entities(self, texts: list[str], ruling: Ruling | None) -> Entities:
        parts, origins = self._parts(texts)
        if not parts:
            return ruling.held if ruling else Entities(origins, origins, origins, np.empty(0))
        samples = windows = self.inputs.lattices(parts)
        starts, part, joined = windows.texts.bounds[:-1], windows.doc, "".join(parts)
        shifts = origins[part] + windows.offset - starts  # from `joined` to places in the texts
        if bridges := Bridges.over(windows, self.inputs.max_chars):
            spans = zip(bridges.start.tolist(), bridges.end.tolist(), strict=True)
            # Two halves of windows may hold a few more words than one window does.
            roomy = replace(self.inputs, max_tokens=2 * self.inputs.max_tokens)
            more = roomy.lattices([joined[start:end] for start, end in spans])
            samples = Lattices.join([windows, more])
            shifts = np.append(shifts, shifts[starts.searchsorted(bridges.cut[more.doc])])
            starts = np.append(starts, bridges.start[more.doc] + more.offset)

        batches, places, lengths = [], starts + shifts, samples.texts.lengths
        for chosen, scores, allowed, nested in self._scored(samples, places, ruling):
            found = scores.entities(allowed)
            if ruling and not nested:
                where = places[chosen], lengths[chosen]
                found = self._without_banned(found, scores, allowed, *where, ruling)
            batches.append((chosen[found.sample], *found[1:]))
        columns = map(np.concatenate, zip(*batches, strict=True)) if batches[1:] else batches[0]
        sample, start, end, label, score = columns
        start, end = start + starts[sample], end + starts[sample]
        shift = shifts[sample]
        entities = Entities(start + shift, end + shift, label, score.round(4))
        if bridges:
            entities = entities.take(bridges.kept(start, end, sample >= len(windows), len(joined)))
        if nested:
            return entities.joined(nested.held)
        return ruling.with_held(entities) if ruling else entities

    def doubts(self, texts: list[str], ruling: Ruling | None) -> Doubles:
        parts, origins = self._parts(texts)
        totals = np.zeros(len(texts))
        if parts:
            windows = self.inputs.lattices(parts)
            places = origins[windows.doc] + windows.offset
            text = np.cumsum([len(text) for text in texts]).searchsorted(places, "right")
            for chosen, scores, allowed, _ in self._scored(windows, places, ruling):
                np.add.at(totals, text[chosen], scores.uncertainty(allowed)[: len(chosen)])
        return totals

    uncertainty = doubts

    def _parts(self, texts: list[str]) -> tuple[list[str], Longs]:
        """The lines or sentences that are tagged alone, and the place where each begins."""
        parts, origins, place = [], [], 0
        for text in texts:
            for offset, part in split(text, self.inputs.profile.breaks):
                parts.append(part)
                origins.append(place + offset)
            place += len(text)
        return parts, np.array(origins, np.int64)

    def _scored(
        self, samples: Lattices, places: Ints, ruling: Ruling | None
    ) -> Iterator[tuple[Ints, Scores, Mask | None, NestedRuling | None]]:
        """Each batch's samples, their scores, and the tags that their characters may take.

        Last come the rules of a model whose entities nest, which its scores already obey.
        """
        nested = None
        batches = cut_batches(*sizes(samples), *self.backend.batch_limits)
        for chosen, scores in zip(batches, self.backend.scores(samples, batches), strict=True):
            texts = samples.texts if len(samples) == 1 else samples.texts.take(chosen)
            allowed = allowed_tags(texts, self.inputs.no_edge(texts), len(self.labels))
            if self.thresholds is not None:
                scores = scores.with_thresholds(self.thresholds)
            if ruling and isinstance(scores, SpanScores) and scores.nested:
                nested = nested or NestedRuling(ruling, scores.nests, scores.shares)
                scores = nested.restricted(scores, places[chosen])
            elif ruling:
                allowed = ruling.holding(allowed, places[chosen], texts.lengths, len(self.labels))
            yield chosen, scores, allowed, nested

    def _without_banned(
        self,
        found: ScoredSpans,
        scores: Scores,
        allowed: Mask | None,
        places: Ints,
        lengths: Ints,
        ruling: Ruling,
    ) -> ScoredSpans:
        """Bar the characters of each banned entity, so no piece of it is left, and decode again."""
        label_of_tag = (np.arange(1 + 4 * len(self.labels)) - 1) // 4
        while True:
            sample, start, end, label, score = found
            place = places[sample]
            banned, wholly = ruling.banned(Entities(place + start, place + end, label, score))
            if not banned.any():
                return found
            barred = (label_of_tag == label[:, None]) | (wholly[:, None] & (label_of_tag >= 0))
            size = (end - start)[banned]
            allowed = every_tag(lengths, len(self.labels)) if allowed is None else allowed
            characters = sample[banned].repeat(size), ranges(start[banned], size)
            allowed[characters] &= ~barred[banned].repeat(size, 0)
            found = scores.entities(allowed)
