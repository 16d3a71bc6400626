"""Text to entities, with a model or a dictionary, under the user's rules."""

import copy
import heapq
import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Self, TypeVar, overload

import numpy as np

from lattice import progress
from lattice.corpus import documents
from lattice.corpus.documents import Document
from lattice.dataset.samples import Word, matched_words
from lattice.errors import LatticeError, no_effect
from lattice.io.files import StrPath, sha256
from lattice.lexicon.arrays import digest
from lattice.lexicon.lexicon import Lexicon
from lattice.lexicon.sources import Paths, paths_of
from lattice.tagging.dictionary import Dictionary
from lattice.tagging.labels import LabelMap, Labels, Selection, Threshold
from lattice.tagging.manifest import EXPORTED, MODEL, is_exported
from lattice.tagging.network import Network
from lattice.tagging.options import TaggerOptions, is_dictionary, model_path
from lattice.tagging.predictions import Entities, PredictedEntity, Prediction, Predictions

log = logging.getLogger(__name__)

Item = TypeVar("Item", str, Document)


class Tagger:
    """A tagger, from `Tagger.load`. Call it on texts of any length."""

    def __init__(self, model: Network | Dictionary, options: TaggerOptions | None = None) -> None:
        options = options or TaggerOptions.of()
        self._model, self._options = model, options
        self._labels = Labels(model.labels, options.labels, options.built_in_names)
        self._rules = options.open_rules(self._labels)
        self._label_map = LabelMap(self._labels.renaming())
        self._file_hashes: list[str] = []
        self._thresholds = options.built_in_thresholds
        self._set_thresholds(options.threshold)

    @classmethod
    def load(
        cls,
        path: StrPath,
        *,
        device: str = "auto",
        gaz: Paths = (),
        always: Paths = (),
        never: Paths = (),
        threshold: Threshold = None,
        labels: Selection = None,
        link: Paths | None = None,
        inside_words: bool = False,
        **reading: Any,
    ) -> Self:
        """Open an exported model, `general` or a dictionary file; with `lattice_train.Tagger`,
        also a trained model's folder.

        The words of `gaz` join its lexicon, and those of `exclude` leave it, for this tagger only.
        The terms of `always` are always entities, and those of `never` never are; with
        `inside_words`, a term may begin or end inside a run of letters or digits.
        `threshold` is an entity's least probability: 0.7, or {"*": 0.7, "PER": 0.2}.
        `labels` are those to keep, with any new names: ["PER", "LOC=地点"].
        `link` is a dictionary whose nearest entry each entity gets.
        `reading` are `Lexicon.open`'s options for reading and folding those files.
        """
        path = model_path(path)
        dictionary = path if is_dictionary(path) else None
        options = TaggerOptions.of(
            dictionary,
            gaz=gaz,
            always=always,
            never=never,
            link=link,
            threshold=threshold,
            labels=labels,
            inside_words=inside_words,
            **reading,
        )
        files = [path for path in paths_of(reading.get("exclude") or ()) if path.is_file()]
        model: Network | Dictionary
        if dictionary:
            if device not in ("auto", "cpu"):
                log.warning(no_effect("device", "on a dictionary"))
            model = Dictionary(options.words.paths, **options.words.reading)
        elif is_exported(path):
            from lattice.tagging.onnx import load_network

            if device not in ("auto", "cpu"):
                log.warning(no_effect("device", "on an exported model, which runs on the CPU"))
            model, options = load_network(path, *options.words), options.with_built_in(path)
            files.append(path / EXPORTED.record)
        else:
            model = cls._open_trained(path, device, *options.words)
            files.append(path / MODEL.record)
        tagger = cls(model, options)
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
    def fingerprint(self) -> str:
        """A hash of the model with its lists and options. It changes whenever the output may."""
        rules = self._rules.fingerprints if self._rules else None
        choices = self._thresholds, self._labels.renaming(), self._options.inside_words
        return digest([self._file_hashes, self.lexicon.fingerprint, rules, *choices])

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
        rules = self._rules.matches(texts) if self._rules else None
        entities = self._model.entities(texts, rules)
        return self._predictions(texts, self._label_map(entities).ordered(self.labels))

    def _predictions(self, texts: list[str], entities: Entities) -> list[Prediction]:
        """Made a column at a time, since this is all the work that is done for each entity."""
        joined, starts, ends = "".join(texts), entities.start.tolist(), entities.end.tolist()
        mentions = [joined[start:end] for start, end in zip(starts, ends, strict=True)]
        firsts = [0, len(starts)]  # of each text's entities
        if len(texts) > 1:
            bounds = np.array([0, *accumulate(map(len, texts))])
            first = entities.start.searchsorted(bounds)
            origin, firsts = bounds[:-1].repeat(first[1:] - first[:-1]), first.tolist()
            starts, ends = (entities.start - origin).tolist(), (entities.end - origin).tolist()
        labels = map(self.labels.__getitem__, entities.label.tolist())
        found = tuple(map(PredictedEntity, starts, ends, labels, mentions, entities.score.tolist()))
        return list(map(Prediction, texts, [found[a:b] for a, b in pairwise(firsts)]))

    def least_sure(self, texts: Iterable[Item], count: int) -> list[Item]:
        """The `count` strings or documents that are most worth labelling, the least sure first.

        Only so many are held at a time. Blank texts and repeats are passed over.
        """
        if count < 1:
            raise LatticeError(f"count is {count}", "Give 1 or more.")
        if isinstance(model := self._model, Dictionary):
            hint = "Label some texts at random first, and train a model on them."
            raise LatticeError("a dictionary is equally sure of every text", hint, model.path)
        uncertainty = getattr(model, "uncertainty", None) or model.doubts
        best: dict[str, tuple[float, Any]] = {}
        with progress.task("Choosing") as advance:
            for chunk in _chunks([texts] if isinstance(texts, str) else texts, Document):
                new: dict[str, Any] = {}
                for item in chunk:
                    text = item if isinstance(item, str) else item.text
                    if text.strip() and text not in best:
                        new.setdefault(text, item)
                rules = self._rules.matches([*new]) if self._rules else None
                scores = uncertainty([*new], rules).tolist()
                best |= zip(new, zip(scores, new.values(), strict=True), strict=True)
                best = dict(heapq.nlargest(count, best.items(), key=lambda pair: pair[1][0]))
                advance(len(chunk))
        return [item for _, item in best.values()]

    def words(self, text: str) -> list[Word]:
        """The words that are matched in a text. A model first puts the text into its own forms."""
        if not isinstance(network := self._model, Network):
            return list(matched_words(self.lexicon, text))
        windows, lexicon = network.inputs.lattices([text]), self.lexicon
        shift = windows.offset.repeat(windows.word_bounds[1:] - windows.word_bounds[:-1])
        spans = zip((windows.head + shift).tolist(), (windows.tail + shift).tolist(), strict=True)
        labels = lexicon.labels(windows.row).named(lexicon.label_names)
        return [
            Word(text[h : t + 1], h, t).labelled(labels.get(i)) for i, (h, t) in enumerate(spans)
        ]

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


words_read = Tagger.words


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
