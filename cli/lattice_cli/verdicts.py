"""The report of `lattice check` in the terminal."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from lattice.report.findings import STATUSES, Finding, Report
from lattice.report.layout import visible
from lattice_cli.terminal import console

_STYLES = {"pass": "green", "warn": "bold yellow", "fail": "bold red"}
_MISSED = 3  # entities listed beside each label


def print_report(report: Report) -> None:
    terminal = console()
    if report.splits:
        terminal.print(_splits(report), "")
    if report.labels:
        terminal.print(_labels(report), "")
    for finding in report.checks:
        for line in _finding(finding, terminal):
            terminal.print(line, soft_wrap=True)
    counts = Counter(finding.status for finding in report.checks)
    summary = ", ".join(f"{counts[status]} {status}" for status in STATUSES)
    terminal.print(f"\n{summary}", style=_STYLES[report.status])


def _splits(report: Report) -> Table:
    headings = ["documents", "samples", "characters", "words", "entities"]
    rows = [
        [
            name,
            *(f"{getattr(split, heading):,}" for heading in headings),
            "/".join(map(str, split.tokens.values())),
        ]
        for name, split in report.splits.items()
    ]
    return _table(["split", *headings, "tokens p50/90/99/max"], rows)


def _labels(report: Report) -> Table:
    rows = [
        [
            name,
            *(f"{label.entities[split]:,}" for split in label.entities),
            f"{label.coverage:.0%}",
            ", ".join(f"{found.text} ×{found.count}" for found in label.missed[:_MISSED]),
        ]
        for name, label in report.labels.items()
    ]
    splits = next(iter(report.labels.values())).entities
    table = _table(["label", *splits, "in lexicon", "commonest that it lacks"], rows)
    table.columns[-1].justify = "left"
    table.columns[-1].no_wrap = False
    return table


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column(headings[0], max_width=24, overflow="fold")
    for heading in headings[1:]:
        table.add_column(heading, justify="right", no_wrap=True, overflow="fold")
    for row in rows:
        table.add_row(*(Text(visible(cell)) for cell in row))
    return table


def _finding(finding: Finding, terminal: Console) -> Iterator[Text]:
    """The message wraps under itself. Examples do not, so that a path can be copied whole."""
    margin = Text(finding.status, _STYLES[finding.status])
    for line in Text(visible(finding.message)).wrap(terminal, max(20, terminal.width - 6)):
        line.rstrip()
        yield Text.assemble(margin, "  ", line)
        margin = Text(" " * len(margin))
    for example in finding.examples:
        yield Text.assemble(" " * 8, (visible(example.place), "dim"), "  ", visible(example.text))
