"""A sample in the terminal: one row per entity or word, under the characters that it covers."""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

import click
from rich.cells import cell_len, set_cell_size

from lattice.dataset.samples import Sample
from lattice.drawing.layout import Span, break_costs, glyph, spread, visible, wrap
from lattice.report.selection import Located
from lattice_cli.display.terminal import console

_COLOURS = ("green", "magenta", "yellow", "cyan", "red", "blue")
_LABEL = 16  # columns
_LEAST_ROOM = 12  # columns for the text, however narrow the terminal
_TICK = 5  # characters between numbers on the ruler


class _Row(NamedTuple):
    start: int
    end: int
    name: str  # an entity's label, or a word's labels and id
    colour: str | None  # a word has one if it is exactly an entity
    is_entity: bool = False


class Stacker:
    """Draws samples to fit the terminal, and keeps each label's colour from one to the next."""

    def __init__(self) -> None:
        terminal = console()
        self._width = terminal.width
        self._coloured = terminal.color_system is not None and not terminal.no_color
        self._colours: dict[str, str] = {}

    def lines(self, located: Located) -> Iterator[str]:
        sample, text = located.sample, located.sample.text
        rows = self._rows(sample)
        digits = max(4, len(str(max([len(text), *(row.end for row in rows)]))))
        labelled = sample.entities or any(word.labels for word in sample.words)
        names = [("id", any(word.id for word in sample.words)), ("label", labelled)]
        heading = "/".join(name for name, present in names if present)
        name_width = max(map(cell_len, {heading, *(row.name for row in rows)}))

        def margin(head: object, tail: object, name: str) -> str:
            padding = " " * (name_width - cell_len(name))
            return f"{head:>{digits}} {tail:>{digits}}  " + f"{padding}{name}  " * bool(name_width)

        indent = len(margin("", "", ""))
        glyphs = list(map(glyph, text))
        columns = list(accumulate(map(cell_len, glyphs), initial=0))
        spans = [(row.start, min(row.end, len(text))) for row in rows]
        room = max(_LEAST_ROOM, self._width - indent - 1)  # one column is kept for the mark ›
        lines = wrap(break_costs(text, spans), columns, room, (0, len(text)))

        counts = f"{_counted(len(text), 'character')}, {_counted(len(sample.words), 'word')}"
        yield f"{self._style(located.caption, bold=True)}  {self._style(counts, dim=True)}"
        for (first, stop), reaching in zip(lines, spread(spans, lines), strict=True):
            ruler = _ruler(columns, (first, stop), room)
            yield self._style((margin("head", "tail", heading) + ruler).rstrip(), dim=True)
            yield " " * indent + self._style("".join(glyphs[first:stop]), bold=True)
            leaders = list(map(_leader, glyphs[first:stop]))
            for row in (rows[i] for i in reaching):
                start, end = max(row.start, first), min(row.end, stop)
                left = margin(row.start, row.end - 1, row.name)
                if row.start < first:
                    left = left[:-1] + "‹"
                yield (
                    self._style(left, fg=row.colour, dim=not row.is_entity)
                    + self._style("".join(leaders[: start - first]), dim=True)
                    + self._style("".join(glyphs[start:end]), fg=row.colour, reverse=row.is_entity)
                    + "›" * (row.end > stop)
                )
        yield ""

    def _rows(self, sample: Sample) -> list[_Row]:
        rows = []
        for entity in sample.entities or ():
            colour = _COLOURS[len(self._colours) % len(_COLOURS)]
            colour = self._colours.setdefault(entity.label, colour)
            label = _fitted(entity.label)
            rows.append(_Row(entity.start, entity.end, label, colour, is_entity=True))
        exact = {(row.start, row.end): row.colour for row in rows}
        for word in sample.words:
            span = word.head, word.tail + 1
            labels = f"[{_fitted('/'.join(word.labels))}]" if word.labels else ""
            rows.append(_Row(*span, f"{labels} {word.id or ''}".strip(), exact.get(span)))
        return rows

    def _style(self, text: str, **style: Any) -> str:
        chosen = {name: value for name, value in style.items() if value}
        return click.style(text, **chosen) if self._coloured and chosen and text else text


def _fitted(label: str) -> str:
    label = visible(label)
    return label if cell_len(label) <= _LABEL else set_cell_size(label, _LABEL - 3) + "..."


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _ruler(columns: Sequence[int], line: Span, room: int) -> str:
    """Every fifth position, and the line's first, over its character."""
    first, stop = line
    ruler = ""
    for position in (first, *range(first + _TICK - first % _TICK, stop, _TICK)):
        column = columns[position] - columns[first]
        if (not ruler or len(ruler) < column) and column + len(str(position)) <= room:
            ruler = ruler.ljust(column) + str(position)
    return ruler


@cache
def _leader(shown: str) -> str:
    """Filler as wide as a character.

    Terminals set up for Chinese draw “ ” … — two columns wide, and others one. They all do the
    same to ·, so that stands under those, and the words line up either way.
    """
    width = cell_len(shown)
    if len(shown) == 1 and width == 1 and unicodedata.east_asian_width(shown) == "A":
        return "·"
    return ". " if width == 2 else " " * width
