"""Plain word lists, and jieba dictionaries (`word [frequency] [part of speech]`)."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator

import numpy as np

from lattice.errors import LatticeError
from lattice.lexicon.formats.entries import Entries, decoded, quoted

# The parts of speech of jieba and ICTCLAS. A tag after a frequency may be anything.
_TAGS = (
    rb"a[dgn]?|b|c|d[fg]?|e|eng|f|g|h|i|j|k|l|m[gq]?|n[gstzw]?|nr(?:t|fg)?|o|p|q|r[grz]?|s|tg?"
    rb"|u[dgjlvz]?|v[dginq]?|w|x|y|zg?"
)
_FREQUENCY = rb"-?\d+(?:\.\d+)?"  # or a weight
ANNOTATION = re.compile(rb"(?<! ) +(?:%s(?: +[A-Za-z_]+)?|%s)$" % (_FREQUENCY, _TAGS))
FULL_ANNOTATION = re.compile(rb" \d+ (?:%s)$" % _TAGS)
_MORE_THAN_A_WORD = re.compile(rb' |/[A-Za-z]+$|^".*"$')


def read_word_list(blocks: Iterable[bytes], *, jieba: bool) -> Iterator[Entries]:
    line = 1
    for block in blocks:
        words = [_word_of(row, jieba) for row in block.removesuffix(b"\n").split(b"\n")]
        lines = np.flatnonzero(np.fromiter(map(bool, words), bool, len(words))) + line
        line += len(words)
        yield Entries(decoded(b"\n".join([*filter(None, words), b""])), lines)


def doubts_about(rows: list[bytes], *, jieba: bool) -> Iterator[str]:
    """A warning, if a list's first rows seem to give something else than its words."""
    words = [_word_of(row, jieba) for row in rows if not row.isascii()]
    odd = [word for word in words if word.isascii() or _MORE_THAN_A_WORD.search(word)]
    if len(odd) >= 3 and 5 * len(odd) >= 4 * len(words):
        yield (
            f"{quoted(odd[0])} is read as a word, and so are rows like it. If that is wrong, put "
            "each word first, with a tab before anything else; if right, add --gaz-format "
            f"{'jieba' if jieba else 'words'}."
        )


def _word_of(row: bytes, jieba: bool) -> bytes:
    # Lists that were joined end to end keep their byte-order marks.
    word, tab, _ = row.removeprefix(BOM_UTF8).strip(b" \t\r").partition(b"\t")
    return ANNOTATION.sub(b"", word) if jieba and not tab else word.rstrip(b" ")


def word_list_row(word: str) -> str:
    """The line that reads back as `word`."""
    spelled = word.encode(errors="replace")
    if "\n" in word or _word_of(spelled, jieba=False).decode() != word:
        hint = "Remove it first: an entry has no tab, no line end and no space at either end."
        raise LatticeError(f"a word list cannot hold {word!r}", hint)
    # A second column keeps the 12 of "iPhone 12" from passing for a frequency.
    return f"{word}\t1\n" if ANNOTATION.search(spelled) else f"{word}\n"
