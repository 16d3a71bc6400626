"""Lists of terms with labels, as dictionaries and rules are, and where their terms occur."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lattice.errors import Hint, LatticeError
from lattice.lexicon.lexicon import Lexicon
from lattice.tagging.predictions import Entities as Entities
from lattice.texts import Ints, Longs, Mask, Texts

log = logging.getLogger(__name__)


class TermMatcher:
    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        # Whether each character may be a term alone. The last cell stands for all beyond it.
        self._alone = np.append(self._rows_alone(np.arange(0xFFFF, dtype=np.uint32)) >= 0, True)

    def occurrences(self, texts: Texts) -> tuple[Longs, Longs, Ints]:
        """The start, end and row of every occurrence: by start, and longest first."""
        matches = self.lexicon.match_batch(texts)
        origin = texts.bounds[matches.text_index]
        start, end, row = origin + matches.head, origin + matches.tail + 1, matches.row
        # A lattice has no words of one character, so the matcher leaves them out.
        if not len(at := np.flatnonzero(self._alone.take(texts.codes, mode="clip"))):
            return start, end, row
        rows = self._rows_alone(texts.codes[at])
        at, rows = at[rows >= 0], rows[rows >= 0]
        order = (start := np.append(start, at)).argsort(kind="stable")
        return start[order], np.append(end, at + 1)[order], np.append(row, rows)[order]

    def _rows_alone(self, codes: NDArray[np.uint32]) -> Ints:
        return self.lexicon.rows(Texts(codes, np.arange(len(codes) + 1)))


class Terms(TermMatcher):
    """The terms of the user's files."""

    def __init__(self, paths: Sequence[Path], **reading: Any) -> None:
        if folder := next(filter(Path.is_dir, paths), None):
            raise LatticeError("a folder, where a list of terms is needed", "Name a file.", folder)
        super().__init__(Lexicon.open(paths, **reading))
        self.paths = paths

    def first_labels(self) -> Ints:
        """Each term's first label, or -1. Every file must have labels."""
        lexicon = self.lexicon
        for path, source in zip(self.paths, lexicon.report["sources"], strict=True):
            if not source.get("labels"):
                hint = Hint(
                    "Write each term with its label, as in 兰州大学,ORG. If it is written so, add "
                    "{gaz_format}. `lattice lexicon FILE` shows how a file is read.",
                    gaz_format="table",
                )
                raise LatticeError("none of its terms has a label", hint, path)
        cells = lexicon.labels(np.arange(len(lexicon)))
        first = np.full(len(lexicon), -1)
        rows, cell = np.unique(cells.index, return_index=True)
        first[rows] = cells.label[cell]
        if len(several := np.unique(cells.index[cells.label != first[cells.index]])):
            [entry] = lexicon.look_up([self.word(several[0])])
            message = "%s: terms with several labels, which take their first: %s. One is %r: %s."
            files, labels = (", ".join(entry[key]) for key in ("sources", "labels"))
            log.warning(message, files, f"{len(several):,}", entry["word"], labels)
        return first

    def word(self, row: int) -> str:
        return self.lexicon.words([row])[0]

    def file_of(self, row: int) -> Path:
        """The first file that holds a term."""
        bits = int(self.lexicon.membership([row])[0])
        return next(path for number, path in enumerate(self.paths) if bits >> number & 1)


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
