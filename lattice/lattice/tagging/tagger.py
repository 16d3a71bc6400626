"""Text to entities, with a model or a dictionary, under the user's rules."""

import copy
import heapq
import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar, overload

import numpy as np

from lattice import progress
from lattice.corpus import documents
from lattice.corpus.documents import Document
from lattice.dataset.samples import Word, matched_words
from lattice.errors import LatticeError, no_effect
from lattice.features.sentences import unwrap
from lattice.io.files import StrPath, sha256
from lattice.lexicon.arrays import digest
from lattice.lexicon.lexicon import Lexicon
from lattice.lexicon.sources import Paths, paths_of
from lattice.tagging.dictionary import Dictionary
from lattice.tagging.labels import LabelMap, Labels, Threshold
from lattice.tagging.manifest import EXPORTED, MODEL, is_exported
from lattice.tagging.network import Network
from lattice.tagging.options import TaggerOptions, is_dictionary, model_path
from lattice.tagging.predictions import Entities, Prediction, Predictions, predictions_of
from lattice.tagging.rules import RuleMatches
from lattice.texts import Texts

log = logging.getLogger(__name__)

Item = TypeVar("Item", str, Document)


class Tagger:
    """A tagger, from `Tagger.load`. Call it on texts of any length."""

    def __init__(self, model: Network | Dictionary, options: TaggerOptions | None = None) -> None:
        options = options or TaggerOptions.of()
        self._model, self._options = model, options
        self._labels = Labels(model.labels, options.labels, options.built_in_names)
        self._rules = options.open_rules(self._labels)
        # The lists whose entries give entities their ids. Their entries are numbered in turn.
        own = model.terms if isinstance(model, Dictionary) else None
        always = self._rules.always if self._rules else None
        self._term_lists = [terms for terms in (own, always) if terms]
        self._first_of_always = len(own.lexicon.entries) if own else 0
        self._label_map = LabelMap(self._labels.renaming())
        self._linker = options.open_linker()
        self._file_hashes: list[str] = []
        self._thresholds = options.built_in_thresholds
        self._set_thresholds(options.threshold)

    @classmethod
    def load(cls, path: StrPath, *, device: str = "auto", **options: Any) -> Self:
        """Open an exported model, `general` or a dictionary file; with `lattice_train.Tagger`,
        also a trained model's folder. The `options` are:

        The words of `gaz` join its lexicon, and those of `exclude` leave it, for this tagger only.
        The terms of `always` are always entities, and those of `never` never are; with
        `inside_words`, a term may begin or end inside a run of letters or digits.
        `threshold` is an entity's least probability: 0.7, or {"*": 0.7, "PER": 0.2}.
        `labels` are those to keep, with any new names: ["PER", "LOC=地点"].
        `link` is a dictionary whose nearest entry each entity gets.
        The others are `Lexicon.open`'s, for reading and folding those files.
        """
        path = model_path(path)
        dictionary = path if is_dictionary(path) else None
        chosen = TaggerOptions.of(dictionary, **options)
        files = [file for file in paths_of(options.get("exclude") or ()) if file.is_file()]
        if device not in ("auto", "cpu") and (dictionary or is_exported(path)):
            log.warning(no_effect("device", "on a dictionary or an export, which run on the CPU"))
        model: Network | Dictionary
        if dictionary:
            model = Dictionary(chosen.words.paths, chosen.inside_words, **chosen.words.reading)
        elif is_exported(path):
            from lattice.tagging.onnx import load_network

            model, chosen = load_network(path, *chosen.words), chosen.with_built_in(path)
            files.append(path / EXPORTED.record)
        else:
            model = cls._open_trained(path, device, *chosen.words)
            files.append(path / MODEL.record)
        if options.get("inside_words") and not (
            dictionary or chosen.always.paths or chosen.never.paths
        ):
            log.warning(no_effect("inside_words", "on a model without rules"))
        tagger = cls(model, chosen)
        tagger._file_hashes = list(map(sha256, files))  # a record holds its folder's hashes
        return tagger

    @staticmethod
    def _open_trained(folder: Path, device: str, gaz: Paths, reading: dict[str, Any]) -> Network:
        hint = (
            "Open it with `lattice_train.Tagger.load`, which takes the same arguments, or make a "
            "folder that needs no torch with `lattice export`."
        )
        raise LatticeError("a trained model needs torch", hint, folder)

    @property
    def labels(self) -> tuple[str, ...]:
        return self._label_map.names

    @property
    def lexicon(self) -> Lexicon:
        return self._model.lexicon

    @property
    def has_ids(self) -> bool:
        """Whether an entity may have an `id` or a `name`."""
        return bool(self._linker) or any(terms.named.any() for terms in self._term_lists)

    @property
    def fingerprint(self) -> str:
        """A hash of the model with its lists and options. It changes whenever the output may."""
        always, never = (self._rules.always, self._rules.never) if self._rules else (None, None)
        lists = [each and each.lexicon.fingerprint for each in (always, never, self._linker)]
        choices = self._thresholds, self._labels.renaming(), self._options.inside_words
        return digest([self._file_hashes, self.lexicon.fingerprint, lists, *choices])

    @overload
    def __call__(self, texts: str) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, texts: Iterable[str]) -> list[Prediction]: ...
    def __call__(self, texts: str | Iterable[str]) -> Prediction | list[Prediction]:
        """One prediction for each text, in order; for a lone string, its prediction."""
        if isinstance(texts, str):
            return self._tag([texts])[0]
        predictions = Predictions()
        for chunk in _chunks(texts):
            predictions += self._tag(chunk)
        return predictions

    def _tag(self, texts: list[str]) -> list[Prediction]:
        """Join wrapped lines, match the rules, run the model, choose the labels, and link."""
        whole, places = unwrap(texts)
        entities = self._model.entities(whole, self._rule_matches(whole))
        entities = self._label_map(entities).ordered(self.labels)
        mentions = entities.mentions(whole)
        labels = list(map(self.labels.__getitem__, entities.label.tolist()))
        links = self._links(entities, mentions, labels) if self._term_lists or self._linker else []
        if places is not None:  # back to the user's own characters
            start, end = places[entities.start], places[entities.end - 1] + 1
            entities = entities._replace(start=start, end=end)
            mentions = entities.mentions(texts)
        return predictions_of(texts, entities, labels, mentions, links)

    def _rule_matches(self, texts: list[str]) -> RuleMatches | None:
        if not self._rules:
            return None
        return RuleMatches(self._rules, Texts.of(texts), self._first_of_always)

    def _links(self, entities: Entities, mentions: list[str], labels: list[str]) -> list[list[Any]]:
        """The ids, names and link scores. An entity that was found with an id is not linked."""
        ids, names, scores = columns = np.full((3, len(mentions)), None)
        number = entities.entries
        for terms in self._term_lists:
            entries = terms.lexicon.entries
            own = np.flatnonzero((number >= 0) & (number < len(entries)))
            if len(own := own[terms.named[number[own]]]):
                for column, values in ((ids, entries.ids), (names, entries.names)):
                    column[own] = [value or None for value in values.take(number[own]).strings()]
            number = number - len(entries)
        if self._linker:
            asked = [i for i, own_id in enumerate(ids.tolist()) if own_id is None]
            links = self._linker([mentions[i] for i in asked], labels=[labels[i] for i in asked])
            for i, nearest in zip(asked, links, strict=True):
                if nearest:
                    ids[i], names[i], scores[i] = nearest[0]
        return list(columns.tolist())

    def least_sure(self, texts: Iterable[Item], count: int) -> list[Item]:
        """The `count` strings or documents that are most worth labelling, the least sure first.

        Only so many are held at a time. Blank texts and repeats are passed over.
        """
        if count < 1:
            raise LatticeError(f"count is {count}", "Give 1 or more.")
        if isinstance(model := self._model, Dictionary):
            hint = "Label some texts at random first, and train a model on them."
            cause = "a dictionary is equally sure of every text"
            raise LatticeError(cause, hint, model.terms.paths[0])
        best: dict[str, tuple[float, Any]] = {}
        with progress.task("Choosing") as advance:
            for chunk in _chunks([texts] if isinstance(texts, str) else texts, Document):
                new: dict[str, Any] = {}
                for item in chunk:
                    text = item if isinstance(item, str) else item.text
                    if text.strip() and text not in best:
                        new.setdefault(text, item)
                whole, _ = unwrap([*new])
                scores = model.uncertainty(whole, self._rule_matches(whole)).tolist()
                best |= zip(new, zip(scores, new.values(), strict=True), strict=True)
                best = dict(heapq.nlargest(count, best.items(), key=lambda pair: pair[1][0]))
                advance(len(chunk))
        return [item for _, item in best.values()]

    def words(self, text: str) -> list[Word]:
        """The words that are matched in a text. A model first puts the text into its own forms."""
        if isinstance(self._model, Dictionary):
            return list(matched_words(self.lexicon, text))
        windows, lexicon = self._model.inputs.lattices([text]), self.lexicon
        shift = windows.offset.repeat(np.diff(windows.word_bounds))
        spans = zip((windows.head + shift).tolist(), (windows.tail + shift).tolist(), strict=True)
        labels = lexicon.labels(windows.row).named(lexicon.label_names)
        return [
            Word(text[h : t + 1], h, t, labels=labels.get(i, ())) for i, (h, t) in enumerate(spans)
        ]

    def scored_as(self, gold_label: str) -> str | None:
        """The name that a gold label is scored by, or None if `labels` leaves it out."""
        if gold_label in self.labels or not self._labels.selects:
            return gold_label
        numbers = self._labels.numbers(gold_label)
        return self._labels.given_name(self._labels.own[numbers[0]]) if numbers else None

    def with_threshold(self, threshold: Threshold) -> Self:
        """A tagger that shares everything else with this one."""
        tagger = copy.copy(self)
        tagger._set_thresholds(threshold)
        return tagger

    def _set_thresholds(self, threshold: Threshold) -> None:
        given = self._labels.thresholds(threshold)
        if isinstance(self._model, Dictionary):
            if given:
                log.warning(no_effect("threshold", "on a dictionary, whose every score is 1"))
        elif thresholds := self._thresholds | given:
            by_number = np.array([thresholds.get(label, np.nan) for label in self._model.labels])
            self._model, self._thresholds = replace(self._model, thresholds=by_number), thresholds


def _chunks(texts: object, *other_kinds: type) -> Iterator[list[Any]]:
    """About `CHUNK` characters at a time. Only strings and those other kinds are taken."""
    # Iterating over a table or a dict would give its column names, and those would be tagged.
    if isinstance(texts, Mapping) or hasattr(texts, "columns"):
        hint = 'Give its column of text, as in tagger(table["text"]).'
        raise LatticeError(f"texts is {_described(texts)}", hint)
    if isinstance(texts, bytes | bytearray) or not isinstance(texts, Iterable):
        raise LatticeError(f"texts is {_described(texts)}", "Give a string, or a list of strings.")
    chunk: list[Any] = []
    room = documents.CHUNK
    for place, item in enumerate(texts):
        if isinstance(item, str):
            room -= len(item) + 1
        elif isinstance(item, other_kinds):
            room -= len(item.text) + 1  # type: ignore[attr-defined]
        else:
            hint = 'Every text must be a string. For a missing one give "", as fillna("") does.'
            raise LatticeError(f"texts[{place}] is {_described(item)}, not a string", hint)
        chunk.append(item)
        if room <= 0:
            yield chunk
            chunk, room = [], documents.CHUNK
    if chunk:
        yield chunk


def _described(value: object) -> str:
    named = value is None or isinstance(value, float)
    return f"{value} ({type(value).__name__})" if named else f"of type {type(value).__name__}"
