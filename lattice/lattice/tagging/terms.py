"""Lists of terms with labels, as dictionaries and rules are, and where their terms occur."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lattice.errors import Hint, LatticeError
from lattice.lexicon.lexicon import Lexicon
from lattice.tagging.crf import Doubles, Longs
from lattice.tagging.decoding import Mask
from lattice.texts import Ints, Texts

log = logging.getLogger(__name__)


class Entities(NamedTuple):
    """Those of some texts. `start` and `end` are places, which count on through all the texts."""

    start: Longs
    end: Longs
    label: Longs
    score: Doubles

    def take(self, chosen: Ints | Mask) -> "Entities":
        return Entities._make(column[chosen] for column in self)


def open_terms(paths: Sequence[Path], **reading: Any) -> Lexicon:
    if folder := next(filter(Path.is_dir, paths), None):
        raise LatticeError("a folder, where a list of terms is needed", "Name a file.", folder)
    return Lexicon.open(paths, **reading)


def first_labels(terms: Lexicon, paths: Sequence[Path]) -> Ints:
    """Each term's first label, or -1. Every file must have labels."""
    for path, source in zip(paths, terms.report["sources"], strict=True):
        if not source.get("labels"):
            hint = Hint(
                "Write each term with its label, as in 兰州大学,ORG. If it is written so, add "
                "{gaz_format}. `lattice lexicon FILE` shows how a file is read.",
                gaz_format="table",
            )
            raise LatticeError("none of its terms has a label", hint, path)
    cells = terms.labels(np.arange(len(terms)))
    first = np.full(len(terms), -1)
    rows, cell = np.unique(cells.index, return_index=True)
    first[rows] = cells.label[cell]
    if len(several := np.unique(cells.index[cells.label != first[cells.index]])):
        [entry] = terms.look_up(terms.words(several[:1]))
        message = "%s: terms with several labels, which take their first: %s. One is %r: %s."
        files, labels = (", ".join(entry[key]) for key in ("sources", "labels"))
        log.warning(message, files, f"{len(several):,}", entry["word"], labels)
    return first


def file_of(terms: Lexicon, row: int, paths: Sequence[Path]) -> Path:
    """The first file that holds a term."""
    bits = int(terms.membership([row])[0])
    return next(path for number, path in enumerate(paths) if bits >> number & 1)


def occurrences(terms: Lexicon, texts: Texts) -> tuple[Longs, Longs, Ints]:
    """The start, end and row of every occurrence: by start, and longest first."""
    matches = terms.match_batch(texts)
    origin = texts.bounds[matches.text_index]
    # A lattice has no words of one character, so the matcher leaves them out.
    rows = terms.rows(Texts(texts.codes, np.arange(len(texts.codes) + 1)))
    single = np.flatnonzero(rows >= 0)
    start = np.append(origin + matches.head, single)
    end = np.append(origin + matches.tail, single) + 1
    order = start.argsort(kind="stable")
    return start[order], end[order], np.append(matches.row, rows[single])[order]


def longest_from_left(start: Ints, end: Ints) -> Ints:
    """Of spans in the order of `occurrences`, each that begins after the last one taken."""
    taken, free = [], 0
    for number, (begins, ends) in enumerate(zip(start.tolist(), end.tolist(), strict=True)):
        if begins >= free:
            taken.append(number)
            free = ends
    return np.array(taken, np.int64)


def overlaps(spans: Entities, others: Entities) -> Mask:
    """Which spans share a character with one of `others`, which are in order and apart."""
    ended = others.end.searchsorted(spans.start, "right")
    return np.asarray(ended < others.start.searchsorted(spans.end))
