"""Small charts as HTML and SVG. page.css colours them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from lattice.report.languages import say
from lattice.report.render.html import safe

_SERIES_HUES = (255, 150, 50)


@dataclass(frozen=True)
class Meter:
    """One row of a bar chart."""

    name: str
    share: float  # how much of the bar is filled
    figures: Sequence[str]
    hue: int | None = None


def meters(rows: Iterable[Meter], headings: Sequence[str] = ()) -> str:
    """A bar chart as a table, with `headings` over the figures. Empty if there is no row."""
    body = []
    for row in rows:
        style = "" if row.hue is None else f' style="--hue:{row.hue}"'
        body.append(
            f'<tr{style}><th><span lang="zh" title="{safe(row.name)}">{safe(row.name)}</span></th>'
            f'<td class="meter"><div><div style="width:{row.share:.1%}"></div></div></td>'
            f"{''.join(f'<td>{safe(figure)}</td>' for figure in row.figures)}</tr>"
        )
    head = "".join(f"<th>{safe(heading)}</th>" for heading in headings)
    head = head and f"<thead><tr><td></td><td></td>{head}</tr></thead>"
    return f"<table>{head}<tbody>{''.join(body)}</tbody></table>" if body else ""


def counts(rows: Sequence[tuple[str, int]], hues: Sequence[int] = ()) -> str:
    """A bar chart of counts, scaled to the greatest."""
    most = max([1, *(count for _, count in rows)])
    return meters(
        Meter(name, count / most, [f"{count:,}"], hues[i] if hues else None)
        for i, (name, count) in enumerate(rows)
    )


def lines(
    series: Mapping[str, Sequence[tuple[float, float]]], x_name: str, marker: float | None = None
) -> str:
    """Up to three curves over whole numbers, with a dashed line at x = `marker`."""
    finite = {name: [p for p in points if math.isfinite(p[1])] for name, points in series.items()}
    if not (every := [point for points in finite.values() for point in points]):
        return ""
    xs, ys = zip(*every, strict=True)
    plot = _Plot(min(xs), max(xs), _ticks(min(ys), max(ys)))
    curves, key = [], []
    for (name, points), hue in zip(finite.items(), _SERIES_HUES, strict=False):
        dots = "".join(
            f'<circle cx="{plot.x(x)}%" cy="{plot.y(y)}%" r="2.5">'
            f"<title>{safe(x_name)} {x:g}: {safe(name)} {y:.4g}</title></circle>"
            for x, y in points
        )
        path = "".join(plot.line(*pair) for pair in pairwise(points))
        curves.append(f'<g style="--hue:{hue}">{path}{dots}</g>')
        key.append(f'<span><i class="dot" style="--hue:{hue}"></i>{safe(name)}</span>')
    if marker is not None:
        curves.append(plot.line((marker, plot.y_ticks[0]), (marker, plot.y_ticks[-1]), "marker"))
    legend = f'<p class="legend">{"".join(key)}</p>' if len(key) > 1 else ""
    return legend + plot.svg(x_name, reversed(curves))  # so that the first curve lies on top


def histogram(heights: Sequence[int], step: int, x_name: str) -> str:
    """Column i counts the values from i * step up to (i + 1) * step."""
    if not any(heights):
        return ""
    plot = _Plot(0, len(heights) * step, _ticks(0, max(heights), whole=True))
    marks = [
        f'<rect x="{plot.x(i * step)}%" y="{plot.y(height)}%" width="{plot.x(0.85 * step)}%" '
        f'height="{max(0.5, 100 - plot.y(height)):.1f}%" rx="1">'
        f"<title>{say('{} to {}: {:,}', i * step, (i + 1) * step - 1, height)}</title></rect>"
        for i, height in enumerate(heights)
        if height
    ]
    return plot.svg(x_name, marks)


@dataclass(frozen=True)
class _Plot:
    """Places values in per cent of the plot, so that it stretches and its text does not."""

    first: float
    last: float
    y_ticks: Sequence[float]

    def x(self, value: float) -> float:
        share = (value - self.first) / (self.last - self.first) if self.last > self.first else 0.5
        return round(100 * share, 1)

    def y(self, value: float) -> float:
        low, high = self.y_ticks[0], self.y_ticks[-1]
        return round(100 * (high - value) / (high - low), 1)

    def line(self, start: tuple[float, float], end: tuple[float, float], look: str = "") -> str:
        return (
            f'<line class="{look}" x1="{self.x(start[0])}%" y1="{self.y(start[1])}%" '
            f'x2="{self.x(end[0])}%" y2="{self.y(end[1])}%"/>'
        )

    def svg(self, x_name: str, marks: Iterable[str]) -> str:
        axes = [
            f'<line x2="100%" y1="{self.y(tick)}%" y2="{self.y(tick)}%"/>'
            f'<text x="-7" y="{self.y(tick)}%" dy="4" text-anchor="end">{_short(tick)}</text>'
            for tick in self.y_ticks
        ]
        axes += [
            f'<text x="{self.x(tick)}%" y="100%" dy="15" text-anchor="middle">{tick:g}</text>'
            for tick in _ticks(self.first, self.last, whole=True)
            if self.first <= tick <= self.last
        ]
        axes.append(f'<text x="50%" y="100%" dy="29" text-anchor="middle">{safe(x_name)}</text>')
        return f'<svg role="img">{"".join([*axes, *marks])}</svg>'


def _ticks(low: float, high: float, *, whole: bool = False) -> list[float]:
    """Two to seven round values, from `low` or below to `high` or above."""
    rough = (high - low) / 5 or 1
    power = 10 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    step = max(step, 1) if whole else step
    first = math.floor(low / step)
    return [i * step for i in range(first, max(first + 1, math.ceil(high / step)) + 1)]


def _short(value: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"
