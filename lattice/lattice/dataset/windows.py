"""Windows: where a document too long for one sample is cut, and what becomes of its gold."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from lattice.characters import CLOSERS, SENTENCE_ENDS
from lattice.corpus.documents import Spans
from lattice.corpus.tags import flatten, spans_to_ids
from lattice.texts import Ints, Texts, ranges

# How good a place is for a cut, worst first. A window ends at the last of the best in its reach.
# The grades below ANYWHERE are for cuts inside entities.
ANYWHERE, SPACE, COMMA, SENTENCE_END = range(8, 12)
_CLOSER = 12  # not a grade: a closing quote or bracket takes the grade of the mark before it
_MARKS = {
    SPACE: " \t\u3000",
    COMMA: "，、；：,;:､",
    SENTENCE_END: SENTENCE_ENDS + ".…\n",
    _CLOSER: CLOSERS,
}
_B, _M, _E, _S = range(4)  # a tag's id is 1 + 4 * label + one of these


def find_cuts(
    texts: Texts,
    long: Ints,
    heads: Ints,
    tails: Ints,
    max_chars: int,
    max_tokens: int,
    keep_whole: Spans | None = None,
) -> NDArray[np.int64]:
    """Where in `texts.codes` to cut the texts that `long` lists, ascending.

    `heads` (ascending) and `tails` place the matched words in `texts.codes` too. A span of
    `keep_whole` is cut only if no window could hold it, and then where it spares the most others.
    """
    lengths = texts.lengths
    grades = np.empty(len(texts.codes), np.uint8)  # per character, of a cut just after it
    inside = ranges(texts.bounds[long], lengths[long])
    grades[inside] = punctuation_grades(texts.codes[inside], lengths[long])
    if keep_whole is not None:
        _protect(grades, texts, keep_whole)
    searchable = grades.tobytes()

    def cuts(start: int, stop: int) -> Iterator[int]:
        while (end := _reach(start, stop, heads, tails, max_chars, max_tokens)) < stop:
            for grade in range(SENTENCE_END, -1, -1):
                if (last := searchable.rfind(grade, start, end)) >= 0:
                    break
            start = last + 1
            yield start

    spans = zip(texts.bounds[long].tolist(), texts.bounds[long + 1].tolist(), strict=True)
    return np.fromiter((cut for span in spans for cut in cuts(*span)), np.int64)


def _reach(start: int, stop: int, heads: Ints, tails: Ints, max_chars: int, max_tokens: int) -> int:
    """The furthest that a window from `start` may end."""
    length = min(stop - start, max_chars, max_tokens)
    first, last = heads.searchsorted((start, start + length)).tolist()
    if length + last - first <= max_tokens:
        return start + length
    # Per character, the tokens that taking it adds: itself, and the words that end on it.
    added = 1 + np.bincount(tails[first:last] - start, minlength=length)[:length]
    return start + int(added.cumsum().searchsorted(max_tokens, side="right"))


def punctuation_grades(codes: Ints, lengths: Ints) -> NDArray[np.uint8]:
    """Per character of texts laid end to end, the grade of a cut just after it."""
    grades = _grade_table().take(codes, mode="clip")
    marks = np.flatnonzero(grades > SPACE)
    if not len(marks):
        return grades
    ends_text = np.zeros(len(codes), np.bool_)
    ends_text[np.cumsum(lengths) - 1] = True

    # A run of marks, such as ？！”, is cut only at its end, with the best grade in it.
    last = np.append(np.diff(marks) > 1, True) | ends_text[marks]
    first = np.flatnonzero(np.append(True, last[:-1]))
    own = np.where(grades[marks] == _CLOSER, ANYWHERE, grades[marks])
    grades[marks] = ANYWHERE
    ends = marks[last]
    grades[ends] = np.maximum.reduceat(own, first)

    # 3.14, 1,000, 12:30 and example.com hold no punctuation.
    following = codes.take(ends + 1, mode="clip")
    in_word = np.isin(codes[ends], list(b".,:")) & (following > 0x20) & (following < 0x7F)
    grades[ends[in_word]] = ANYWHERE
    return grades


@cache
def _grade_table() -> NDArray[np.uint8]:
    table = np.full(0x10000, ANYWHERE, np.uint8)
    for grade, marks in _MARKS.items():
        table[list(map(ord, marks))] = grade
    return table


def _protect(grades: NDArray[np.uint8], texts: Texts, spans: Spans) -> None:
    """A cut loses a grade for each entity that it breaks, and two for one that has tags."""
    start = spans.start + np.repeat(texts.bounds[:-1], np.diff(spans.bounds))
    cuts_inside = spans.end - spans.start - 1
    weight = 1 + flatten(spans)
    broken = np.bincount(ranges(start.repeat(weight), cuts_inside.repeat(weight)))
    inside = np.flatnonzero(broken)
    grades[inside] = ANYWHERE - broken[inside].clip(max=ANYWHERE)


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
