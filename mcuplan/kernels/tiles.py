"""The loop that multiplies tiles of output pixels, which run on from row to row: templates/kernels/tiles.c.j2.

A tile's windows are first gathered into a buffer. Only a pointwise layer may also be read where it lies.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import gcd
from typing import Any

from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Argument, Code, Read, RowCount, Scratch
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.kernels.common import grain
from mcuplan.kernels.gathering import MOST_STACK_BYTES, Gatherer
from mcuplan.kernels.routine import Routine, code_bytes
from mcuplan.kernels.windows import Way, WindowedKernel


@dataclass(frozen=True)
class Tiling:
    """What the template needs to know of `Tiles`."""

    pixels: int
    group: int
    full: tuple[Routine, ...]
    narrow_pixels: int
    narrow: tuple[Routine, ...]
    gatherer: Gatherer | None
    stack_length: int
    """The elements of the buffer if it lies on the stack; 0 if it lies in `scratch`."""

    @property
    def routines(self) -> list[Routine]:
        gatherer = self.gatherer
        gathering = [gatherer.inside, gatherer.anywhere, *gatherer.by_tile] if gatherer else []
        return [*self.full, *self.narrow, *filter(None, gathering)]

    @property
    def takes_any_count(self) -> bool:
        """Whether one call of the routines can compute all pixels."""
        return not self.gatherer and self.pixels == 1 and self.full[0].reads("pixels")


@dataclass(frozen=True, kw_only=True)
class Tiles(Way):
    """The routines compute every channel of some pixels. They take `input`, which is the buffer or the pixels where
    they lie, `output` and the operands, and perhaps their number as `pixels` or as `tiles`."""

    pixels: int
    routines: Callable[[int], Sequence[Routine]]
    """For so many pixels. They are called in order."""
    gatherer: Gatherer | None = None
    group: int = 1
    """The routines for a full group of tiles also take fewer, so that all of them share one reading of the weights."""
    narrow_pixels: int = 0
    """If full tiles may not divide the pixels of a call, tiles of so many come first until they do. 0 is one fewer."""
    grain_pixels: int = 0
    """The fewest pixels that a call should have. 0 is one tile."""

    def candidate(self, kernel: WindowedKernel[Any]) -> Candidate:
        geometry, problem, gatherer = kernel.geometry, kernel.problem, self.gatherer
        length = self.group * gatherer.tile_length + gatherer.slack if gatherer else 0
        size = length * gatherer.element_bytes if gatherer else 0
        is_on_stack = gatherer is not None and gatherer.may_use_stack and size <= MOST_STACK_BYTES
        way = replace(self, operands={**self.operands, "scratch": Scratch(size)}) if size and not is_on_stack else self
        narrow_pixels = (self.narrow_pixels or self.pixels - 1) if geometry.x.output % self.pixels else 0
        full, narrow = self.routines(self.pixels * self.group), self.routines(narrow_pixels) if narrow_pixels else ()
        tiling = Tiling(
            self.pixels, self.group, tuple(full), narrow_pixels, tuple(narrow), gatherer, length * is_on_stack
        )
        band = grain(geometry, self.grain_pixels or self.pixels)
        cost = self._cost(kernel, tiling, band)
        segments = self._segments(kernel, cost)
        if gatherer and not gatherer.by_tile:
            outline, arguments = kernel.through_ring(way, tiling.routines, segments)
            code = Code("tiles.by_windows", name=kernel.code_name, outline=outline, tiling=tiling, segments=segments)
        else:
            code, arguments = way._pointwise(kernel, tiling, geometry.x.output // segments)
        # A tile is in the buffer before its outputs are stored, so they can replace it if they are equally long.
        keeps_size = problem.input.type == problem.output.type == "int8" and geometry.input_channels == kernel.pitch
        is_whole = geometry.output_channels == kernel.pitch and geometry.pixels > geometry.batch
        return Candidate(
            code,
            arguments,
            geometry.y.output * segments,
            band,
            in_place=bool(gatherer and gatherer.by_tile and keeps_size and is_whole),
            cost=replace(cost, per_row=cost.per_row / segments + kernel.row_table_cycles * (segments > 1)),
        )

    def _pointwise(self, kernel: WindowedKernel[Any], tiling: Tiling, width: int) -> tuple[Code, dict[str, Argument]]:
        """Where one call of one routine does all the work, it needs no loop around it."""
        problem, geometry, (routine, *others) = kernel.problem, kernel.geometry, tiling.routines
        arguments: dict[str, Argument] = {"input": Read(problem.input, "rows"), "output": problem.write}
        arguments |= {"pixels": RowCount(width), **self.operands}
        passed = routine.arguments()
        is_one_call = not others and (tiling.takes_any_count or geometry.pixels == geometry.batch)
        if is_one_call and all(isinstance(each, int) or each in arguments for each in passed.values()):
            return routine.code, {
                name: each if isinstance(each, int) else arguments[each] for name, each in passed.items()
            }
        outline = kernel.outline(self.operands, tiling.routines)
        # The function takes any number of pixels, so layers that differ only in those share it.
        sizes = {"depth": geometry.input_channels, "pitch": outline.pitch, "types": (outline.input, outline.output)}
        return Code(
            "tiles.pointwise", name=kernel.code_name, tiling=tiling, operands=outline.operands, **sizes
        ), arguments

    def _segments(self, kernel: WindowedKernel[Any], cost: Cost) -> int:
        """Into how many of the layer's rows each row of the image is cut, so that one of them fits a time slice.

        Unlike a cut by channels, this gathers no window twice, and the output can still overlap the input.
        """
        geometry, longest, pixels = kernel.geometry, kernel.chip.longest_call, self.pixels * self.group
        if longest is None or pixels == 1 or cost.cycles(1) <= longest:
            return 1
        width, fixed = geometry.x.output, cost.per_call + kernel.row_table_cycles
        counts = [count for count in range(1, width // pixels + 1) if width % (count * pixels) == 0] or [1]
        return next((each for each in counts if fixed + cost.per_row / each <= longest), counts[-1])

    def _cost(self, kernel: WindowedKernel[Any], tiling: Tiling, band: int) -> Cost:
        chip, width, count = kernel.chip, kernel.geometry.x.output, self.pixels * self.group
        per_call, per_pass = kernel.reading_cycles(self)

        def cycles(pixels: int) -> float:
            return sum(each.cycles + per_pass * each.passes for each in self.routines(pixels))

        entry = cycles(0) if tiling.takes_any_count else 0
        per_group, gathering = cycles(count) - entry, self._gathering(kernel, tiling)
        # The gathering and the product take turns in the code cache. A third of the gathering runs only at the edges.
        overflow = gathering.code_bytes * 2 / 3 + code_bytes(tiling.full) - chip.flash.code_cache_bytes
        if not tiling.takes_any_count:
            per_group += chip.code_waits(min(max(0, 5 * overflow), overflow + chip.flash.code_cache_bytes))
        size = int(gathering.code_bytes + code_bytes([*tiling.full, *tiling.narrow]))
        per_call += gathering.per_call + entry + chip.code_waits(size)
        if self.group > 1 and (rest := band * width % count // self.pixels * self.pixels):
            per_call += max(0, cycles(rest) - entry - per_group * rest / count)
        excess = max(0, cycles(tiling.narrow_pixels) - per_group * tiling.narrow_pixels / count) if tiling.narrow else 0
        narrow_tiles = (self.pixels // gcd(self.pixels, tiling.narrow_pixels) - 1) / 2 * excess
        # A time series is cut at multiples of the tile, so only its last call has narrow ones.
        once, per_call = (narrow_tiles, per_call) if width == 1 else (0, per_call + narrow_tiles)
        return Cost(
            once=once, per_call=per_call, per_row=gathering.per_row + width / count * per_group, code_bytes=size
        )

    def _gathering(self, kernel: WindowedKernel[Any], tiling: Tiling) -> Cost:
        """What the loop takes apart from the products."""
        gatherer, x, prices = self.gatherer, kernel.geometry.x, kernel.chip.prices
        overhead = prices.of(step=6, loop=1)
        if tiling.takes_any_count or (not gatherer and kernel.geometry.pixels == kernel.geometry.batch):
            return Cost()
        if not gatherer or gatherer.by_tile:
            by_tile = gatherer.by_tile[: 1 + bool(tiling.narrow)] if gatherer else ()
            per_tile = overhead + sum(each.cycles for each in by_tile[:1])
            size = 70 * (1 + bool(tiling.narrow)) + code_bytes(by_tile)
            return Cost(per_call=30, per_row=x.output / self.pixels * per_tile, code_bytes=int(size))
        assert gatherer.anywhere
        step, start = (each * kernel.geometry.input_channels for each in (x.stride, x.padding))
        inside = len(range(ceil_div(start, step), min(x.output, (gatherer.last_left + start) // step + 1)))
        routines = [(gatherer.inside, inside), (gatherer.anywhere, x.output - inside * bool(gatherer.inside))]
        per_row = kernel.row_table_cycles + sum(count * (each.cycles + overhead) for each, count in routines if each)
        return Cost(per_call=30, per_row=per_row, code_bytes=int(130 + sum(each.bytes for each, _ in routines if each)))
