"""The geometry of the chart of the trade: time against RAM, and time against flash, with a point for each plan."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mcuplan.report.fit import Report

WIDTH, HEIGHT = 400, 240
_SPACING = 14
"""Points that would lie closer than this share a marker."""


class ChartAxis(NamedTuple):
    """It covers the values with a margin, and so need not start at zero."""

    ticks: Sequence[float]
    length: int

    @classmethod
    def of(cls, values: Sequence[float], length: int) -> "ChartAxis":
        margin = max(0.08 * (max(values) - min(values)), 0.01 * max(values)) or 1
        low, high = max(0, min(values) - margin), max(values) + margin
        decade = 10 ** math.floor(math.log10((high - low) / 4))
        step = next(decade * factor for factor in (1, 2, 5, 10) if (high - low) / (decade * factor) <= 4)
        return cls([step * i for i in range(math.floor(low / step), math.ceil(high / step) + 1)], length)

    def position(self, value: float) -> float:
        return round(self.length * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 1)

    def covers(self, value: float) -> bool:
        return self.ticks[0] <= value <= self.ticks[-1]


class ChartPoint(NamedTuple):
    x: float
    y: float
    trades: list[tuple[str, Report]]
    """The trades that share this marker, each with its letter."""


class Panel(NamedTuple):
    x_key: str
    y_key: str
    x: ChartAxis
    y: ChartAxis
    markers: Sequence[ChartPoint]


def lettered(report: Report) -> list[tuple[str, Report]]:
    """Gives each trade a letter, from the one with the least RAM to the one with the most."""
    trades = sorted(report["trade_offs"], key=lambda trade: (trade["ram_bytes"], trade["estimated_flash_bytes"]))
    return [(chr(ord("A") + index), trade) for index, trade in enumerate(trades)]


def panels(report: Report) -> list[Panel]:
    """Without a timing model there is only flash against RAM."""
    if report["estimated_cycles"] is None:
        return [_panel(report, "ram_bytes", "estimated_flash_bytes")]
    time = "estimated_seconds" if report["clock_hz"] else "estimated_cycles"
    return [_panel(report, size, time) for size in ("ram_bytes", "estimated_flash_bytes")]


def _panel(report: Report, x_key: str, y_key: str) -> Panel:
    trades = lettered(report)
    x, y = (
        ChartAxis.of([trade[key] for _, trade in trades], length) for key, length in ((x_key, WIDTH), (y_key, HEIGHT))
    )
    markers: list[ChartPoint] = []
    for letter, trade in trades:
        place = x.position(trade[x_key]), round(HEIGHT - y.position(trade[y_key]), 1)
        if near := next((marker for marker in markers if math.dist(place, marker[:2]) < _SPACING), None):
            near.trades.append((letter, trade))
        else:
            markers.append(ChartPoint(*place, [(letter, trade)]))
    return Panel(x_key, y_key, x, y, markers)
