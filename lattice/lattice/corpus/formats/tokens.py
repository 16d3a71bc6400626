"""Tagged tokens as texts and spans, for every format that has a tag on each token."""

import re
from collections.abc import Callable, Sequence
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


def assemble(
    tokens: Sequence[str],
    written: Sequence[str],
    ids: Ints,
    bounds: Ints,
    line_of: Callable[[int], int],
    diagnostics: Diagnostics,
) -> Block:
    """Join each sentence's tokens into its text, and turn its tags into spans of that text.

    Token i is `tokens[ids[i]]`, which is not empty, with the tag `written[ids[i]]`; so no token
    needs an object of its own. Sentence j owns the tokens from bounds[j] to bounds[j + 1].
    """
    tags, tag_ids = _parse_tags(written, ids, line_of, diagnostics)
    found, words = decode_tags(tags, tag_ids, bounds), Texts.of(tokens)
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

    def note(kind: str, at: Ints) -> None:
        def example(i: int) -> tuple[int, str]:
            return line_of(int(at[i])), quoted(f"{tokens[ids[at[i]]]} {written[ids[at[i]]]}")

        diagnostics.add_many(kind, len(at), example)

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


def _parse_tags(
    table: Sequence[str], ids: Ints, line_of: Callable[[int], int], diagnostics: Diagnostics
) -> tuple[list[Tag], Ints]:
    """The distinct tags, O first, and each token's index among them."""
    tags = {OUTSIDE: 0}
    numbers: dict[str, int] = {}
    for written in dict.fromkeys(table):
        tag = parse_tag(written)
        if tag and (not diagnostics.scheme or tag.letter in f"O{SCHEMES[diagnostics.scheme]}"):
            numbers[written] = tags.setdefault(tag, len(tags))
            continue
        entries = [i for i, other in enumerate(table) if other == written]
        line = line_of(int(np.argmax(np.isin(ids, entries))))
        if tag:
            cause = f"{quoted(written)} is not a tag of the {diagnostics.scheme} scheme"
            hint = Hint("Fix the tag, or leave {scheme} out.", scheme=...)
            raise LatticeError(cause, hint, diagnostics.file, line)
        raise LatticeError(f"{quoted(written)} is not a tag", TAG_FORMS, diagnostics.file, line)
    diagnostics.letters.update(
        SCHEMES[diagnostics.scheme] if diagnostics.scheme else (tag.letter for tag in tags)
    )
    indices = np.fromiter(map(numbers.__getitem__, table), np.min_scalar_type(len(tags)))
    return list(tags), indices.take(ids)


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
