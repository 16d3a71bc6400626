"""The geometry of the pages' small plots. templates/charts.html draws them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from lattice.drawing.languages import say

_COLUMNS = 32  # the most in a histogram


@dataclass(frozen=True)
class Axis:
    name: str
    low: float
    high: float
    ticks: dict[float, str]

    @classmethod
    def over(
        cls, name: str, values: Sequence[float], *, whole: bool = False, tight: bool = False
    ) -> Self:
        """With two to seven round ticks. It ends at a tick or, if `tight`, at the last value."""
        low, high = min(values), max(values)
        rough = (high - low) / 5 or 1
        power = 10 ** math.floor(math.log10(rough))
        step = next((n * power for n in (1, 2, 5) if n * power >= rough), 10 * power)
        step = max(step, 1) if whole else step
        last = math.ceil(high / step)
        first = min(math.floor(low / step), max(0, last - 1))
        ticks = [i * step for i in range(first, max(first + 1, last) + 1)]
        if not tight:
            low, high = ticks[0], ticks[-1]
        return cls(name, low, high, {tick: _short(tick) for tick in ticks if low <= tick <= high})

    def at(self, value: float) -> float:
        """In per cent of the axis, so that a plot stretches and its text does not."""
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(100 * share, 1)


class Point(NamedTuple):
    x: float
    y: float
    hover: str
    note: str = ""  # written beside it
    ringed: bool = False


class Curve(NamedTuple):
    name: str
    hue: int
    points: Sequence[Point]


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis
    curves: Sequence[Curve] = ()
    columns: Sequence[Point] = ()  # of a histogram, by their top left corners
    column_width: int = 0


def line_plot(x_name: str, curves: Sequence[Curve]) -> Plot | None:
    """Curves over whole numbers."""
    if not (points := [point for curve in curves for point in curve.points]):
        return None
    x = Axis.over(x_name, [point.x for point in points], whole=True, tight=True)
    return Plot(x, Axis.over("", [point.y for point in points]), curves)


def histogram(x_name: str, counts: Sequence[int]) -> Plot | None:
    """`counts[i]` is how often the value i occurs."""
    if not any(counts):
        return None
    width = math.ceil(len(counts) / _COLUMNS)
    columns = [
        Point(first, height, say("{} to {}: {:,}", first, first + width - 1, height))
        for first in range(0, len(counts), width)
        if (height := sum(counts[first : first + width]))
    ]
    x = Axis.over(x_name, [0, columns[-1].x + width], whole=True, tight=True)
    y = Axis.over("", [0, *(column.y for column in columns)], whole=True)
    return Plot(x, y, columns=columns, column_width=width)


def _short(value: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"
