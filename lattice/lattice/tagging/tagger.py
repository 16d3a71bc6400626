"""Text to entities: cut it into samples, have a back end score them, and decode the scores."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol, overload

import numpy as np

from lattice.corpus.documents import Document
from lattice.errors import LatticeError
from lattice.lattices.lattices import Lattices
from lattice.lexicon.lexicon import Lexicon
from lattice.tagging.batching import chunks, cut_batches, sizes
from lattice.tagging.bridges import Bridges
from lattice.tagging.constraints import allowed_tags
from lattice.tagging.decoding import Found, Mask
from lattice.tagging.inputs import InputSpec
from lattice.tagging.predictions import PredictedEntity, Prediction, Predictions
from lattice.tagging.sentences import split
from lattice.texts import Ints


class Scores(Protocol):
    """A batch's scores, such as `TagScores`. Each kind knows how it is decoded."""

    def entities(self, allowed: Mask | None) -> Found:
        """The best entities whose BMES tags are all `allowed` [B, n, K]."""


class Backend(Protocol):
    batch_limits: tuple[int, int]  # the most samples and the highest cost, as for `cut_batches`

    def scores(self, lattices: Lattices, batches: Sequence[Ints]) -> Iterator[Scores]:
        """Score each batch of these samples in turn. `make_arrays` gives a network its input."""


class Tagger:
    """Call it on texts of any length."""

    def __init__(self, labels: Sequence[str], inputs: InputSpec, backend: Backend) -> None:
        self._labels, self._inputs, self._backend = tuple(labels), inputs, backend

    @property
    def labels(self) -> tuple[str, ...]:
        return self._labels

    @property
    def lexicon(self) -> Lexicon:
        return self._inputs.lexicon

    @overload
    def __call__(self, texts: str) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, texts: Iterable[str]) -> list[Prediction]: ...
    def __call__(self, texts: str | Iterable[str]) -> Prediction | list[Prediction]:
        """One prediction for each text, in order; for a lone string, its prediction."""
        if isinstance(texts, str):
            return self._tag([texts])[0]
        predictions = Predictions()
        for chunk in chunks(_documents(texts)):
            predictions += self._tag([document.text for document in chunk])
        return predictions

    def _tag(self, texts: list[str]) -> list[Prediction]:
        breaks = self._inputs.profile.breaks
        parts = [(doc, *part) for doc, text in enumerate(texts) for part in split(text, breaks)]
        found: list[list[PredictedEntity]] = [[] for _ in texts]
        if parts:
            columns = self._find([text for _, _, text in parts])
            for part, start, end, label, p in zip(*(c.tolist() for c in columns), strict=True):
                doc, offset, text = parts[part]
                place = offset + start, offset + end
                found[doc].append(PredictedEntity(*place, self._labels[label], text[start:end], p))
        return [Prediction(text, tuple(each)) for text, each in zip(texts, found, strict=True)]

    def _find(self, parts: list[str]) -> Found:
        """Each part's entities, in order. On the way, places count through all the parts."""
        samples = windows = self._inputs.lattices(parts)
        starts, joined = windows.texts.bounds[:-1], "".join(parts)
        if bridges := Bridges.over(windows, self._inputs.max_chars):
            spans = zip(bridges.start.tolist(), bridges.end.tolist(), strict=True)
            # Two halves of windows may hold a few more words than one window does.
            roomy = replace(self._inputs, max_tokens=2 * self._inputs.max_tokens)
            more = roomy.lattices([joined[start:end] for start, end in spans])
            samples = Lattices.join([windows, more])
            starts = np.append(starts, bridges.start[more.doc] + more.offset)

        columns = zip(*self._decode(samples), strict=True)
        sample, start, end, label, score = map(np.concatenate, columns)
        start, end = start + starts[sample], end + starts[sample]
        kept = start.argsort()
        if bridges:
            kept = kept[bridges.kept(start, end, sample >= len(windows), len(joined))[kept]]
        part_starts = starts[: len(windows)][windows.offset == 0]
        part = part_starts.searchsorted(start, "right") - 1
        found = part, start - part_starts[part], end - part_starts[part], label, score.round(4)
        return Found._make(column[kept] for column in found)

    def _decode(self, samples: Lattices) -> Iterator[Found]:
        batches = cut_batches(*sizes(samples), *self._backend.batch_limits)
        for chosen, scores in zip(batches, self._backend.scores(samples, batches), strict=True):
            texts = samples.texts.take(chosen)
            allowed = allowed_tags(texts, self._inputs.joined(texts), len(self._labels))
            found = scores.entities(allowed)
            yield found._replace(sample=chosen[found.sample].astype(np.int64))


class NotText(LatticeError, TypeError):
    """A tagger was given something other than strings."""


def _documents(texts: object) -> Iterator[Document]:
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
        if not isinstance(text, str):
            hint = 'Every text must be a string. For a missing one give "", as fillna("") does.'
            raise NotText(f"texts[{place}] is {_described(text)}, not a string", hint)
        yield Document(text)


def _described(value: object) -> str:
    named = value is None or isinstance(value, float)
    return f"{value} ({type(value).__name__})" if named else f"of type {type(value).__name__}"
