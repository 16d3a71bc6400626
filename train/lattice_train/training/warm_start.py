"""Start a run from a trained model, whose labels, vocabulary and lexicon may differ from ours."""

import logging
from collections.abc import Hashable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lattice.corpus.tags import tag_names
from lattice.dataset.dataset import Dataset
from lattice.errors import Hint, LatticeError
from lattice.features.inputs import InputSpec
from lattice.features.tokens import LENGTH_BUCKETS, RANK_BUCKETS
from lattice.features.vocabulary import FeatureVocab, Keys, ids_of
from lattice.lexicon.lexicon import Lexicon
from lattice.tagging.manifest import MODEL, WEIGHTS, ModelRecord
from lattice.texts import Ints
from lattice_train.backbones.fit import check_length
from lattice_train.models.base import Model
from lattice_train.serialization import load_model, stored_settings
from lattice_train.settings import InputSettings, NetworkSettings, Settings, recipe_names, resolve
from lattice_train.spec import ModelSpec

log = logging.getLogger(__name__)

# The settings that give the weights their meaning, and those that a run only takes over.
_FIXED = [
    *("architecture", "backbone", "size"),
    *(f.name for f in (*fields(NetworkSettings), *fields(InputSettings))),
]
_INHERITED = [*_FIXED, "decoder", "threshold", "backbone_layers", "backbone_scale"]
_WORDS_COMPARED = 1000


def weights_fingerprint(folder: Path) -> str:
    return MODEL.load(folder, ModelRecord).sha256[WEIGHTS]


def inherited(folder: Path) -> tuple[str, dict[str, Any]]:
    """A built-in recipe, and the changes to it that give this model's shape."""
    record = MODEL.load(folder, ModelRecord)
    recipe = record.training.recipe if record.training.recipe in recipe_names() else "flat"
    had, usual = vars(stored_settings(MODEL, folder, record.settings)), vars(resolve(recipe, {}))
    if "threshold" not in record.settings:  # nobody chose it
        had = had | {"threshold": usual["threshold"]}
    return recipe, {name: had[name] for name in _INHERITED if had[name] != usual[name]}


class WarmStart:
    """Gives a new model weights with which it scores tags as the trained one in `folder` does."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._old, self._model = load_model(folder)

    def spec(self, dataset: Dataset, settings: Settings, vocab: FeatureVocab) -> ModelSpec:
        """With a place for each key of `vocab`, and each vector that the trained model learned."""
        self._check_settings(settings)
        if self._old.backbone:
            check_length(dataset, self._old.backbone, settings.init)
        old = self._keys(dataset.lexicon)
        both = [np.union1d(keys, old[name][old[name] >= 0]) for name, keys in vars(vocab).items()]
        spec = ModelSpec.draw(dataset, settings, FeatureVocab(*both), None, self._old.backbone)
        self._check_inputs(spec.inputs)
        return spec

    @torch.no_grad()
    def fill(self, spec: ModelSpec, model: Model) -> None:
        old, places = self._model.state_dict(), self._places(spec)
        same_vectors = _same_vectors(self._old.inputs, spec.inputs)
        for name, tensor in model.state_dict().items():
            if name.startswith(("labels.", "words.features.")):
                tensor.zero_()  # a new dictionary has no say at first
            if name not in old or (name.endswith((".mean", ".scale")) and not same_vectors):
                continue
            axes = next((axes for prefix, axes in places.items() if name.startswith(prefix)), {})
            _copy(old[name], tensor, axes)

    def describe(self, spec: ModelSpec) -> None:
        added = ", ".join(label for label in spec.labels if label not in self._old.labels)
        log.info("Starting from %s%s.", self._folder, added and f", with the new labels {added}")
        if lost := ", ".join(label for label in self._old.labels if label not in spec.labels):
            log.warning("Train has no entity of %s, so the new model will not find any.", lost)
        self._describe_decoder(spec)
        if not _same_vectors(self._old.inputs, spec.inputs):
            log.warning("The vectors are not those of %s, so much is learned anew.", self._folder)

    def _describe_decoder(self, spec: ModelSpec) -> None:
        old, new = self._old.spans, spec.spans
        had = self._old.settings.decoder
        if had != spec.settings.decoder and (old or new):
            message = f"Its {had} decoder is replaced by one that starts at random. "
            log.warning(Hint(message + "To keep it, use {settings}.", settings={"decoder": had}))
        elif old and new:
            pairs = [f"{b} inside {a}" for a, b in old.nests if (a, b) not in new.nests]
            shared = {*map(frozenset, new.shares)}
            pairs += [f"{a} that is also {b}" for a, b in old.shares if {a, b} not in shared]
            if pairs:
                log.warning("Train has no %s, so the new model will find none.", ", ".join(pairs))
            if new.width < old.width:
                message = f"Its entities had up to {old.width} characters, and now {new.width}. "
                keep = {"span_width": old.width}
                log.warning(Hint(message + "To keep the longer, use {settings}.", settings=keep))

    def _check_settings(self, settings: Settings) -> None:
        for name in _FIXED:
            had, asked = getattr(self._old.settings, name), getattr(settings, name)
            if had != asked:
                hint = Hint("Leave out {recipe} and that setting, to keep the model's.", recipe=...)
                raise self._unfit(f"its {name} is {had!r}, and this run's is {asked!r}", hint)

    def _check_inputs(self, new: InputSpec) -> None:
        old = self._old.inputs
        for (kind, had), asked in zip(_widths(old).items(), _widths(new).values(), strict=True):
            if had != asked:
                cause = f"its {kind} vectors have {had} values, and this dataset's have {asked}"
                message = "Build the dataset with its lexicon first, as in {gaz}."
                raise self._unfit(cause, Hint(message, gaz=str(self._folder)))
        if old.vocabulary and new.vocabulary and old.vocabulary.tokens != new.vocabulary.tokens:
            hint = Hint("Build the dataset with {vocab}.", vocab=str(self._folder / "vocab.txt"))
            raise self._unfit("its backbone has another vocabulary than this dataset", hint)

    def _unfit(self, cause: str, hint: str) -> LatticeError:
        return LatticeError(f"cannot start from this model: {cause}", hint, self._folder)

    def _keys(self, lexicon: Lexicon) -> dict[str, Keys]:
        """The trained vocabulary, with each word as its row in `lexicon`, or -1."""
        old = self._old.inputs
        words = lexicon.rows(old.lexicon.words(old.feature_vocab.words))
        return vars(old.feature_vocab) | {"words": words.astype(np.int64)}

    def _places(self, spec: ModelSpec) -> dict[str, dict[int, Ints]]:
        """By the start of a tensor's name, then by axis: where each entry was, or -1."""
        old, new = self._old.inputs, spec.inputs
        rows = {}
        for name, keys in self._keys(new.lexicon).items():
            known = getattr(new.feature_vocab, name)
            rows[name] = np.zeros(1 + len(known), np.int64)  # a new key had the shared vector
            rows[name][ids_of(keys[keys >= 0], known)] = 1 + np.flatnonzero(keys >= 0)
        tags = _among(tag_names(spec.labels), tag_names(self._old.labels))
        labels = _among(spec.labels, self._old.labels)
        widths = [each.spans.width if each.spans else 0 for each in (self._old, spec)]
        joint = spec.settings.decoder == "joint"
        of_tags, of_spans = ("decoder.tags.", "decoder.spans.") if joint else ("decoder.",) * 2
        return {
            "characters.characters.table.": {0: rows["characters"]},
            "characters.bigrams.table.": {0: rows["bigrams"]},
            "words.words.table.": {0: rows["words"]},
            "words.features.": {1: _among(_feature_names(new), _feature_names(old))},
            "labels.": {1: _among(new.word_labels, old.word_labels)},
            f"{of_tags}crf.transitions": {0: tags, 1: tags},
            f"{of_tags}crf.": {0: tags},
            f"{of_tags}projection.": {0: tags},
            f"{of_spans}ends.": {},
            f"{of_spans}word_input.": {},
            f"{of_spans}widths": {0: labels, 1: _among(range(widths[1]), range(widths[0]))},
            of_spans: {0: labels},
        }


def _copy(old: Tensor, new: Tensor, axes: dict[int, Ints]) -> None:
    """Copy the entries that both have."""
    had = torch.tensor(True)
    for axis, places in axes.items():
        index = torch.from_numpy(places)
        old = old.index_select(axis, index.clamp(min=0))
        had = had & (index >= 0).view(-1, *[1] * (new.ndim - axis - 1))
    new.copy_(torch.where(had, old, new))


def _among(new: Sequence[Hashable], old: Sequence[Hashable]) -> Ints:
    places = {key: place for place, key in enumerate(old)}
    return np.array([places.get(key, -1) for key in new], np.int64)


def _feature_names(inputs: InputSpec) -> list[Hashable]:
    """The columns of `Batch.features`. A file is known by its name, and its turn among those."""
    names = [source.name for source in inputs.sources]
    sources = [(name, names[:turn].count(name)) for turn, name in enumerate(names)]
    return [*range(LENGTH_BUCKETS + RANK_BUCKETS), *sources, "likelihood"]


def _widths(inputs: InputSpec) -> dict[str, int]:
    words = inputs.lexicon if inputs.uses_words else None
    tables = {"word": words, "character": inputs.char_vectors, "bigram": inputs.bigram_vectors}
    return {kind: 0 if table is None else table.dim for kind, table in tables.items()}


def _same_vectors(old: InputSpec, new: InputSpec) -> bool:
    """Whether most of the words that the model knows, and both lexicons hold, have one vector."""
    if old.lexicon.dim != new.lexicon.dim:
        return False
    before = old.feature_vocab.words[:_WORDS_COMPARED]
    now = new.lexicon.rows(old.lexicon.words(before))
    vectors = old.lexicon.vectors(before[now >= 0]), new.lexicon.vectors(now[now >= 0])
    same = np.isclose(*vectors, atol=1e-3).all(1)
    return bool(2 * same.sum() >= same.size)
