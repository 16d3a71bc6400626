"""What dictionaries say: entries with their names, ids, aliases, patterns and labels."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lattice.lexicon.arrays import Array, ArrayWriter
from lattice.lexicon.formats.rows import ListRow, escaped
from lattice.texts import Ints, Mask, Texts, bounds_of, ranges

LABEL_ARRAYS = ("label-rows", "label-sources", "label-ids")
TEXT_COLUMNS = ("terms", "names", "ids", "expressions")
NUMBER_COLUMNS = ("term_entries", "source", "lines")

_NONE = np.empty(0, np.int32)


@dataclass(frozen=True, eq=False)
class Labels:
    """One cell for each label that a file gives a word or an entry, ordered by `index`."""

    index: NDArray[np.int32]  # the word's or entry's place among those that were asked for
    source: NDArray[np.int32]  # an index into `Lexicon.sources`
    label: NDArray[np.int32]  # an index into `Lexicon.label_names`

    def __len__(self) -> int:
        return len(self.label)

    @classmethod
    def stored(cls, arrays: Mapping[str, Array], prefix: str = "") -> "Labels":
        return cls(*(arrays.get(prefix + name, _NONE) for name in LABEL_ARRAYS))

    def write(self, writer: ArrayWriter, prefix: str = "") -> None:
        for name, column in zip(LABEL_ARRAYS, (self.index, self.source, self.label), strict=True):
            writer.add(prefix + name, np.int32, [column])

    @classmethod
    def joined(cls, runs: Sequence["Labels"]) -> "Labels":
        index, source, label = np.hstack([(r.index, r.source, r.label) for r in runs]).astype("i4")
        order = np.argsort(index, kind="stable")
        return cls(index[order], source[order], label[order])

    def take(self, rows: Ints) -> "Labels":
        """The cells whose `index` is each of `rows` in turn."""
        starts = self._bounds.take(rows, mode="clip")
        counts = self._bounds.take(rows + 1, mode="clip") - starts
        [labelled] = counts.nonzero()
        cells = ranges(starts[labelled], counts[labelled])
        index = labelled.astype(np.int32).repeat(counts[labelled])
        return Labels(index, self.source[cells], self.label[cells])

    def named(self, names: Sequence[str]) -> dict[int, tuple[str, ...]]:
        """By `index`, the distinct labels of each word that has any."""
        found: dict[int, tuple[str, ...]] = {}
        cells = zip(self.index.tolist(), self.label.tolist(), strict=True)
        for index, label in dict.fromkeys(cells):
            found[index] = (*found.get(index, ()), names[label])
        return found

    @cached_property
    def _bounds(self) -> Ints:
        return bounds_of(np.bincount(self.index))


class Entry(NamedTuple):
    name: str | None  # a pattern may have none
    id: str | None
    labels: tuple[str, ...]
    file: str
    line: int


class Pattern(NamedTuple):
    text: str
    entry: int


@dataclass(frozen=True, eq=False)
class Entries:
    """One entry for each row of the word lists and dictionaries, numbered in file order."""

    terms: Texts  # every name and alias that is matched, as it is written
    names: Texts  # per entry, and empty where it has none; so are `ids` and `expressions`
    ids: Texts
    expressions: Texts
    term_entries: Ints  # per term, ascending
    source: Ints  # per entry: an index into `files`
    lines: Ints
    label_cells: Labels
    label_names: Sequence[str] = ()
    files: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, number: int) -> Entry:
        return self.take([range(len(self))[number]])[0]

    def take(self, numbers: Ints | Sequence[int]) -> list[Entry]:
        numbers = np.asarray(numbers, np.intp)
        labels = self.labels(numbers).named(self.label_names)
        columns = zip(
            self.names.take(numbers).strings(),
            self.ids.take(numbers).strings(),
            self.source[numbers].tolist(),
            self.lines[numbers].tolist(),
            strict=True,
        )
        return [
            Entry(name or None, id or None, labels.get(index, ()), self.files[source], line)
            for index, (name, id, source, line) in enumerate(columns)
        ]

    def labels(self, numbers: Ints | Sequence[int]) -> Labels:
        return self.label_cells.take(np.asarray(numbers, np.intp))

    @cached_property
    def patterns(self) -> list[Pattern]:
        [numbers] = self.expressions.lengths.nonzero()
        return list(map(Pattern, self.expressions.take(numbers).strings(), numbers.tolist()))

    @cached_property
    def n_aliases(self) -> Ints:
        """Per entry. Its name is a term too, unless it has a pattern."""
        n_terms = np.bincount(self.term_entries, minlength=len(self))
        return np.asarray(n_terms - (self.expressions.lengths == 0))

    @cached_property
    def named(self) -> Mask:
        """Whether each entry's file has ids or aliases, so that its name is worth giving."""
        return np.isin(self.source, self.source[(self.ids.lengths > 0) | (self.n_aliases > 0)])

    def write_csv(self, path: Path) -> None:
        """One plain table that reads back as these entries."""
        terms = list(map(escaped, self.terms.strings()))
        bounds = self.term_entries.searchsorted(np.arange(len(self) + 1)).tolist()
        entries = zip(self.take(np.arange(len(self))), self.expressions.strings(), strict=True)
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
            # With a note, no row passes for a comment or a total.
            writer.writerow(["word", "label", "id", "aliases", "pattern", "note"])
            for number, (entry, pattern) in enumerate(entries):
                own = terms[bounds[number] : bounds[number + 1]]
                word, *aliases = [escaped(entry.name or ""), *own] if pattern else own
                cells = [word, "|".join(entry.labels), entry.id, "|".join(aliases), pattern]
                writer.writerow([*cells, f"from {entry.file}"])

    @classmethod
    def of(cls, rows: Sequence[ListRow], label_ids: dict[str, int]) -> "Entries":
        """The entries of one file's rows. Labels that are new are added to `label_ids`."""
        lines, words, _, ids, aliases, patterns = zip(*rows, strict=True) if rows else [()] * 6
        terms = names = Texts.of(words)
        n_terms = np.ones(len(rows), np.intp)
        if any(aliases) or any(patterns):
            own = [row.aliases if row.pattern else (row.word, *row.aliases) for row in rows]
            terms = Texts.of(list(chain.from_iterable(own)))
            n_terms = np.fromiter(map(len, own), np.intp)
        labels = [
            (number, 0, label_ids.setdefault(name, len(label_ids)))
            for number, row in enumerate(rows)
            for name in row.labels
        ]
        return cls(
            terms,
            names,
            Texts.of(ids),
            Texts.of(patterns),
            np.arange(len(rows)).repeat(n_terms),
            np.zeros(len(rows), np.int32),
            np.array(lines, np.int32),
            Labels(*np.array(labels, np.int32).reshape(-1, 3).T),
        )

    @classmethod
    def joined(cls, runs: Sequence["Entries"]) -> "Entries":
        """Runs that number their sources and their labels alike."""
        firsts = list(zip(runs, bounds_of(np.array(list(map(len, runs)))).tolist(), strict=False))
        cells = [replace(run.label_cells, index=run.label_cells.index + at) for run, at in firsts]
        texts: dict[str, Any] = {
            name: Texts.joined(getattr(run, name) for run in runs) for name in TEXT_COLUMNS
        }
        return cls(
            **texts,
            term_entries=np.concatenate([run.term_entries + at for run, at in firsts]),
            source=np.concatenate([run.source for run in runs]),
            lines=np.concatenate([run.lines for run in runs]),
            label_cells=Labels.joined(cells),
        )

    def as_source(self, source: int, label_ids: dict[str, int]) -> "Entries":
        """One file's entries, numbered as in a lexicon. New labels are added to `label_ids`."""
        ids = [label_ids.setdefault(name, len(label_ids)) for name in self.label_names]
        cells = self.label_cells
        cells = Labels(cells.index, cells.source + source, np.array(ids, np.int32)[cells.label])
        return replace(self, source=self.source + source, label_cells=cells)

    def keeping(self, terms: Mask) -> "Entries":
        """With only these terms, and without the entries that then match nothing."""
        if terms.all():
            return self
        is_left = self.expressions.lengths > 0
        is_left[self.term_entries[terms]] = True
        left = np.flatnonzero(is_left)
        return replace(
            self,
            terms=self.terms.take(np.flatnonzero(terms)),
            names=self.names.take(left),
            ids=self.ids.take(left),
            expressions=self.expressions.take(left),
            term_entries=left.searchsorted(self.term_entries[terms]),
            source=self.source[left],
            lines=self.lines[left],
            label_cells=self.labels(left),
        )

    @classmethod
    def stored(cls, arrays: Mapping[str, Array], fields: Mapping[str, Any]) -> "Entries":
        """Those of a lexicon's folder, or of one file's."""
        columns: dict[str, Any] = {x: arrays.get(array_name(x), _NONE) for x in NUMBER_COLUMNS}
        for name in TEXT_COLUMNS:
            size = len(columns["term_entries" if name == "terms" else "lines"])
            codes = arrays.get(array_name(f"{name}-codes"), np.empty(0, np.uint32))
            bounds = arrays.get(array_name(f"{name}-bounds"), np.zeros(size + 1, np.int64))
            columns[name] = Texts(codes, bounds)
        return cls(
            **columns,
            label_cells=Labels.stored(arrays, "entry-"),
            label_names=fields.get("labels", ()),
            files=[source["name"] for source in fields.get("sources", ())],
        )

    def write(self, writer: ArrayWriter) -> None:
        """Columns that hold nothing take no room."""
        for name in TEXT_COLUMNS:
            if len((texts := getattr(self, name)).codes):
                writer.add(array_name(f"{name}-codes"), np.uint32, [texts.codes])
                writer.add(array_name(f"{name}-bounds"), np.int64, [texts.bounds])
        for name in NUMBER_COLUMNS if len(self) else ():
            writer.add(array_name(name), np.int32, [getattr(self, name)])
        if len(self.label_cells):
            self.label_cells.write(writer, "entry-")


class EntryIndex:
    """From a lexicon's rows to its entries. Several terms may fold to one row."""

    def __init__(self, entries: Entries, term_rows: Ints, n_rows: int) -> None:
        self._entries = entries
        self._terms = np.argsort(term_rows, kind="stable")
        self._bounds = bounds_of(np.bincount(term_rows, minlength=n_rows))

    def find(self, texts: Texts, starts: Ints, rows: Ints) -> tuple[Ints, Ints]:
        """See `Lexicon.entries_at`."""
        counts = self._bounds[rows + 1] - (firsts := self._bounds[rows])
        if (counts == 1).all():
            return np.arange(len(rows)), self._entries.term_entries[self._terms[firsts]]
        index, terms = np.arange(len(rows)).repeat(counts), self._terms[ranges(firsts, counts)]
        spelled = self._entries.terms.take(terms)
        differs = spelled.codes != texts.codes[ranges(starts[index], spelled.lengths)]
        as_written = np.diff(bounds_of(differs)[spelled.bounds]) == 0
        wins = as_written | ~np.isin(index, index[as_written])
        index, entry = index[wins], self._entries.term_entries[terms[wins]]
        # A name and its alias may fold together.
        is_new = (np.diff(index, prepend=-1) != 0) | (np.diff(entry, prepend=-1) != 0)
        return index[is_new], entry[is_new]


def array_name(column: str) -> str:
    return "entry-" + column.replace("_", "-")


def compile_pattern(text: str, *, ignore_case: bool = False) -> Any:
    """By RE2, which takes linear time on any text. A bad pattern raises `re2.error`."""
    import re2

    options = re2.Options()
    options.log_errors, options.case_sensitive = False, not ignore_case
    return re2.compile(text, options)
