"""The terms and patterns of the user's lists: where they occur, and a dictionary as a tagger."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lattice.characters import inside_runs
from lattice.errors import Hint, LatticeError
from lattice.lexicon.lexicon import Lexicon
from lattice.tagging.manifest import EXPORTED
from lattice.tagging.predictions import Entities
from lattice.texts import Ints, Longs, Mask, Texts

if TYPE_CHECKING:
    from lattice.tagging.rules import RuleMatches

log = logging.getLogger(__name__)

NO_LABEL = -1


class TermMatcher:
    """A term has no edge inside a run of Latin letters or of digits, unless `inside_words`."""

    def __init__(self, lexicon: Lexicon, inside_words: bool = False) -> None:
        self.lexicon, self._inside_words = lexicon, inside_words
        # Whether each character may be a term alone. The last cell stands for all beyond it.
        self._alone = np.append(self._rows_alone(np.arange(0xFFFF, dtype=np.uint32)) >= 0, True)

    def occurrences(self, texts: Texts) -> tuple[Longs, Longs, Ints]:
        """The start, end and row of every occurrence: by start, and longest first."""
        matches = self.lexicon.match_batch(texts)
        origin = texts.bounds[matches.text_index]
        start, end = origin + matches.head, origin + matches.tail + 1
        row: Ints = matches.row
        # A lattice has no words of one character, so the matcher leaves them out.
        if len(at := np.flatnonzero(self._alone.take(texts.codes, mode="clip"))):
            rows = self._rows_alone(texts.codes[at])
            at, rows = at[rows >= 0], rows[rows >= 0]
            order = (start := np.append(start, at)).argsort(kind="stable")
            end, row = np.append(end, at + 1), np.append(row, rows)
            start, end, row = start[order], end[order], row[order]
        no_edge = self._no_edge(texts)
        whole = ~(no_edge[start] | no_edge[end])
        return start[whole], end[whole], row[whole]

    def _no_edge(self, texts: Texts) -> Mask:
        if self._inside_words:
            return np.zeros(len(texts.codes) + 1, np.bool_)
        return inside_runs(texts)

    def _rows_alone(self, codes: NDArray[np.uint32]) -> Ints:
        return self.lexicon.rows(Texts(codes, np.arange(len(codes) + 1)))


class Terms(TermMatcher):
    """The entries of some files. A label is an index into `lexicon.label_names`, or `NO_LABEL`."""

    def __init__(self, paths: Sequence[Path], inside_words: bool, **reading: Any) -> None:
        if folder := next(filter(Path.is_dir, paths), None):
            raise LatticeError("a folder, where a list of terms is needed", "Name a file.", folder)
        super().__init__(Lexicon.open(paths, patterns=True, **reading), inside_words)
        self.paths, self._patterns = paths, None
        self.named = self.lexicon.entries.named.copy()  # whether an entry's entities get its name
        # Exporting has already warned of what is odd in a built-in list, which nobody can edit.
        self.warn = log.debug if all(EXPORTED.holds(path.parent) for path in paths) else log.warning
        if patterns := self.lexicon.entries.patterns:
            from lattice.tagging.patterns import Patterns

            self._patterns = Patterns([each.text for each in patterns], self.lexicon.folding)
        self._pattern_entries = np.array([each.entry for each in patterns], np.int64)

    def find(self, texts: Texts) -> Entities:
        """Every occurrence, once for each entry and label that it stands for.

        They come by start and longest first; then terms before patterns, each in file order.
        """
        start, end, row = self.occurrences(texts)
        index, entry = self.lexicon.entries_at(texts, start, row)
        start, end = start[index], end[index]
        if self._patterns:
            matches = self._patterns.occurrences(texts, self._no_edge(texts))
            start, end = np.append(start, matches[:, 0]), np.append(end, matches[:, 1])
            entry = np.append(entry, self._pattern_entries[matches[:, 2]])
        index, label = self.labels_of(entry)
        entities = Entities(start[index], end[index], label, np.ones(len(index)), entry[index])
        return entities.ordered() if self._patterns else entities

    def look_up(self, mentions: Texts, *, patterns: bool = True) -> tuple[Ints, Longs, Ints]:
        """The index, label and entry wherever a whole mention is a term or matches a pattern."""
        rows = self.lexicon.rows(mentions)
        listed = np.flatnonzero(rows >= 0)
        index, entry = self.lexicon.entries_at(mentions, mentions.bounds[listed], rows[listed])
        mention = listed[index]
        if self._patterns and patterns:
            matches = self._patterns.full_matches(mentions)
            mention = np.append(mention, matches[:, 0])
            entry = np.append(entry, self._pattern_entries[matches[:, 1]])
        index, label = self.labels_of(entry)
        return mention[index], label, entry[index]

    def labels_of(self, entries: Ints) -> tuple[Ints, Longs]:
        """An index into `entries` and a label, for each label of each entry in turn."""
        cells = self.lexicon.entries.labels(entries)
        counts = np.bincount(cells.index, minlength=len(entries))
        if counts.all():
            return cells.index, cells.label.astype(np.int64)
        index = np.arange(len(entries)).repeat(counts.clip(min=1))
        label = np.full(len(index), NO_LABEL)
        label[counts[index] > 0] = cells.label
        return index, label

    def check_labels(self) -> Ints:
        """The entries with no label. A file with none is refused, and ambiguous terms are named."""
        lexicon, entries = self.lexicon, self.lexicon.entries
        for path, source in zip(self.paths, lexicon.report["sources"], strict=True):
            if not source.get("labels"):
                hint = Hint(
                    "Write each term with its label, as in 兰州大学,ORG. If it is written so, add "
                    "{gaz_format}. `lattice lexicon FILE` shows how a file is read.",
                    gaz_format="table",
                )
                raise LatticeError("none of its terms has a label", hint, path)
        self._warn_of_ambiguous_terms()
        index, label = self.labels_of(np.arange(len(entries)))
        bare = index[label == NO_LABEL]
        mention, label, _ = self.look_up(entries.names.take(bare), patterns=False)
        return np.delete(bare, mention[label != NO_LABEL])  # another row gives these a label

    def describe(self, entry: int) -> tuple[str, Path, int]:
        """An entry's pattern or name, its file and its line."""
        entries = self.lexicon.entries
        text = entries.expressions.take(np.array([entry])).strings()[0] or entries[entry].name
        return str(text), self.paths[entries.source[entry]], entries[entry].line

    def _warn_of_ambiguous_terms(self) -> None:
        entries = self.lexicon.entries
        term, _ = self.labels_of(entries.term_entries)
        rows = self.lexicon.rows(entries.terms)[term]
        repeated = np.unique(term[np.bincount(rows)[rows] > 1])
        meanings: dict[str, list[Any]] = {}  # by spelling, since a term as written always wins
        owners = entries.take(entries.term_entries[repeated])
        for spelling, entry in zip(entries.terms.take(repeated).strings(), owners, strict=True):
            meanings.setdefault(spelling, []).append(entry)
        for kind, values_of in (("labels", lambda e: e.labels), ("ids", lambda e: [e.id])):
            several = {
                spelling: values
                for spelling, own in meanings.items()
                if len(values := {v: 0 for entry in own for v in values_of(entry) if v}) > 1
            }
            for spelling, values in list(several.items())[:1]:
                message = "%s: terms with several %s, which take their first: %s. One is %r: %s."
                files = ", ".join(dict.fromkeys(entry.file for entry in meanings[spelling]))
                self.warn(message, files, kind, f"{len(several):,}", spelling, ", ".join(values))


class Dictionary:
    """A tagger's model that takes the longest match from the left."""

    def __init__(self, paths: Sequence[Path], inside_words: bool, **reading: Any) -> None:
        self.terms = Terms(paths, inside_words, **reading)
        self.lexicon, self.labels = self.terms.lexicon, self.terms.lexicon.label_names
        if len(bare := self.terms.check_labels()):
            term, file, _ = self.terms.describe(bare[0])
            message = "%s: terms with no label, which are not tagged: %s. One is %r."
            log.warning(message, file.name, f"{len(bare):,}", term)

    def entities(self, texts: list[str], rules: "RuleMatches | None") -> Entities:
        entities = self.terms.find(Texts.of(texts))
        entities = entities.take(entities.label != NO_LABEL)
        if rules:
            return rules.added_to(rules.longest_allowed(entities))
        return entities.take(longest_from_left(entities.start, entities.end))


def longest_from_left(start: Ints, end: Ints) -> Ints:
    """Of spans by start and longest first, each that begins after the last one taken."""
    taken, free = [], 0
    for number, (begins, ends) in enumerate(zip(start.tolist(), end.tolist(), strict=True)):
        if begins >= free:
            taken.append(number)
            free = ends
    return np.array(taken, np.int64)
