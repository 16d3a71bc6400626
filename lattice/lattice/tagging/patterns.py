"""Where regular expressions match, by RE2, in time that grows no faster than the text."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import re2

from lattice.characters import LETTER, classes, half_width
from lattice.lexicon.matching.folding import Folding
from lattice.texts import Longs, Mask, Texts

# Characters. One search is linear, but may read to the end of the text to find a short match. So
# each search is shown only twice this many.
LONGEST_MATCH = 500
_MEMORY = 1 << 28  # bytes that RE2 may take for its automata, which it builds as it needs them


class Patterns:
    """A pattern is tried on the text as it is written, and on the text as `folding` makes it."""

    def __init__(self, expressions: Sequence[str], folding: Folding) -> None:
        self._expressions, self._given_folding = expressions, folding
        self._folding = replace(folding, lowercase=False, fold_digits=False)
        first, longest = (_options(folding.lowercase, each) for each in (False, True))
        self._first = [re2.compile(each, first) for each in expressions]
        self._longest = [re2.compile(each, longest) for each in expressions]
        # One pass over a text says which patterns are in it at all.
        self._anywhere, self._whole = re2.Set.SearchSet(first), re2.Set.FullMatchSet(first)
        for together in (self._anywhere, self._whole):
            for expression in expressions:
                together.Add(expression)
            together.Compile()

    def __reduce__(self) -> tuple[type["Patterns"], tuple[Sequence[str], Folding]]:
        return Patterns, (self._expressions, self._given_folding)

    def occurrences(self, texts: Texts, no_edge: Mask) -> Longs:
        """[matches, 3]: the start, the end and the pattern of its match at every place.

        No match begins or ends at a place that `no_edge` [characters + 1] marks.
        """
        spans = set()
        for index, text in self._encoded(texts):
            if not (numbers := self._anywhere.Match(text)):
                continue
            origin = int(texts.bounds[index])
            offsets = np.flatnonzero(np.frombuffer(text + b"\0", np.uint8) >> 6 != 0b10).tolist()
            barred = no_edge[origin : origin + len(offsets)].tolist()
            for number in numbers:
                for start, end in self._matches(number, text, offsets, barred):
                    spans.add((origin + start, origin + end, number))
        return np.array(sorted(spans), np.int64).reshape(-1, 3)

    def full_matches(self, mentions: Texts) -> Longs:
        """[matches, 2]: a mention, and a pattern that matches all of it."""
        pairs = [
            (i, n) for i, text in self._encoded(mentions) for n in self._whole.Match(text) or ()
        ]
        return np.array(pairs, np.int64).reshape(-1, 2)

    def _matches(
        self, number: int, text: bytes, offsets: list[int], no_edge: list[bool]
    ) -> Iterator[tuple[int, int]]:
        """`offsets` says at which byte each character begins, and where the last one ends."""
        place, size = 0, len(offsets) - 1
        while place < size:
            if no_edge[place]:
                place += 1
                continue
            limit = min(place + 2 * LONGEST_MATCH, size)
            match = self._first[number].search(text, offsets[place], offsets[limit])
            start = bisect_left(offsets, match.start()) if match else limit
            if limit < size and start >= place + LONGEST_MATCH:  # the limit may have cut it short
                place += LONGEST_MATCH
                continue
            if match and not no_edge[start]:
                end = bisect_left(offsets, match.end())
                if no_edge[end]:  # as when `\d{15}|\d{18}` stops at its first choice
                    longest = self._longest[number].match(text, match.start(), offsets[limit])
                    end = bisect_left(offsets, longest.end())
                if not no_edge[end] and 0 < end - start <= LONGEST_MATCH:
                    yield start, end
            place = start + 1

    def _encoded(self, texts: Texts) -> Iterator[tuple[int, bytes]]:
        """Each text in UTF-8, after its index; and again if it folds to another."""
        codes = texts.codes
        # Signs stay as they are, or else `[^，]+` would run on over a comma.
        is_sign = (classes(codes) < LETTER) & (half_width(codes) != codes)
        folded = Texts(np.where(is_sign, codes, self._folding.codes(codes)), texts.bounds)
        for index, forms in enumerate(zip(texts.strings(), folded.strings(), strict=True)):
            for form in {*forms}:
                yield index, form.encode(errors="surrogatepass")


def _options(ignore_case: bool, longest: bool) -> Any:
    options = re2.Options()
    options.case_sensitive, options.longest_match = not ignore_case, longest
    options.never_capture, options.log_errors, options.max_mem = True, False, _MEMORY
    return options
