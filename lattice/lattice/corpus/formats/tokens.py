"""Tagged tokens as texts and spans, for every format that has a tag on each token."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lattice.characters import LETTER, classes
from lattice.corpus.diagnostics import Diagnostics, quoted
from lattice.corpus.documents import Block
from lattice.corpus.options import SCHEMES
from lattice.corpus.tags import OUTSIDE, Tag, decode_tags, parse_tag
from lattice.errors import Hint, LatticeError
from lattice.texts import Ints, Texts, ranges

TAG_FORMS = "Tags are O, or B, I, M, E, L, S or U with a label, as in B-ORG."

_POSITIONED = re.compile(r"(.)[0-9]{1,3}|(\D+)[0-9]{1,3}", re.DOTALL)


@dataclass(frozen=True)
class Sentences:
    """Tokens end to end. Each is an index into a table, so that none needs an object."""

    words: Sequence[str]  # none is empty
    tags: Sequence[str]  # as written
    ids: Ints  # each token's place in both
    bounds: Ints  # sentence i owns the tokens from bounds[i] to bounds[i + 1]
    line_of: Callable[[int], int]  # a token's line in its file


def assemble(sentences: Sentences, diagnostics: Diagnostics) -> Block:
    """Join each sentence's tokens into its text, and turn its tags into spans of that text."""
    tags, tag_ids = _parse_tags(sentences, diagnostics)
    found = decode_tags(tags, tag_ids, sentences.bounds)
    words, ids, bounds = Texts.of(sentences.words), sentences.ids, sentences.bounds
    codes = words.codes[words.bounds[:-1]].take(ids)  # each token's first character
    starts, ends = found.first, found.last + 1
    if len(words.codes) > len(words):
        # Put in the other characters and the spaces, each before the token of this number.
        long = np.flatnonzero((words.lengths > 1).take(ids))
        more = words.lengths[ids[long]] - 1
        tails, spaces = np.repeat(long + 1, more), _spaced(words, ids, long, bounds)
        added = words.codes[ranges(words.bounds[ids[long]] + 1, more)]
        added = np.pad(added, (0, len(spaces)), constant_values=ord(" "))
        codes = np.insert(codes, np.concatenate([tails, spaces]), added)
        starts, bounds = (
            at + tails.searchsorted(at, "right") + spaces.searchsorted(at, "right")
            for at in (starts, bounds)
        )
        ends = ends + tails.searchsorted(ends, "right") + spaces.searchsorted(ends, "left")
    texts = Texts(codes, bounds.astype(np.int64))

    def note(kind: str, tokens: Ints) -> None:
        def example(i: int) -> tuple[int, str]:
            at = int(tokens[i])
            row = f"{sentences.words[ids[at]]} {sentences.tags[ids[at]]}"
            return sentences.line_of(at), quoted(row)

        diagnostics.add_many(kind, len(tokens), example)

    note("orphan_tags", found.first[found.orphan])
    note("unclosed_entities", found.last[found.unclosed])
    return Block(texts, found.spans(texts.bounds, starts, ends))


def join_words(words: Sequence[str]) -> tuple[str, list[int]]:
    """The text of words that have no tags, and where each begins. Latin words keep a space."""
    pieces, starts, length = [], [], 0
    for before, word in pairwise(["", *words]):
        joint = before[-1:] + word[:1]
        spaced = len(joint) == 2 < len(before + word) and joint.isascii() and joint.isalnum()
        pieces.append(" " * spaced + word)
        starts.append(length + spaced)
        length += len(pieces[-1])
    return "".join(pieces), starts


def has_positions(tokens: Sequence[str]) -> bool:
    """Whether tokens are a character and its place in its word, as Weibo's `南0`, `宁1` are."""
    marked = [token for token in tokens if _POSITIONED.fullmatch(token)]
    return (
        len(marked) >= 0.9 * len(tokens)
        and any(token[1:] == "0" for token in marked)
        and (len(marked) >= 20 or not all(map(str.isascii, marked)))
    )


def without_position(token: str) -> str:
    found = _POSITIONED.fullmatch(token)
    return (found[1] or found[2]) if found else token


def _parse_tags(sentences: Sentences, diagnostics: Diagnostics) -> tuple[list[Tag], Ints]:
    """The distinct tags, O first, and each token's index among them."""
    tags = {OUTSIDE: 0}
    numbers: dict[str, int] = {}
    for written in dict.fromkeys(sentences.tags):
        tag = parse_tag(written)
        if tag and (not diagnostics.scheme or tag.letter in f"O{SCHEMES[diagnostics.scheme]}"):
            numbers[written] = tags.setdefault(tag, len(tags))
            continue
        entries = [i for i, other in enumerate(sentences.tags) if other == written]
        line = sentences.line_of(int(np.argmax(np.isin(sentences.ids, entries))))
        if tag:
            cause = f"{quoted(written)} is not a tag of the {diagnostics.scheme} scheme"
            hint = Hint("Fix the tag, or leave {scheme} out.", scheme=...)
            raise LatticeError(cause, hint, diagnostics.file, line)
        raise LatticeError(f"{quoted(written)} is not a tag", TAG_FORMS, diagnostics.file, line)
    diagnostics.letters.update(
        SCHEMES[diagnostics.scheme] if diagnostics.scheme else (tag.letter for tag in tags)
    )
    table = np.fromiter(map(numbers.__getitem__, sentences.tags), np.min_scalar_type(len(tags)))
    return list(tags), table.take(sentences.ids)


def _spaced(words: Texts, ids: Ints, long: Ints, bounds: Ints) -> Ints:
    """The tokens that follow a space which the file leaves out, as between `New` and `York`.

    `G`, `P`, `U` and `X`, `200` spell one word each, so it takes a word of several characters
    with a letter in it, or two numbers of several digits.
    """
    kinds = classes(words.codes)
    unspaced = words.codes >= 0xFF00  # full-width forms
    latin = (kinds >= LETTER) & ~unspaced
    has_letter = np.logical_or.reduceat((kinds == LETTER) & ~unspaced, words.bounds[:-1])
    weight = (words.lengths > 1) * (1 + has_letter)
    at = np.setdiff1d(np.concatenate([long, long + 1]), bounds)
    before, after = ids[at - 1], ids[at]
    meet = latin[words.bounds[before + 1] - 1] & latin[words.bounds[after]]
    spaced: Ints = at[meet & (weight[before] + weight[after] >= 2)]
    return spaced
