"""Small charts as HTML and SVG. page.css colours them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from lattice.report.html import safe

# The plotting area, in an SVG of 340 by 170 units.
_LEFT, _RIGHT, _TOP, _BOTTOM = 38, 332, 8, 136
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
    marks, key = [], []
    if marker is not None:
        x = plot.x(marker)
        marks.append(f'<line class="marker" x1="{x}" x2="{x}" y1="{_TOP}" y2="{_BOTTOM}"/>')
    # Last to first, so that the first curve lies on top.
    for (name, points), hue in reversed(list(zip(finite.items(), _SERIES_HUES, strict=False))):
        path = " ".join(f"{plot.x(x)},{plot.y(y)}" for x, y in points)
        dots = "".join(
            f'<circle cx="{plot.x(x)}" cy="{plot.y(y)}" r="2.4">'
            f"<title>{safe(x_name)} {x:g}: {safe(name)} {y:.4g}</title></circle>"
            for x, y in points
        )
        marks.append(f'<g style="--hue:{hue}"><polyline points="{path}"/>{dots}</g>')
        key.insert(0, f'<span><i class="dot" style="--hue:{hue}"></i>{safe(name)}</span>')
    legend = f'<p class="legend">{"".join(key)}</p>' if len(key) > 1 else ""
    return plot.svg(x_name, marks) + legend


def histogram(heights: Sequence[int], step: int, x_name: str) -> str:
    """Column i counts the values from i * step up to (i + 1) * step."""
    if not any(heights):
        return ""
    plot = _Plot(0, len(heights) * step, _ticks(0, max(heights), whole=True))
    width = max(1.0, plot.x(step) - plot.x(0) - 1)
    marks = [
        f'<rect x="{plot.x(i * step)}" y="{plot.y(height)}" width="{width:.1f}" rx="1" '
        f'height="{max(0.6, _BOTTOM - plot.y(height)):.1f}">'
        f"<title>{i * step} to {(i + 1) * step - 1}: {height:,}</title></rect>"
        for i, height in enumerate(heights)
        if height
    ]
    return plot.svg(x_name, marks)


@dataclass(frozen=True)
class _Plot:
    first: float
    last: float
    y_ticks: Sequence[float]

    def x(self, value: float) -> float:
        share = (value - self.first) / (self.last - self.first) if self.last > self.first else 0.5
        return round(_LEFT + share * (_RIGHT - _LEFT), 1)

    def y(self, value: float) -> float:
        low, high = self.y_ticks[0], self.y_ticks[-1]
        return round(_BOTTOM - (value - low) / (high - low) * (_BOTTOM - _TOP), 1)

    def svg(self, x_name: str, marks: Iterable[str]) -> str:
        axes = [
            f'<line x1="{_LEFT}" x2="{_RIGHT}" y1="{self.y(tick)}" y2="{self.y(tick)}"/>'
            f'<text x="{_LEFT - 6}" y="{self.y(tick) + 4}" text-anchor="end">{_short(tick)}</text>'
            for tick in self.y_ticks
        ]
        axes += [
            f'<text x="{self.x(tick)}" y="{_BOTTOM + 15}" text-anchor="middle">{tick:g}</text>'
            for tick in _ticks(self.first, self.last, whole=True)
            if self.first <= tick <= self.last
        ]
        axes.append(
            f'<text x="{_RIGHT}" y="{_BOTTOM + 30}" text-anchor="end">{safe(x_name)}</text>'
        )
        return f'<svg viewBox="0 0 340 170" role="img">{"".join([*axes, *marks])}</svg>'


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
