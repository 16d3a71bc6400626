"""Text to entities, with a model or a dictionary, under the user's rules."""

import heapq
import logging
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar, overload

from lattice import progress
from lattice.corpus.documents import Document, chunks
from lattice.dataset.samples import Word, matched_words
from lattice.errors import LatticeError, no_effect
from lattice.io.files import StrPath
from lattice.lexicon.lexicon import Lexicon
from lattice.lexicon.sources import Paths, paths_of
from lattice.tagging.dictionary import Dictionary
from lattice.tagging.loading import RuleFiles, is_dictionary, open_rules, shared_out
from lattice.tagging.manifest import is_exported
from lattice.tagging.network import Network
from lattice.tagging.predictions import PredictedEntity, Prediction, Predictions
from lattice.tagging.rules import Always, Never, Rules, Ruling
from lattice.tagging.terms import Entities
from lattice.texts import Doubles

log = logging.getLogger(__name__)

Item = TypeVar("Item", str, Document)


class Finder(Protocol):
    """A `Network` or a `Dictionary`."""

    @property
    def labels(self) -> tuple[str, ...]: ...
    @property
    def lexicon(self) -> Lexicon: ...

    def entities(self, texts: list[str], ruling: Ruling | None) -> Entities:
        """In any order, and as the ruling demands."""

    def doubts(self, texts: list[str], ruling: Ruling | None) -> Doubles:
        """For each text; higher is less sure."""


class Tagger:
    """A tagger, from `Tagger.load`. Call it on texts of any length."""

    def __init__(
        self, finder: Finder, always: Always | None = None, never: Never | None = None
    ) -> None:
        self._finder, self._labels = finder, (always or finder).labels
        self._rules = Rules(always, never) if always or never else None

    @classmethod
    def load(
        cls,
        path: StrPath,
        *,
        device: str = "auto",
        gaz: Paths = (),
        always: Paths = (),
        never: Paths = (),
        **reading: Any,
    ) -> Self:
        """Open an exported model or a dictionary file; with `lattice_train.Tagger`, also a trained
        model's folder.

        The words of `gaz` join its lexicon, and those of `exclude` leave it, for this tagger only.
        The terms of `always` are always entities, and those of `never` never are. `reading` are
        `Lexicon.open`'s options for reading and folding those files.
        """
        path, always, never = Path(path), paths_of(always), paths_of(never)
        own = [path] if is_dictionary(path) else []
        words = [*own, *paths_of(gaz)]
        for_words, *for_rules = shared_out([words, always, never], reading, bool(own))
        rules = list(map(RuleFiles, (always, never), for_rules))
        finder: Finder
        if own:
            if device not in ("auto", "cpu"):
                log.warning(no_effect("device", "on a dictionary"))
            finder = Dictionary(words, **for_words)
        elif is_exported(path):
            from lattice.tagging import onnx as exported

            if device not in ("auto", "cpu"):
                log.warning(no_effect("device", "on an exported model, which runs on the CPU"))
            finder = exported.load_network(path, words, for_words)
            rules = exported.with_built_in(path, rules)
        else:
            finder = cls._open_model(path, device, words, for_words)
        return cls(finder, *open_rules(finder.labels, *rules))

    @staticmethod
    def _open_model(folder: Path, device: str, gaz: Paths, reading: dict[str, Any]) -> Finder:
        hint = (
            "Open it with `lattice_train.Tagger.load`, which takes the same arguments, or make a "
            "folder that needs no torch with `lattice export`."
        )
        raise LatticeError("a trained model needs torch", hint, folder)

    @property
    def labels(self) -> tuple[str, ...]:
        return self._labels

    @property
    def lexicon(self) -> Lexicon:
        return self._finder.lexicon

    @overload
    def __call__(self, texts: str) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, texts: Iterable[str]) -> list[Prediction]: ...
    def __call__(self, texts: str | Iterable[str]) -> Prediction | list[Prediction]:
        """One prediction for each text, in order; for a lone string, its prediction."""
        if isinstance(texts, str):
            return self._tag([texts])[0]
        predictions = Predictions()
        for chunk in chunks(map(Document, _checked(texts, str))):
            predictions += self._tag([document.text for document in chunk])
        return predictions

    def least_sure(self, texts: Iterable[Item], count: int) -> list[Item]:
        """The `count` strings or documents that are most worth labelling, the least sure first.

        Only so many are held at a time. Blank texts and repeats are passed over.
        """
        if count < 1:
            raise LatticeError(f"count is {count}", "Give 1 or more.")
        self._finder.doubts([], None)  # a dictionary refuses before any input is read
        items = _checked([texts] if isinstance(texts, str) else texts, str, Document)
        # A string travels as a document's id, so that it comes back as it was given.
        documents = (Document(i if isinstance(i, str) else i.text, id=i) for i in items)
        best: dict[str, tuple[float, Document]] = {}
        with progress.task("Choosing") as advance:
            for chunk in chunks(documents):
                new: dict[str, Document] = {}
                for document in chunk:
                    if document.text.strip() and document.text not in best:
                        new.setdefault(document.text, document)
                doubts: Doubles = self._finder.doubts([*new], self._ruling([*new]))
                ranked = [*best.values(), *zip(doubts.tolist(), new.values(), strict=True)]
                kept = heapq.nlargest(count, ranked, key=lambda pair: pair[0])
                best = {pair[1].text: pair for pair in kept}
                advance(len(chunk))
        return [document.id for _, document in best.values()]

    def _ruling(self, texts: list[str]) -> Ruling | None:
        return self._rules.over(texts) if self._rules else None

    def _tag(self, texts: list[str]) -> list[Prediction]:
        found = self._finder.entities(texts, self._ruling(texts)).ordered(self._labels)
        bounds = [0, *accumulate(map(len, texts))]
        rows, labels = list(zip(*(column.tolist() for column in found), strict=True)), self._labels
        owned = pairwise(found.start.searchsorted(bounds).tolist())
        predictions = []
        for text, origin, (first, last) in zip(texts, bounds, owned, strict=False):
            entities = []
            for start, end, label, score in rows[first:last]:
                start, end = start - origin, end - origin
                entities.append(PredictedEntity(start, end, labels[label], text[start:end], score))
            predictions.append(Prediction(text, tuple(entities)))
        return predictions


def words_read(tagger: Tagger, text: str) -> list[Word]:
    """The words that a tagger matches in a text. A model first puts the text into its own forms."""
    if not isinstance(network := tagger._finder, Network):
        return list(matched_words(tagger.lexicon, text))
    windows, lexicon = network.inputs.lattices([text]), tagger.lexicon
    shift = windows.offset.repeat(windows.word_bounds[1:] - windows.word_bounds[:-1])
    spans = zip((windows.head + shift).tolist(), (windows.tail + shift).tolist(), strict=True)
    labels = lexicon.labels(windows.row).named(lexicon.label_names)
    return [Word(text[h : t + 1], h, t).labelled(labels.get(i)) for i, (h, t) in enumerate(spans)]


class NotText(LatticeError, TypeError):
    """A tagger was given something other than strings."""


def _checked(texts: object, *kinds: type) -> Iterator[Any]:
    # Iterating over a table or a dict would give its column names, and those would be tagged.
    is_table = isinstance(texts, Mapping) or hasattr(texts, "columns")
    if is_table or isinstance(texts, bytes | bytearray) or not isinstance(texts, Iterable):
        hint = (
            'Give its column of text, as in tagger(table["text"]).'
            if is_table
            else "Give a string, or a list of strings."
        )
        raise NotText(f"texts is {_described(texts)}", hint)
    for place, text in enumerate(texts):
        if not isinstance(text, kinds):
            hint = 'Every text must be a string. For a missing one give "", as fillna("") does.'
            raise NotText(f"texts[{place}] is {_described(text)}, not a string", hint)
        yield text


def _described(value: object) -> str:
    named = value is None or isinstance(value, float)
    return f"{value} ({type(value).__name__})" if named else f"of type {type(value).__name__}"
