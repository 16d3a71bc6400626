"""Gold entities in bulk, on their way from documents to the windows cut from them."""

from collections.abc import Sequence

import numpy as np

from lattice.corpus.documents import Spans
from lattice.corpus.tags import spans_to_ids
from lattice.texts import Ints, bounds_of

_B, _M, _E, _S = range(4)  # a tag's id is 1 + 4 * type + one of these


def window_spans(spans: Spans, document_bounds: Ints, window_bounds: Ints) -> Spans:
    """Each span goes to the window in which it starts, and may end beyond it."""
    start = spans.start + np.repeat(document_bounds[:-1], np.diff(spans.bounds))
    owned = np.searchsorted(start, window_bounds)
    start -= np.repeat(window_bounds[:-1], np.diff(owned))
    return Spans(owned, start, start + (spans.end - spans.start), spans.label, spans.labels)


def window_tags(spans: Spans, document_bounds: Ints, window_bounds: Ints) -> Ints:
    """Per character, its index in `tag_names(spans.labels)`.

    Each piece of an entity that a cut crosses is tagged as an entity, so that every window's tags
    are well formed.
    """
    ids = spans_to_ids(spans, document_bounds, spans.labels)
    for edge, changes in (
        (window_bounds[:-1], {_M: _B, _E: _S}),
        (window_bounds[1:] - 1, {_M: _E, _B: _S}),
    ):
        step = np.array([changes.get(place, place) - place for place in range(4)], np.int32)
        tagged = edge[ids[edge] > 0]
        ids[tagged] += step[(ids[tagged] - 1) % 4]
    return ids


def retagged(ids: Ints, types: Sequence[str], new_types: Sequence[str]) -> Ints:
    """Indexes in `tag_names(types)` as indexes in `tag_names(new_types)`."""
    first = 1 + 4 * _numbers(types, new_types)
    return np.append(0, first[:, None] + np.arange(4)).astype(np.int32).take(ids)


def join_spans(parts: Sequence[Spans]) -> Spans:
    labels = tuple(sorted({label for part in parts for label in part.labels}))
    return Spans(
        bounds_of(np.concatenate([np.diff(part.bounds) for part in parts])),
        np.concatenate([part.start for part in parts]),
        np.concatenate([part.end for part in parts]),
        np.concatenate([_numbers(part.labels, labels)[part.label] for part in parts]),
        labels,
    )


def _numbers(types: Sequence[str], among: Sequence[str]) -> Ints:
    """Each type's place in `among`. One that no span has may be missing there."""
    places = {name: place for place, name in enumerate(among)}
    return np.array([places.get(name, 0) for name in types], np.int64)
