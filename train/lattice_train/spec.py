"""Everything that defines a model, apart from its weights."""

from dataclasses import dataclass

from lattice.dataset.dataset import Dataset
from lattice.decoding.nesting import Nesting, SpanLimits
from lattice.features.inputs import InputSpec
from lattice.features.profile import TextProfile
from lattice.features.tokens import feature_labels
from lattice.features.vocabulary import FeatureVocab
from lattice_train.backbones.config import MARKERS, BackboneConfig
from lattice_train.backbones.pretrained import Pretrained, check_fit
from lattice_train.backbones.scratch import sized_for
from lattice_train.settings import Settings


@dataclass(frozen=True)
class ModelSpec:
    settings: Settings
    labels: tuple[str, ...]  # of the entities in train
    inputs: InputSpec
    backbone: BackboneConfig | None
    spans: SpanLimits | None = None  # if the decoder is `span` or `joint`

    @classmethod
    def for_dataset(
        cls,
        dataset: Dataset,
        settings: Settings,
        seen: FeatureVocab,
        pretrained: Pretrained | None,
        backbone: BackboneConfig | None = None,  # a trained model's, in place of a new one
    ) -> "ModelSpec":
        backbone = backbone or _backbone(dataset, settings, pretrained)
        max_chars = dataset.max_chars
        if backbone and backbone.max_positions:
            max_chars = min(max_chars, backbone.max_positions - MARKERS)
        reads_labels = settings.lexicon and settings.features and settings.model == "flat"
        inputs = InputSpec(
            dataset.lexicon,
            dataset.lexicon.sources,
            seen,
            max_chars,
            dataset.max_tokens,
            dataset.vocabulary if backbone else None,
            uses_words=settings.lexicon,
            uses_char_vectors=settings.char_vectors,
            profile=TextProfile.measure(map(dataset.lattices, dataset.shards("train"))),
            word_labels=feature_labels(dataset.lexicon) if reads_labels else (),
        )
        spans = None
        if settings.decoder in ("span", "joint"):
            nesting = train_nesting(dataset)
            spans = nesting.limits(min(settings.span_width, max_chars))
            if settings.decoder == "joint" and not nesting.matters:
                spans = SpanLimits(spans.width)  # as flat as the CRF that it stands in for
        return cls(settings, dataset.entity_types("train"), inputs, backbone, spans)


def train_nesting(dataset: Dataset) -> Nesting:
    return Nesting(map(dataset.lattices, dataset.shards("train")))


def _backbone(
    dataset: Dataset, settings: Settings, pretrained: Pretrained | None
) -> BackboneConfig | None:
    if settings.architecture == "none":
        return None
    if pretrained:
        check_fit(dataset, pretrained, settings.architecture, settings.backbone)
        return pretrained.config
    return sized_for(dataset, settings)
