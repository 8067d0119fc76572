"""The loop that cuts each output row into strips of neighbouring pixels: templates/kernels/strips.c.j2.

Which columns of a strip are padding is known at compile time, so the strips at the edges can get code of their own.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, Generic, NamedTuple, TypeVar

from mcuplan.ir.arguments import Code
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.problems import Axis
from mcuplan.kernels.routine import Routine, code_bytes
from mcuplan.kernels.windows import Way, WindowedKernel

Columns = tuple[tuple[int | None, ...], ...]
"""[pixel][tap]: the input column, counted from the strip's first one inside the image; None for padding."""

T = TypeVar("T", bound=Hashable)


@dataclass(frozen=True)
class Strip:
    x: Axis
    first: int
    pixels: int
    rows: int = 1
    """In a time series, whose rows are one pixel, a strip runs down so many rows instead."""

    @property
    def left(self) -> int:
        """The input column at which the first window starts. It may lie outside the image."""
        return self.first * self.x.stride - self.x.padding

    @cached_property
    def _windows(self) -> list[range]:
        lefts = (self.left + pixel * self.x.stride for pixel in range(self.pixels))
        return [range(left, left + self.x.extent, self.x.dilation) for left in lefts]

    @cached_property
    def start(self) -> int:
        """The first input column that it reads."""
        return min((each for window in self._windows for each in window if 0 <= each < self.x.input), default=0)

    @cached_property
    def columns(self) -> Columns:
        return tuple(tuple(c - self.start if 0 <= c < self.x.input else None for c in each) for each in self._windows)

    @property
    def uses(self) -> tuple[tuple[int | None, tuple[tuple[int, int], ...]], ...]:
        """Each of its `columns` once, from left to right, with the (pixel, tap) pairs that read it."""
        readers: dict[int, list[tuple[int, int]]] = {}
        for pixel, window in enumerate(self._windows):
            for tap, column in enumerate(window):
                readers.setdefault(column, []).append((pixel, tap))
        return tuple((c - self.start if 0 <= c < self.x.input else None, tuple(readers[c])) for c in sorted(readers))

    @property
    def edges(self) -> str:
        """Tells apart the names of a row's functions."""
        return "_left" * (self.columns[0][0] is None) + "_right" * (self.columns[-1][-1] is None)


class Stretch(NamedTuple, Generic[T]):
    """Neighbouring strips with the same code."""

    code: T
    first: Strip
    strips: int


def stretches(x: Axis, pixels: int, code_of: Callable[[Strip], T], rows: int = 1) -> tuple[Stretch[T], ...]:
    """Cuts a row into strips of so many pixels. The last may have fewer."""
    strips = [Strip(x, first, min(pixels, x.output - first), rows) for first in range(0, x.output, pixels)]
    # Strips that meet no padding have the same columns, so one of them is asked for all.
    inner = x.unpadded
    alike = groupby(strips, lambda each: (each.first in inner and each.first + pixels - 1 in inner) or each)
    # A loop moves by whole strips. So its strips must also skip equally many columns of padding on their left.
    runs = [((code_of(run[0]), run[0].start - run[0].left), run) for run in (list(each) for _, each in alike)]
    merged = ((key[0], [strip for _, run in same for strip in run]) for key, same in groupby(runs, lambda run: run[0]))
    return tuple(Stretch(code, run[0], len(run)) for code, run in merged)


@dataclass(frozen=True, kw_only=True)
class Strips(Way):
    """The routines compute every channel of one strip. Beside `lines`, `output` and the operands, they may take:

    - `offset`: the elements from the start of a line to the strip's `start`;
    - `left` and `column`: those to its `left`, and the same in columns;
    - `inside` and `rows_inside`: the part of `lines` that lies inside the image, and its length;
    - `filter`: see `filters`.
    """

    pixels: int
    routines: Callable[[Strip], Sequence[Routine]]
    """They are called in order."""
    rows: int = 1
    """For a time series. `lines` then has the lines of each row in turn, and single rows make up a call's rest."""
    filters: int = 1
    """Each row is computed so many times, as for a depth multiplier."""
    filter_step: int = 0
    """The elements that `offset` grows by each time, as from one group of channels to the next."""

    def candidate(self, kernel: WindowedKernel[Any]) -> Candidate:
        geometry, chip = kernel.geometry, kernel.chip
        bands = {
            rows: stretches(geometry.x, self.pixels, lambda strip: tuple(self.routines(strip)), rows)
            for rows in dict.fromkeys((self.rows, 1))
        }
        every = [routine for band in bands.values() for stretch in band for routine in stretch.code]
        outline, arguments = kernel.through_ring(self, every)
        size = int(sum(100 + 30 * len(band) for band in bands.values()) + code_bytes(every))
        per_call, per_pass = kernel.reading_cycles(self)

        def row_cycles(rows: int) -> float:
            calls = [(stretch.strips, routine) for stretch in bands[rows] for routine in stretch.code]
            cycles = self.filters * sum(count * (each.cycles + 6 * chip.prices.step) for count, each in calls)
            cycles += per_pass * sum(count * each.passes for count, each in calls)
            cycles += self.filters * chip.code_waits(size) * (size > chip.flash.code_cache_bytes)
            return kernel.row_table_cycles + cycles / rows

        cost = Cost(
            # Calls are cut at multiples of the tall strip, so only the last rows are left to the short one. At least
            # one counts, since an outer kernel that calls single rows takes their cost from here.
            once=max(1, geometry.y.output % self.rows) * (row_cycles(1) - row_cycles(self.rows)),
            per_call=30 + per_call + chip.code_waits(size),
            per_row=row_cycles(self.rows),
            code_bytes=size,
        )
        code = Code(
            "strips.by_strips",
            name=kernel.code_name,
            outline=outline,
            bands=tuple(bands.items()),
            filters=self.filters,
            filter_step=self.filter_step,
            counts_rows=any(each.reads("rows_inside") for each in every),
            finds_inside=any(each.reads("inside") for each in every),
        )
        return Candidate(code, arguments, geometry.y.output, self.rows, cost=cost)
