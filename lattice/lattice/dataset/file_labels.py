"""Which labels each train file was labelled for.

A file that was labelled before a label was added holds its entities as O, and would teach a model
to miss them. The counts can show that a file lacks a label, but only the user knows why.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from lattice.corpus.diagnostics import Reading
from lattice.corpus.documents import Spans
from lattice.dataset.manifest import FileLabels
from lattice.errors import Hint, LatticeError

_COMMON = 0.02  # of the documents in the files that have a label
_EXPECTED = 10  # documents with the label, that the other files would hold at the same rate
_CHANCE = 1e-6
_SMALL = 10  # documents; smaller files of a folder, such as brat's, are counted together


@dataclass
class FileCounts:
    """Consecutive documents of one file, or of one source's small files."""

    source: str
    file: str
    documents: int
    with_label: dict[str, int]  # how many of them have each label

    def extend(self, later: "FileCounts") -> None:
        self.documents += later.documents
        self.with_label = Counter(self.with_label) + Counter(later.with_label)


def count_files(spans: Spans, reading: Reading) -> Iterator[FileCounts]:
    """The counts of one slice's files."""
    first, sizes = 0, reading.file_documents
    for number, (file, size) in enumerate(sizes):
        bounds = spans.bounds[first : first + size + 1]
        has = np.zeros((size, len(spans.labels)), np.bool_)
        has[np.arange(size).repeat(np.diff(bounds)), spans.label[bounds[0] : bounds[-1]]] = True
        counts = zip(spans.labels, has.sum(axis=0).tolist(), strict=True)
        continued = number == 0 and reading.files < len(sizes)
        if size:
            name = file if size >= _SMALL or continued else reading.file
            yield FileCounts(reading.file, name, size, {label: n for label, n in counts if n})
        first += size


def refuse_uneven_labels(files: Sequence[FileCounts]) -> None:
    if not (labels := _uneven_labels(files)):
        return
    label, *others = labels
    having = [file for file in files if label in file.with_label]
    lacking = [file for file in files if label not in file.with_label]
    cause = (
        f"{label} is in {sum(file.with_label[label] for file in having):,} of {_documents(having)}"
        f", and in none of {_documents(lacking)}"
    )
    if others:
        cause += f". Other labels that some train files lack: {', '.join(others[:10])}"
    hint = (
        f"If the files that lack {label} were not labelled for it, add {{labels_per_file}}, or "
        "they would teach the model to miss it. If they truly hold none, add {same_labels}."
    )
    raise LatticeError(cause, Hint(hint, labels_per_file=True, same_labels=True))


def labels_of_files(files: Sequence[FileCounts], trained: Sequence[str]) -> list[FileLabels]:
    """What each train file speaks about; nothing if all speak about every label.

    A folder's files share their labels, but for those that some lack by more than chance.
    """
    of_source: dict[str, set[str]] = {}
    for file in files:
        of_source.setdefault(file.source, set()).update(file.with_label)
    from_corrections = set(trained).difference(*of_source.values())
    uneven = set(_uneven_labels(files))

    def labels(file: FileCounts) -> list[str]:
        known = of_source[file.source] - uneven.difference(file.with_label) | from_corrections
        return [label for label in trained if label in known]

    found = []
    for (source, known), group in groupby(files, lambda file: (file.source, labels(file))):
        run = list(group)
        name = run[0].file if len(run) == 1 else source
        found.append(FileLabels(name, sum(file.documents for file in run), known))
    return found if any(file.labels != list(trained) for file in found) else []


def _uneven_labels(files: Sequence[FileCounts]) -> list[str]:
    """Those that are common in some files, and absent from others that are too large for chance."""
    total, uneven = sum(file.documents for file in files), []
    for label in sorted({label for file in files for label in file.with_label}):
        having = [file for file in files if label in file.with_label]
        size = sum(file.documents for file in having)
        count = sum(file.with_label[label] for file in having)
        # That `count` documents, drawn at random, all lie in as few files as these do.
        log_chance = _log_choose(len(files), len(having))
        log_chance += _log_choose(size, count) - _log_choose(total, count)
        rate = count / size
        if (
            rate >= _COMMON
            and rate * (total - size) >= _EXPECTED
            and log_chance < math.log(_CHANCE)
        ):
            uneven.append(label)
    return uneven


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _documents(files: Sequence[FileCounts]) -> str:
    names = list(dict.fromkeys(file.file for file in files))
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return f"the {sum(f.documents for f in files):,} documents of {', '.join(names[:3])}{more}"
