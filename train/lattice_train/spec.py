"""Everything that defines a model, apart from its weights."""

from dataclasses import dataclass, replace
from functools import cached_property

from lattice.dataset.dataset import Dataset
from lattice.errors import LatticeError
from lattice.lattices.lattices import Lattices, make_lattices
from lattice.lattices.vocabulary import Vocabulary
from lattice.lexicon.lexicon import Lexicon, Source
from lattice.lexicon.vectors.tables import VectorTable
from lattice.tagging.feature_vocab import FeatureVocab
from lattice.tagging.features import WordFeatures
from lattice.texts import Texts
from lattice_train.backbones.config import BackboneConfig
from lattice_train.backbones.pretrained import Pretrained
from lattice_train.settings import Settings

_MARKERS = 2  # [CLS] and [SEP]


@dataclass(frozen=True)
class ModelSpec:
    settings: Settings
    types: tuple[str, ...]  # of the entities in train
    max_chars: int
    max_tokens: int
    seen: FeatureVocab
    lexicon: Lexicon
    sources: tuple[Source, ...]  # the lexicon's at training; more may be added to it later
    backbone: BackboneConfig | None
    vocabulary: Vocabulary | None  # the backbone's

    @classmethod
    def draw(
        cls, dataset: Dataset, settings: Settings, seen: FeatureVocab, checkpoint: Pretrained | None
    ) -> "ModelSpec":
        backbone = _backbone(dataset, settings, checkpoint)
        max_chars = dataset.max_chars
        if backbone and backbone.max_positions:
            max_chars = min(max_chars, backbone.max_positions - _MARKERS)
        return cls(
            settings,
            dataset.entity_types("train"),
            max_chars,
            dataset.max_tokens,
            seen,
            dataset.lexicon,
            dataset.lexicon.sources,
            backbone,
            dataset.vocabulary if backbone else None,
        )

    @property
    def char_vectors(self) -> VectorTable | None:
        return self.lexicon.characters if self.settings.char_vectors else None

    @property
    def bigram_vectors(self) -> VectorTable | None:
        return self.lexicon.bigrams if self.settings.char_vectors else None

    @cached_property
    def word_features(self) -> WordFeatures:
        return WordFeatures(self.lexicon, self.sources)

    def lattices(self, texts: list[str]) -> Lattices:
        """Match and cut new text."""
        limits = {"max_chars": self.max_chars, "max_tokens": self.max_tokens}
        return make_lattices(Texts.of(texts), self.lexicon, keep_whole=None, **limits)


def _backbone(
    dataset: Dataset, settings: Settings, checkpoint: Pretrained | None
) -> BackboneConfig | None:
    if settings.architecture == "none":
        return None
    if checkpoint:
        _check_fit(dataset, settings, checkpoint)
        return checkpoint.config
    config = BackboneConfig.sized(settings.architecture, settings.size, len(dataset.vocabulary))
    if config.max_positions and config.max_positions < dataset.max_chars + _MARKERS:
        return replace(config, max_positions=dataset.max_chars + _MARKERS)
    return config


def _check_fit(dataset: Dataset, settings: Settings, checkpoint: Pretrained) -> None:
    config, ours, name = checkpoint.config, dataset.vocabulary.tokens, settings.backbone
    if config.architecture != settings.architecture:
        cause = f"this is a {config.architecture} checkpoint, not a {settings.architecture} one"
        hint = f"Use --recipe {config.architecture} or --recipe {config.architecture}-flat."
        raise LatticeError(cause, hint, name)

    theirs = checkpoint.vocabulary
    hint = f"Build the dataset again with --vocab {checkpoint.weights.with_name('vocab.txt')}"
    if theirs is None:
        hint = "Put the vocab.txt that it was trained with in its folder."
        raise LatticeError("this backbone has no vocab.txt to check the dataset's by", hint, name)
    if len(theirs) != len(ours) or config.vocab_size < len(ours):
        size = min(len(theirs), config.vocab_size)
        cause = f"its vocabulary has {size:,} entries, and the dataset's has {len(ours):,}"
        raise LatticeError(cause, hint, name)
    for line, (their, our) in enumerate(zip(theirs, ours, strict=True), 1):
        # Other entries are never fed to it, and releases of one vocabulary differ in them.
        if their != our and (len(our) == 1 or our in ("[UNK]", "[CLS]", "[SEP]")):
            cause = f"its vocabulary is not the dataset's: line {line} is {their!r}, not {our!r}"
            raise LatticeError(cause, hint, name)

    longest = dataset.longest("train")[0]
    if config.max_positions and longest > (limit := config.max_positions - _MARKERS):
        cause = f"this backbone reads up to {limit} characters, and a sample has {longest}"
        raise LatticeError(cause, f"Build the dataset again with --max-chars {limit}.", name)
