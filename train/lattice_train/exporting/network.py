"""A whole model as a graph: its encoder, and then its decoder's logits."""

from typing import cast

import numpy as np
import torch
from torch import Tensor

from lattice.errors import LatticeError
from lattice.texts import Ints
from lattice_train.exporting import backbones, flat, inputs
from lattice_train.exporting.graph import Graph, Value
from lattice_train.exporting.inputs import Feed
from lattice_train.models.backbone import BackboneAlone, InlineWordsModel
from lattice_train.models.base import Model
from lattice_train.models.bilstm import BiLSTMModel
from lattice_train.models.flat import Flat
from lattice_train.models.inputs import WordInput
from lattice_train.nn.decoders.base import Decoder
from lattice_train.nn.decoders.span import IMPOSSIBLE, JointDecoder, SpanDecoder
from lattice_train.nn.decoders.tags import TagDecoder
from lattice_train.spec import ModelSpec


@torch.no_grad()
def word_basis(spec: ModelSpec, model: Model) -> Tensor:
    """Orthonormal rows [k, dim] that span all that the model reads of a word's vector."""
    lexicon = spec.inputs.lexicon
    if not spec.inputs.uses_words:
        return torch.zeros(0, lexicon.dim)
    # minmax scales a vector by its extreme values, so it needs them all.
    if isinstance(model, Flat) and model.words and lexicon.normalize != "minmax":
        layers = (cast(WordInput, each.words).projection.linear for each in model.encoders)
        weight = torch.cat([layer.weight[:, : lexicon.dim] for layer in layers])
        if len(weight) < lexicon.dim:
            left, _, right = torch.linalg.svd(weight.double(), full_matrices=False)
            basis: Tensor = (left @ right).float()  # spreads a vector evenly, which suits 8 bits
            return basis
    return torch.eye(lexicon.dim)


@torch.no_grad()
def onnx_model(spec: ModelSpec, model: Model, basis: Tensor, word_ids: Ints, int8: bool) -> bytes:
    """`word_ids` are the rows of the model's own table of words that are kept."""
    feed = Feed(Graph(int8, threaded=bool(model.backbone)), spec.inputs, basis, word_ids)
    states = _backbone_states(feed, model)
    each = [_logits(feed, model.decoder, *_encoded(feed, e, states)) for e in model.encoders]
    return feed.graph.serialized(feed.graph.op("Mean", *each) if each[1:] else each[0])


def _logits(feed: Feed, decoder: Decoder, characters: Value, words: Value | None) -> Value:
    """As `Decoder.forward`."""
    if isinstance(decoder, JointDecoder):
        odds = _span_logits(feed, decoder.spans, characters, words).reshape(0, 0, -1)
        return characters.through(decoder.tags.projection).join(odds, axis=2)
    if isinstance(decoder, SpanDecoder):
        return _span_logits(feed, decoder, characters, words)
    assert isinstance(decoder, TagDecoder)
    return characters.through(decoder.projection)


def _backbone_states(feed: Feed, model: Model) -> Value | None:
    if not (backbone := model.backbone):
        return None
    words = None
    if isinstance(model, InlineWordsModel) and backbone.inline and feed.inputs.uses_words:
        projection = inputs.word_map(feed, model.words, backbone.inline.projection)
        words = feed.word_vectors.linear(*projection)
    return backbones.states(feed, backbone, model.settings.backbone_layers, words)


def _encoded(feed: Feed, model: Model, states: Value | None) -> tuple[Value, Value | None]:
    """As `Model.encode`."""
    if isinstance(model, BackboneAlone) and states:
        return states, None
    if not isinstance(model, Flat | BiLSTMModel):
        raise LatticeError(f"the model {model.settings.model!r} cannot be exported")
    words, pool = None, model.pool if isinstance(model, Flat) else None
    bias = pool.linear.bias if pool else torch.zeros(())
    characters = inputs.characters(feed, model.characters, states, bias)
    if isinstance(model, Flat) and model.words:
        words = inputs.words(feed, model.words)
        if model.labels:
            characters, words = inputs.with_labels(feed, model.labels, characters, words)
        if pool:
            characters = inputs.with_pooled(feed, pool, characters, words)
    if isinstance(model, BiLSTMModel):
        return flat.recurrent(feed, model.recurrent, characters), None
    if model.recurrent:
        characters = flat.recurrent(feed, model.recurrent, characters) * 2.0
    if model.lattice:
        characters = flat.lattice(feed, model.lattice, characters, words)
    return characters, words


def _span_logits(feed: Feed, decoder: SpanDecoder, states: Value, words: Value | None) -> Value:
    """As `SpanDecoder.forward`."""
    (labels, reach), rank = decoder.widths.shape, decoder.biaffine.shape[1]
    places = feed.places.unsqueeze(1) + np.arange(reach)

    def ahead(values: Value, padding: float = 0.0) -> Value:
        return values.op("Pad", [0, reach], padding, [1]).take(places, axis=1)

    ends = states.through(decoder.ends)
    starts = ends.slice(2, 0, rank).linear(decoder.biaffine.permute(1, 2, 0).flatten(1).T)
    logits = ahead(ends.slice(2, rank, 2 * rank)) @ starts.reshape(0, 0, rank, labels)
    costs = (states.through(decoder.inside) + 2.0).op("Neg").op("Softplus")
    running = costs.op("CumSum", 1)
    first = states.through(decoder.first) + running - costs
    last = states.through(decoder.last) - running
    last = (feed.places < feed.ends).unsqueeze(2).op("Where", last, IMPOSSIBLE)
    logits = logits + ahead(last, IMPOSSIBLE) + (first.unsqueeze(2) + decoder.widths.T)
    if not (words and decoder.word_input and decoder.word):
        return logits

    edges = (states.op("GatherND", at.unsqueeze(2), batch_dims=1) for at in (feed.head, feed.tail))
    said = words.join(*edges, axis=2).through(decoder.word_input).op("Relu").through(decoder.word)
    said *= (feed.real_words & (feed.reach < reach)).cast(np.float32).unsqueeze(2)
    cells = feed.head * reach + feed.reach.op("Min", reach - 1)
    cells = cells.unsqueeze(2).op("Expand", [labels])
    added = logits.reshape(0, -1, labels).op(
        "ScatterElements", cells, said, axis=1, reduction="add"
    )
    return added.reshape(0, -1, reach, labels)
