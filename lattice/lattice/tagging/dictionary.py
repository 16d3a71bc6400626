"""A dictionary as a tagger: the longest match from the left."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lattice.errors import LatticeError
from lattice.tagging.rules import Ruling
from lattice.tagging.terms import Entities, Terms, overlaps
from lattice.tagging.terms import TermMatcher as TermMatcher
from lattice.tagging.terms import longest_from_left as longest_from_left
from lattice.texts import Doubles, Texts

log = logging.getLogger(__name__)


class Dictionary:
    def __init__(self, paths: Sequence[Path], **reading: Any) -> None:
        self._terms = terms = Terms(paths, **reading)
        self.path = paths[0]
        self.lexicon, self.labels = terms.lexicon, terms.lexicon.label_names
        if len(bare := np.flatnonzero(terms.first_labels() < 0)):
            message = "%s: terms with no label, which are not tagged: %s. One is %r."
            log.warning(message, terms.file_of(bare[0]).name, f"{len(bare):,}", terms.word(bare[0]))

    def entities(self, texts: list[str], ruling: Ruling | None) -> Entities:
        start, end, row = self._terms.occurrences(Texts.of(texts))
        cells = self.lexicon.labels(row)  # a term's later labels wait behind its first
        label = cells.label.astype(np.int64)
        offered = Entities(start[cells.index], end[cells.index], label, np.ones(len(label)))
        if ruling is None:
            return offered.take(longest_from_left(offered.start, offered.end))
        offered = offered.take(~overlaps(offered, ruling.held))
        while True:
            found = offered.take(longest_from_left(offered.start, offered.end))
            banned, wholly = ruling.banned(found)
            if not banned.any():
                return ruling.with_held(found)
            barred = overlaps(offered, found.take(wholly))
            for each in np.unique(found.label[banned & ~wholly]):
                its_own = found.take(banned & (found.label == each))
                barred |= (offered.label == each) & overlaps(offered, its_own)
            offered = offered.take(~barred)

    def doubts(self, texts: list[str], ruling: Ruling | None) -> Doubles:
        hint = "Label some texts at random first, and train a model on them."
        raise LatticeError("a dictionary is equally sure of every text", hint, self._terms.paths[0])
