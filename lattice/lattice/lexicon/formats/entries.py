"""What every reader yields, and the limits that all share."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from lattice.errors import Hint, LatticeError
from lattice.texts import Floats, Ints, Texts

MAX_WORD = 1024  # characters
MAX_WIDTH = 16384  # values in a vector
MAX_LABELS = 4096  # distinct ones in a file

ListRow = tuple[int, str, Sequence[str]]  # a line's number, its word and that word's labels

_EXAMPLES = 5
_ROWS_AT_ONCE = 1 << 16
_INVISIBLE = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\u200e\u2060\ufeff"
_IN_QUOTES = re.compile(r"""(?:"((?:[^"]|"")++)"|'([^']++)'|“([^“”]++)”|‘([^‘’]++)’),?""")


@dataclass(frozen=True)
class Entries:
    """A run of a file's rows. Bytes of a word that were not UTF-8 are lone surrogates."""

    words: Texts
    lines: Ints  # per word; in a binary file, its row counted from 1
    vectors: Floats | None = None
    labels: Sequence[Sequence[str]] = ()  # per word, or empty
    vector_rows: Ints | None = None  # per word, where words share the rows of `vectors`

    def slice(self, start: int, stop: int) -> "Entries":
        bounds = self.words.bounds[start : stop + 1]
        words = Texts(self.words.codes[bounds[0] : bounds[-1]], bounds - bounds[0])
        if self.vector_rows is not None:
            return Entries(
                words, self.lines[start:stop], self.vectors, (), self.vector_rows[start:stop]
            )
        vectors = None if self.vectors is None else self.vectors[start:stop]
        return Entries(words, self.lines[start:stop], vectors, self.labels[start:stop])


@dataclass
class ReadLog:
    """What was detected, skipped and repaired while reading one file."""

    skip_bad_rows: bool
    file: str = ""  # the member being read, for messages
    format: str | None = None
    encoding: str | None = None
    compression: str | None = None
    skipped: Counter[str] = field(default_factory=Counter)
    repaired: Counter[str] = field(default_factory=Counter)
    examples: list[dict[str, object]] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # guesses that the user should know of

    def skip(self, reason: str, line: int, found: str) -> None:
        self._count(self.skipped, reason, line, found)

    def repair(self, reason: str, line: int, found: str) -> None:
        self._count(self.repaired, reason, line, found)

    def _count(self, counts: Counter[str], reason: str, line: int, found: str) -> None:
        counts[reason] += 1
        if counts[reason] <= _EXAMPLES:
            self.examples.append({"reason": reason, "line": line, "found": found})

    def doubt(self, guess: str, other_format: str) -> None:
        self.doubts.append(f"{guess}. If that is wrong, add --gaz-format {other_format}.")

    def bad_row(self, line: int, cause: str) -> None:
        if not self.skip_bad_rows:
            hint = Hint("Fix the row, or skip such rows with {skip_bad_rows}.", skip_bad_rows=True)
            raise LatticeError(cause, hint, self.file, line)
        self.skip("bad_rows", line, cause)

    def check_width(self, dim: int) -> None:
        if not 0 < dim <= MAX_WIDTH:
            raise LatticeError(
                f"its vectors have width {dim:,}, and the limits are 1 and {MAX_WIDTH:,}",
                "Give dense word vectors, such as the SGNS ones and not the sparse PPMI ones.",
                self.file,
                1,
            )

    def cut_short(self, promised: int | None, rows: int, line: int | None = None) -> LatticeError:
        cause = f"the file is cut short after {rows:,} whole rows"
        hint = "Download or copy it again."
        if promised is not None:
            cause += f", but its header says {promised:,}"
        if rows:
            hint = Hint(hint + " If it was shortened on purpose, add {max_words}.", max_words=rows)
        return LatticeError(cause, hint, self.file, line)


def finite_rows(entries: Entries, log: ReadLog) -> Iterator[Entries]:
    """`entries`, less any bad row with a value that is not finite."""
    assert entries.vectors is not None
    done = 0
    for row in np.flatnonzero(~np.isfinite(entries.vectors).all(axis=1)).tolist():
        yield entries.slice(done, row)
        [word] = entries.slice(row, done := row + 1).words.strings()
        cause = f"the row of {word[:24]!r} holds a value that is not a finite number"
        log.bad_row(int(entries.lines[row]), cause)
    yield entries.slice(done, len(entries.lines))


def list_entries(rows: Iterable[ListRow], log: ReadLog) -> Iterator[Entries]:
    """The rows of a list or a table, with their words trimmed."""
    rows = iter(rows)
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        lines, given, labels = zip(*batch, strict=True)
        words = [trimmed(word) or word for word in given]
        for line, before, word in zip(lines, given, words, strict=True):
            if word != before:
                log.repair("trimmed", line, quoted(before))
        yield Entries(Texts.of(words), np.array(lines), labels=labels if any(labels) else ())


def trimmed(word: str) -> str:
    """A word without the white space or the quotation marks that typing leaves around it."""
    word = word.strip(_INVISIBLE)
    if found := _IN_QUOTES.fullmatch(word):
        return found[1].replace('""', '"') if found[1] else "".join(found.groups(""))
    return word


def is_remark(row: str) -> bool:
    """A comment, or the fence around what was copied from a chat. `#话题#` is a word."""
    return row.startswith(("# ", "## ", "// ", "```")) and "\t" not in row


def decoded(words: bytes) -> Texts:
    """UTF-8 words, each ended by a line feed."""
    codes = Texts.of([words.decode("utf-8", "surrogateescape")]).codes
    ends = np.flatnonzero(codes == ord("\n"))
    return Texts(codes[codes != ord("\n")], np.append(0, ends - np.arange(len(ends))))


def quoted(text: bytes | str) -> str:
    """The start of some text, for a message."""
    text = text[:120].encode(errors="surrogateescape") if isinstance(text, str) else text
    shown = text[:120].decode(errors="replace")
    return repr(shown[:24] + "…" if len(shown) > 24 else shown)
