"""Tagged tokens as texts and spans, for every format that has a tag on each token."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lattice.corpus.documents import Block
from lattice.corpus.notes import Notes, quoted
from lattice.corpus.options import SCHEMES
from lattice.corpus.tags import OUTSIDE, Mask, Tag, decode_tags, parse_tag
from lattice.errors import LatticeError
from lattice.texts import Ints, Texts, bounds_of, ranges

TAG_FORMS = "Tags are O, or B, I, M, E, L, S or U with a type, as in B-ORG."

_POSITIONED = re.compile(r"(.)[0-9]{1,3}|(\D+)[0-9]{1,3}", re.DOTALL)
# By code point, up to the end of Latin Extended-B; the last cell stands for all beyond.
_LETTER = np.array([chr(code).isalpha() for code in range(0x250)] + [False])
_LETTER_OR_DIGIT = _LETTER | np.isin(np.arange(len(_LETTER)), list(b"0123456789"))


@dataclass(frozen=True)
class Sentences:
    """Tokens end to end. Each is an index into a table, so that none needs an object."""

    words: Sequence[str]  # none is empty
    word_ids: Ints
    tags: Sequence[str]  # as written
    tag_ids: Ints
    bounds: Ints  # sentence i owns the tokens from bounds[i] to bounds[i + 1]
    line_of: Callable[[int], int]  # a token's line in its file


def assemble(sentences: Sentences, notes: Notes) -> Block:
    """Join each sentence's tokens into its text, and turn its tags into spans of that text."""
    tags, tag_ids = _parse_tags(sentences, notes)
    found = decode_tags(tags, tag_ids, sentences.bounds)
    words = Texts.of(sentences.words)
    if len(words.codes) == len(words):  # a character a token, as in most corpora
        texts = Texts(words.codes.take(sentences.word_ids), sentences.bounds.astype(np.int64))
        starts, ends = found.first, found.last + 1
    else:
        texts, token_starts, token_ends = _join(words, sentences.word_ids, sentences.bounds)
        starts, ends = token_starts[found.first], token_ends[found.last]

    def note(kind: str, tokens: Ints) -> None:
        def example(i: int) -> tuple[int, str]:
            at = int(tokens[i])
            word, tag = sentences.words[sentences.word_ids[at]], sentences.tag_ids[at]
            return sentences.line_of(at), quoted(f"{word} {sentences.tags[tag]}")

        notes.add_many(kind, len(tokens), example)

    note("orphan_tags", found.first[found.orphan])
    note("unclosed_entities", found.last[found.unclosed])
    return Block(texts, found.spans(texts.bounds, starts, ends))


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


def _parse_tags(sentences: Sentences, notes: Notes) -> tuple[list[Tag], Ints]:
    """The distinct tags, O first, and each token's index among them."""
    tags = {OUTSIDE: 0}
    numbers: dict[str, int] = {}
    for written in dict.fromkeys(sentences.tags):
        tag = parse_tag(written)
        if tag and (not notes.scheme or tag.letter in f"O{SCHEMES[notes.scheme]}"):
            numbers[written] = tags.setdefault(tag, len(tags))
            continue
        entries = [i for i, other in enumerate(sentences.tags) if other == written]
        line = sentences.line_of(int(np.argmax(np.isin(sentences.tag_ids, entries))))
        if tag:
            cause = f"{quoted(written)} is not a tag of the {notes.scheme} scheme"
            raise LatticeError(cause, "Mend the tag, or leave --scheme out.", notes.file, line)
        raise LatticeError(f"{quoted(written)} is not a tag", TAG_FORMS, notes.file, line)
    notes.letters.update(tag.letter for tag in tags)
    table = np.fromiter(map(numbers.__getitem__, sentences.tags), np.min_scalar_type(len(tags)))
    return list(tags), table.take(sentences.tag_ids)


def _join(words: Texts, ids: Ints, bounds: Ints) -> tuple[Texts, Ints, Ints]:
    """The texts, and where among all their characters each token starts and ends."""
    lengths = words.lengths.take(ids)
    spaced = _spaced(words, ids, bounds)
    slots = bounds_of(lengths + spaced)  # a token's slot is its space, if any, then itself
    starts = slots[:-1] + spaced
    codes: NDArray[np.uint32] = np.full(slots[-1], ord(" "), np.uint32)
    heads = words.bounds.take(ids)
    codes[starts] = words.codes.take(heads)
    long = np.flatnonzero(lengths > 1)
    codes[ranges(starts[long], lengths[long])] = words.codes[ranges(heads[long], lengths[long])]
    return Texts(codes, slots[bounds]), starts, slots[1:]


def _spaced(words: Texts, ids: Ints, bounds: Ints) -> Mask:
    """Which tokens follow a space that the file leaves out, as between `New` and `York`.

    `G`, `P`, `U` and `X`, `200` spell one word each, so it takes a word of several characters
    with a letter in it, or two numbers of several digits.
    """
    latin = _LETTER_OR_DIGIT.take(words.codes, mode="clip")
    has_letter = np.logical_or.reduceat(_LETTER.take(words.codes, mode="clip"), words.bounds[:-1])
    weight = (words.lengths > 1) * (1 + has_letter)
    at = 1 + np.flatnonzero(latin[words.bounds[1:] - 1].take(ids[:-1]))
    at = at[latin[words.bounds[ids[at]]] & (weight[ids[at - 1]] + weight[ids[at]] >= 2)]
    spaced = np.zeros(len(ids) + 1, bool)
    spaced[at] = True
    spaced[bounds] = False
    return spaced[:-1]
