"""What every reader yields, and the log of what it detected, skipped and repaired."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lattice.errors import Hint, LatticeError
from lattice.lexicon.options import MAX_WIDTH
from lattice.texts import Floats, Ints, Texts

_EXAMPLES = 5
_INVISIBLE = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\u200e\u2060\ufeff"
_IN_QUOTES = re.compile(r"""(?:"((?:[^"]|"")++)"|'([^']++)'|“([^“”]++)”|‘([^‘’]++)’),?""")
_WARNED_OF = {
    "bad_rows": "skipped bad rows",
    "undecodable": "skipped words that could not be decoded",
    "no_term": "skipped rows that have no term",
    "remarks": "skipped comments and totals",
    "trimmed": "trimmed white space or quotation marks from words",
}


class ListRow(NamedTuple):
    """A row of a word list or a dictionary."""

    line: int
    word: str  # beside a pattern it is only the entry's name, and may be empty
    labels: Sequence[str] = ()
    id: str = ""
    aliases: Sequence[str] = ()
    pattern: str = ""


@dataclass(frozen=True)
class VectorRows:
    """A run of a vector file's rows. Bytes of a word that were not UTF-8 are lone surrogates."""

    words: Texts
    lines: Ints  # per word; in a binary file, its row counted from 1
    vectors: Floats
    shared: Ints | None = None  # each word's row of `vectors`, where words share them

    def slice(self, start: int, stop: int) -> "VectorRows":
        bounds = self.words.bounds[start : stop + 1]
        words = Texts(self.words.codes[bounds[0] : bounds[-1]], bounds - bounds[0])
        if self.shared is None:
            return VectorRows(words, self.lines[start:stop], self.vectors[start:stop])
        return VectorRows(words, self.lines[start:stop], self.vectors, self.shared[start:stop])


@dataclass
class ReadLog:
    """It is stored with the file's arrays, so that the warnings come every time it is opened."""

    skip_bad_rows: bool
    file: str = ""  # the member being read, for messages
    format: str | None = None
    encoding: str | None = None
    compression: str | None = None
    skipped: Counter[str] = field(default_factory=Counter)
    repaired: Counter[str] = field(default_factory=Counter)
    examples: list[dict[str, object]] = field(default_factory=list)
    warnings: list[dict[str, str]] = field(default_factory=list)

    def skip(self, reason: str, line: int, found: str) -> None:
        self._count(self.skipped, reason, line, found)

    def repair(self, reason: str, line: int, found: str) -> None:
        self._count(self.repaired, reason, line, found)

    def _count(self, counts: Counter[str], reason: str, line: int, found: str) -> None:
        counts[reason] += 1
        if counts[reason] <= _EXAMPLES:
            self.examples.append({"reason": reason, "line": line, "found": found})

    def warn(self, text: str, **options: str) -> None:
        """`text` and `options` are those of a `Hint`."""
        self.warnings.append({"text": text, **options})

    def bad_row(self, line: int, cause: str, advice: str = "") -> None:
        if not self.skip_bad_rows:
            hint = f"{advice} Fix the row, or skip such rows with {{skip_bad_rows}}.".strip()
            raise LatticeError(cause, Hint(hint, skip_bad_rows=True), self.file, line)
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

    def fields(self) -> dict[str, Any]:
        """As JSON, for the lexicon's report."""
        return {k: v for k, v in vars(self).items() if k not in ("skip_bad_rows", "file")}


def warn_of(source: Mapping[str, Any], *, patterns: bool) -> None:
    """Tell the user what a file's stored log holds and, if asked, that its patterns go unused."""
    warn, name = logging.getLogger(__name__).warning, source["name"]
    for warning in map(dict, source["warnings"]):
        warn(Hint(f"{name}: {warning.pop('text')}", **warning))
    for reason, what in _WARNED_OF.items():
        if count := (source["skipped"] | source["repaired"]).get(reason):
            first = next(found for found in source["examples"] if found["reason"] == reason)
            warn(
                f"{name}: {what}: {count}. The first is on line {first['line']}: {first['found']}."
            )
    if patterns and (count := source.get("patterns")):
        text = f"{name}: patterns, which are not words and are not used here: {count:,}. "
        warn(Hint(text + "To tag by them, give the file as {always}.", always=...))


def finite_rows(rows: VectorRows, log: ReadLog) -> Iterator[VectorRows]:
    """`rows`, less any bad row with a value that is not finite."""
    done = 0
    for row in np.flatnonzero(~np.isfinite(rows.vectors).all(axis=1)).tolist():
        yield rows.slice(done, row)
        [word] = rows.slice(row, done := row + 1).words.strings()
        cause = f"the row of {word[:24]!r} holds a value that is not a finite number"
        log.bad_row(int(rows.lines[row]), cause)
    yield rows.slice(done, len(rows.lines))


def trimmed(word: str) -> str:
    """A word without the white space or the quotation marks that typing leaves around it."""
    word = word.strip(_INVISIBLE)
    if found := _IN_QUOTES.fullmatch(word):
        return found[1].replace('""', '"') if found[1] else "".join(found.groups(""))
    return word


def escaped(word: str) -> str:
    """What `trimmed` turns into `word`."""
    return word if trimmed(word) == word else '"{}"'.format(word.replace('"', '""'))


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
