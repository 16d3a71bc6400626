"""Text as the lines or sentences that a model learned from: split at marks, and unwrapped."""

import re
from functools import cache
from statistics import median

import numpy as np
from numpy.typing import NDArray

from lattice.characters import CLOSERS, LETTER, LINE_ENDS, SENTENCE_ENDS, SPACE, classes
from lattice.kernels import kernel
from lattice.texts import Ints, Longs, Texts

_MARK, _CLOSER, _LINE_END, _STRIPPED = 1, 2, 4, 8  # bits of a character's role
_LONGEST_TITLE = 40


def split_sentences(texts: Texts, marks: str) -> tuple[Texts, Longs]:
    """The parts that end at these marks, and where in `texts.codes` each begins. None is empty.

    A model that never saw the end of a line is not shown the white space around a part either.
    """
    codes, places = np.empty_like(texts.codes), np.empty((2, len(texts.codes) + 1), np.int64)
    count = _split(texts.codes, texts.bounds, _roles(marks), codes, places)
    return Texts(codes[: places[0, count]], places[0, : count + 1]), places[1, :count]


@cache
def _roles(marks: str) -> NDArray[np.uint8]:
    table = np.zeros(0x10000, np.uint8)
    if "\n" in marks:
        table[classes(np.arange(len(table))) == SPACE] = _STRIPPED
    for role, characters in (_MARK, marks), (_CLOSER, CLOSERS), (_LINE_END, LINE_ENDS):
        table[list(map(ord, characters))] |= role
    return table


@kernel
def _split(codes: Ints, bounds: Longs, roles: Ints, kept: Ints, places: Longs) -> int:
    """Count the parts. Fill in their codes, and in `places` their bounds and their starts."""

    def role(at: int) -> int:
        return int(roles[min(codes[at], 0xFFFF)])

    def is_ascii(at: int) -> bool:
        return bool(0x21 <= codes[at] <= 0x7E)

    count = size = 0
    for text in range(len(bounds) - 1):
        start = at = first = bounds[text]
        stop = bounds[text + 1]
        while start < stop:
            while at < stop:
                if codes[at] == ord("《"):  # the mark in 《你好！李焕英》 ends nothing
                    end, limit = at + 1, min(at + _LONGEST_TITLE + 1, stop - 1)
                    while end < limit and codes[end] != ord("《") and codes[end] != ord("》"):
                        end = limit + 1 if role(end) & _LINE_END else end + 1
                    if at + 1 < end <= limit and codes[end] == ord("》"):
                        at = end
                elif role(at) & _MARK and not (  # nor do those in a.cn/?id=1 and in &amp;lt
                    first < at < stop - 1 and is_ascii(at - 1) and is_ascii(at) and is_ascii(at + 1)
                ):
                    break
                at += 1
            # The marks and closing quotes after a mark stay with it.
            while at < stop and (
                role(at) & _MARK or (role(at) & _CLOSER and not role(at - 1) & _LINE_END)
            ):
                at += 1
            end = at
            while start < end and role(start) & _STRIPPED:
                start += 1
            while start < end and role(end - 1) & _STRIPPED:
                end -= 1
            if start < end:
                places[0, count], places[1, count] = size, start
                kept[size : size + end - start] = codes[start:end]
                count, size = count + 1, size + end - start
            start = at
    places[0, count] = size
    return count


_LINE = re.compile(r"^[^\S\n]*(.*\S)?", re.MULTILINE)  # group 1 has no white space around it
_FINISHED = re.compile(rf"[{SENTENCE_ENDS}][{re.escape(CLOSERS)}]*\Z")
_ITEM = re.compile(r"[•·●■◆▪*–-]|[(（]?[\d一二三四五六七八九十]{1,2}[、.．)）](?!\d)|[①-⑳]")
_PROSE = re.compile("[，。；、,]")
_RAGGED = 1 / 8  # of the width: by how much a full line may differ from it
_FULL_SHARE = 0.6  # of the lines that end no sentence; the rest may be headings and the like


def unwrap(texts: list[str]) -> tuple[list[str], Longs | None]:
    """The texts with their wrapped lines joined, as in text from a PDF, and for each character
    that is left, its place in the given texts, laid end to end. None if nothing was joined."""
    gaps = {i: _soft_breaks(text) for i, text in enumerate(texts) if "\n" in text}
    if not any(gaps.values()):
        return texts, None
    given = Texts.of(texts)
    codes, kept = given.codes.copy(), np.ones(len(given.codes), np.bool_)
    for i, spans in gaps.items():
        for start, end in np.array(spans, np.int64).reshape(-1, 2) + given.bounds[i]:
            kept[start:end] = False
            if (classes(codes[[start - 1, end]]) == LETTER).all():  # two words stay two
                codes[start], kept[start] = ord(" "), True
    [places] = kept.nonzero()
    return Texts(codes[kept], places.searchsorted(given.bounds)).strings(), places


def _soft_breaks(text: str) -> list[tuple[int, int]]:
    """The white space [start, end) between each line that was wrapped and the next.

    Most of the lines that end no sentence must be of one width. Since the items of a list may be
    so too, they must also hold punctuation, and run on to a full stop.
    """
    lines = list(_LINE.finditer(text))
    unfinished = [
        i
        for i, line in enumerate(lines[:-1])
        if line[1] and lines[i + 1][1] and not _FINISHED.search(line[1][-8:])
    ]
    if len(unfinished) < 2:
        return []
    full: set[int] = set()
    # Lines are wrapped by characters, or by columns, of which a Chinese character takes two.
    for width_of in len, lambda line: len(line.encode("gb18030", "replace")):
        widths = {i: width_of(lines[i][0]) for i in unfinished}
        usual = median(widths.values())
        full |= {i for i, width in widths.items() if abs(width - usual) <= _RAGGED * usual}
    if len(full) < max(2, _FULL_SHARE * len(unfinished)):
        return []
    breaks: list[tuple[int, int]] = []
    first = 0  # the paragraph's first line
    for i, line in enumerate(lines):
        if i in full:
            following = lines[i + 1]
            indents = (each.start(1) - each.start() for each in (following, line))
            if not (next(indents) > next(indents) or _ITEM.match(following[1])):
                continue
        start = lines[first].start()
        if _PROSE.search(text, start, line.start()) and "。" in text[start : line.end()]:
            breaks += [(lines[k].end(), lines[k + 1].start(1)) for k in range(first, i)]
        first = i + 1
    return breaks
