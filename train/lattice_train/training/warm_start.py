"""Start a run from a trained model, whose labels, vocabulary and lexicon may differ from ours."""

import logging
import re
from collections.abc import Container, Hashable, Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lattice.corpus.tags import tag_names
from lattice.dataset.dataset import Dataset
from lattice.decoding.nesting import SpanLimits
from lattice.errors import Hint, LatticeError
from lattice.features.inputs import InputSpec
from lattice.features.tokens import LENGTH_BUCKETS, RANK_BUCKETS
from lattice.features.vocabulary import FeatureVocab, Keys, ids_of
from lattice.lexicon.lexicon import Lexicon
from lattice.tagging.manifest import MODEL, ModelRecord
from lattice.texts import Ints
from lattice_train.backbones.pretrained import check_length
from lattice_train.models.base import Model
from lattice_train.serialization import load_model, stored_settings
from lattice_train.settings import InputSettings, NetworkSettings, Settings, recipe_names, resolve
from lattice_train.spec import ModelSpec

log = logging.getLogger(__name__)

# The settings that give the weights their meaning.
_FIXED = [
    *("architecture", "backbone", "size"),
    *(f.name for f in (*fields(NetworkSettings), *fields(InputSettings))),
]
_WORDS_COMPARED = 1000


def inherited(folder: Path) -> tuple[str, dict[str, Any]]:
    """A built-in recipe, and the changes to it that give this model's shape."""
    record = MODEL.load(folder, ModelRecord)
    recipe = record.training.recipe if record.training.recipe in recipe_names() else "flat"
    had = asdict(stored_settings(MODEL, folder, record.settings))
    usual = asdict(resolve(recipe, {}))
    # A decoder or a threshold that nobody chose is left to the recipe and the new data.
    chosen = [n for n in ("decoder", "threshold") if n in record.settings and had[n] != usual[n]]
    names = *_FIXED, "backbone_layers", "backbone_scale", *chosen
    return recipe, {name: had[name] for name in names}


class WarmStart:
    """Gives a new model weights with which it scores tags as that of `settings.init` does."""

    def __init__(self, settings: Settings, dataset: Dataset) -> None:
        self._settings, self._dataset, self._folder = settings, dataset, Path(settings.init)
        self._old, self._model = load_model(self._folder)
        self.kept_labels = self._old.labels if settings.keep_labels else ()
        self._check_settings(settings)
        if self._old.backbone:
            check_length(dataset, self._old.backbone, settings.init)

    def spec(self, vocab: FeatureVocab) -> ModelSpec:
        """With a place for each key of `vocab`, and each vector that the trained model learned."""
        settings, old = self._settings, self._keys(self._dataset.lexicon)
        both = [np.union1d(keys, old[name][old[name] >= 0]) for name, keys in vars(vocab).items()]
        spec = ModelSpec.for_dataset(
            self._dataset, settings, FeatureVocab(*both), None, self._old.backbone
        )
        self._check_inputs(spec.inputs)
        if not ((had := self._old.spans) and (new := spec.spans) and settings.keep_labels):
            return spec
        width = (
            new.width
            if settings.span_width
            else min(max(had.width, new.width), spec.inputs.max_chars)
        )
        nests, shares = sorted({*had.nests, *new.nests}), sorted({*had.shares, *new.shares})
        return replace(spec, spans=SpanLimits(width, tuple(nests), tuple(shares)))

    @torch.no_grad()
    def fill(self, spec: ModelSpec, model: Model, taught: Container[str]) -> None:
        """`taught` are the labels that the new model will see examples of."""
        old, places = self._model.state_dict(), self._places(spec)
        same_vectors = _same_vectors(self._old.inputs, spec.inputs)
        self._describe(spec, same_vectors, taught)
        for name, tensor in model.state_dict().items():
            part = re.sub(r"^members\.\d+\.", "", name)  # an ensemble's encoders are all alike
            if part.startswith(("labels.", "words.features.")):
                tensor.zero_()  # a new dictionary has no say at first
            if name not in old or (name.endswith((".mean", ".scale")) and not same_vectors):
                continue
            axes = next((axes for prefix, axes in places.items() if part.startswith(prefix)), {})
            _copy(old[name], tensor, axes)

    def _describe(self, spec: ModelSpec, same_vectors: bool, taught: Container[str]) -> None:
        """Say what is carried over. Refuse to keep a label in name only."""
        old = self._old
        added = ", ".join(label for label in spec.labels if label not in old.labels)
        log.info("Starting from %s%s.", self._folder, added and f", with the new labels {added}")
        losses = {}  # what the model loses, and how to avoid that
        if (decoder := old.settings.decoder) != spec.settings.decoder and (old.spans or spec.spans):
            keep = Hint("To keep it, use {settings}.", settings={"decoder": decoder})
            losses[f"its {decoder} decoder is replaced by one that starts at random"] = keep
        if not same_vectors:
            keep = Hint("To keep them, build the dataset with {gaz}.", gaz=str(self._folder))
            losses["its vectors are not the dataset's, so much is learned anew"] = keep
        absent = ", ".join(label for label in self.kept_labels if label not in taught)
        for loss, keep in losses.items():
            if absent:
                raise self._unfit(f"{loss}, and train has no {absent} to learn again", keep)
            log.warning(Hint(f"{self._folder}: {loss}. {keep.template}", **keep.options))
        if absent:
            log.info("Train has no entity of %s. The model keeps what it knows of them.", absent)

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
