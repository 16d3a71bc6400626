"""Samples as arrays: windows of documents, and the lexicon words in each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lattice.corpus.documents import Spans
from lattice.dataset.windows import find_cuts
from lattice.texts import Floats, Ints, Texts, bounds_of, ranges

if TYPE_CHECKING:
    from lattice.lexicon.matching.trie import Matches


class Matcher(Protocol):
    """A `Lexicon` or a `Gazetteer`."""

    def match_batch(self, texts: Texts, /) -> "Matches": ...


@dataclass(frozen=True)
class Lattices:
    """Samples in document order. Words are named by lexicon row, so no dataset is needed."""

    texts: Texts  # one text a sample
    doc: Ints  # each sample's document
    offset: Ints  # where in that document the sample starts
    word_bounds: Ints  # sample i owns the words from word_bounds[i] to word_bounds[i + 1]
    head: Ints  # per word, within its sample: by head, and longest first within a head
    tail: Ints
    row: Ints
    label_ids: Ints | None = None  # per character, beside texts.codes
    # [samples, train's labels, in the order of their tags]: whether the sample's file has it.
    # Where it does not, the tag O may hide an entity of that label. None if every label is known.
    known_labels: NDArray[np.bool_] | None = None
    # Every entity that starts in a sample, nested or not. Labels are in the order of their tags.
    entities: Spans | None = None
    probabilities: Floats | None = None  # beside `entities`, if they are a teacher's and not gold

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, indices: Ints | Sequence[int] | slice) -> "Lattices":
        """These samples, in this order. A slice must have both ends, and gives views."""
        chosen = indices if isinstance(indices, slice) else np.asarray(indices, np.int64)
        chars, char_bounds = _runs(self.texts.bounds, chosen)
        words, word_bounds = _runs(self.word_bounds, chosen)
        entities, probabilities = self.entities, self.probabilities
        if entities is not None:
            owned, bounds = _runs(entities.bounds, chosen)
            columns = entities.start[owned], entities.end[owned], entities.label[owned]
            entities = Spans(bounds, *columns, entities.labels)
            probabilities = None if probabilities is None else probabilities[owned]
        return Lattices(
            Texts(self.texts.codes[chars], char_bounds),
            self.doc[chosen],
            self.offset[chosen],
            word_bounds,
            self.head[words],
            self.tail[words],
            self.row[words],
            None if self.label_ids is None else self.label_ids[chars],
            None if self.known_labels is None else self.known_labels[chosen],
            entities,
            probabilities,
        )

    @classmethod
    def join(cls, parts: Sequence["Lattices"]) -> "Lattices":
        """One or more parts, end to end. `doc` is left as it is."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            Texts.joined(part.texts for part in parts),
            np.concatenate([part.doc for part in parts]),
            np.concatenate([part.offset for part in parts]),
            bounds_of(np.concatenate([np.diff(part.word_bounds) for part in parts])),
            np.concatenate([part.head for part in parts]),
            np.concatenate([part.tail for part in parts]),
            np.concatenate([part.row for part in parts]),
            _joined([part.label_ids for part in parts]),
            _joined([part.known_labels for part in parts]),
            _joined_spans([part.entities for part in parts]),
            _joined([part.probabilities for part in parts]),
        )


def _joined(arrays: list[NDArray[Any] | None]) -> NDArray[Any] | None:
    present = [array for array in arrays if array is not None]
    return np.concatenate(present) if len(present) == len(arrays) else None


def _joined_spans(parts: list[Spans | None]) -> Spans | None:
    if len(present := [part for part in parts if part is not None]) < len(parts):
        return None
    columns = [(np.diff(part.bounds), part.start, part.end, part.label) for part in present]
    counts, start, end, label = map(np.concatenate, zip(*columns, strict=True))
    return Spans(bounds_of(counts), start, end, label, present[0].labels)


def _runs(bounds: Ints, chosen: Ints | slice) -> tuple[Ints | slice, NDArray[np.int64]]:
    """The entries that the chosen samples own, and their bounds when laid end to end."""
    if isinstance(chosen, slice):
        own = bounds[chosen.start : chosen.stop + 1].astype(np.int64)
        return slice(own[0], own[-1]), own - own[0]
    starts = bounds[:-1][chosen]
    lengths = bounds[1:][chosen] - starts
    return ranges(starts, lengths), bounds_of(lengths)


def make_lattices(
    texts: Texts,
    lexicon: Matcher,
    *,
    max_chars: int,
    max_tokens: int,
    keep_whole: Spans | None = None,
) -> Lattices:
    return cut_lattices(texts, lexicon.match_batch(texts), max_chars, max_tokens, keep_whole)


def cut_lattices(
    texts: Texts,
    matches: "Matches",
    max_chars: int,
    max_tokens: int,
    keep_whole: Spans | None = None,
) -> Lattices:
    """Cut the long texts into windows. An empty text gives no sample.

    The samples' `texts.codes` is the array that was given. A word that a cut crosses is in neither
    window.
    """
    head, tail, row = matches.head, matches.tail, matches.row
    lengths = texts.lengths
    word_bounds = matches.text_index.searchsorted(np.arange(len(texts) + 1, dtype=np.int32))
    n_words = word_bounds[1:] - word_bounds[:-1]
    [long] = ((lengths > max_chars) | (lengths + n_words > max_tokens)).nonzero()
    if not len(long) and lengths.all():
        doc = np.arange(len(texts))
        return Lattices(texts, doc, doc * 0, word_bounds, head, tail, row)

    text_start = np.repeat(texts.bounds[:-1], n_words)
    heads, tails = text_start + head, text_start + tail  # in texts.codes
    cuts = find_cuts(texts, long, heads, tails, max_chars, max_tokens, keep_whole)
    starts = np.sort(np.concatenate([texts.bounds[:-1][lengths > 0], cuts]))
    bounds = np.append(starts, len(texts.codes))
    doc = np.searchsorted(texts.bounds, starts, side="right") - 1
    offset = starts - texts.bounds[doc]

    word_bounds = np.searchsorted(heads, bounds)
    n_words = np.diff(word_bounds)
    whole = tails < np.repeat(bounds[1:], n_words)
    word_bounds -= np.searchsorted(np.flatnonzero(~whole), word_bounds)
    shift = np.repeat(offset.astype(np.int32), n_words)
    words = (head - shift)[whole], (tail - shift)[whole], row[whole]
    return Lattices(Texts(texts.codes, bounds), doc, offset, word_bounds, *words)
