"""The report of `lattice check` in the terminal."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from lattice.drawing.layout import shortened, visible
from lattice.report.checks.findings import STATUSES, DictionaryFigures, Finding, Report
from lattice_cli.display.terminal import console

_STYLES = {"pass": "green", "warn": "bold yellow", "fail": "bold red"}
_MISSED = 3  # entities or terms listed beside each label


def print_report(report: Report) -> None:
    terminal = console()
    lines = [*_splits(report), *_labels(report)]
    lines += [line for dictionary in report.dictionaries for line in _dictionary(dictionary)]
    lines += [line for finding in report.checks for line in _finding(finding, terminal)]
    counts = Counter(finding.status for finding in report.checks)
    summary = ", ".join(f"{counts[status]} {status}" for status in STATUSES)
    for line in (*lines, Text(), Text(summary, _STYLES[report.status])):
        terminal.print(line, soft_wrap=True)


def _splits(report: Report) -> Iterator[Text]:
    counted = ["documents", "samples", "characters", "words", "entities"]
    rows = [
        [
            name,
            *(f"{getattr(split, figure):,}" for figure in counted),
            "/".join(map(str, split.tokens.values())),
        ]
        for name, split in report.splits.items()
    ]
    return _table(["split", *counted, "tokens p50/90/99/max"], rows)


def _labels(report: Report) -> Iterator[Text]:
    rows = [
        [
            shortened(name),
            *(f"{count:,}" for count in label.entities.values()),
            f"{label.coverage:.0%}",
            ", ".join(f"{shortened(each.text)} ×{each.count:,}" for each in label.missed[:_MISSED]),
        ]
        for name, label in report.labels.items()
    ]
    splits = next((list(label.entities) for label in report.labels.values()), [])
    return _table(["label", *splits, "in lexicon", "commonest that it lacks"], rows)


def _dictionary(dictionary: DictionaryFigures) -> Iterator[Text]:
    def shares(row: Mapping[str, Any] | None) -> str:
        if row is None:
            return "-"
        precision = f"{row['precision']:.0%}" if row.get("predicted", 1) else "-"
        return f"{precision} /{row['recall']:>5.0%}"

    splits, rows = dictionary.splits.values(), []
    for label in dictionary.labels:
        terms = [term for term in dictionary.worst_terms if term.label == label][:_MISSED]
        worst = ", ".join(f"{shortened(term.text)} {term.wrong:,}:{term.right:,}" for term in terms)
        rows.append([shortened(label), *(shares(s["labels"].get(label)) for s in splits), worst])
    rows.append(["all", *map(shares, splits), ""])
    yield Text(f"{visible(dictionary.name)} as a tagger: precision / recall")
    yield from _table(["label", *dictionary.splits, "worst terms, wrong:right"], rows)


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[Text]:
    """A name, figures, then free text. rich's tables would squeeze these to fit the terminal."""
    if not rows:
        return
    cells = [list(map(visible, row)) for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for number, (name, *figures, rest) in enumerate(cells):
        aligned = map(str.rjust, figures, widths[1:])
        line = "  ".join([name + " " * (widths[0] - cell_len(name)), *aligned, rest])
        yield Text(line.rstrip(), "" if number else "dim")
    yield Text()


def _finding(finding: Finding, terminal: Console) -> Iterator[Text]:
    """The message wraps under itself. Examples do not, so that a path can be copied whole."""
    margin = Text(finding.status, _STYLES[finding.status])
    for line in Text(visible(finding.message)).wrap(terminal, max(20, terminal.width - 6)):
        line.rstrip()
        yield Text.assemble(margin, "  ", line)
        margin = Text(" " * len(margin))
    for example in finding.examples:
        yield Text.assemble(" " * 8, (visible(example.place), "dim"), "  ", visible(example.text))
