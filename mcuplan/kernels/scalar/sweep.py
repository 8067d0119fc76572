"""The loop over rows and tiles that the windowed scalar kernels share: templates/kernels/scalar/sweep.c.j2."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

from mcuplan.ir.arguments import Code, Constant, Scratch
from mcuplan.ir.candidate import Candidate, Cost
from mcuplan.ir.problems import Axis, Contraction
from mcuplan.kernels.common import shape_name
from mcuplan.kernels.scalar.cores import ScalarKernel
from mcuplan.kernels.windows import Windowed, WindowedKernel

Columns = tuple[tuple[int | None, ...], ...]
"""[pixel][tap]: the input pixel, counted from the tile's first one; None for padding."""


@dataclass(frozen=True)
class Tile:
    """A function that computes all channels of a few pixels, from a table of input rows and an offset into them."""

    code: Code
    pixels: int
    cycles: float
    code_bytes: float
    column: int = 0
    """The input pixel that the offset points to."""
    repeats: int = 1

    def at(self, column: int) -> Self:
        return replace(self, column=column)


class SweepKernel(ScalarKernel[Windowed], WindowedKernel[Windowed]):
    def sweep(
        self, kind: str, bands: Mapping[int, Sequence[Tile]], operands: Mapping[str, Constant | Scratch]
    ) -> Candidate:
        """`bands` gives the tiles that cover a number of output rows, the tallest first. All get the `operands`."""
        problem, geometry, chip = self.problem, self.geometry, self.chip
        types = {"weights": "int8", "channels": "int32", "scratch": None}
        code = Code(
            "scalar/sweep.sweep",
            name=f"{kind}_{shape_name(geometry)}",
            geometry=replace(geometry, batch=1),
            pitch=problem.output.count // geometry.pixels,
            bands=tuple((height, tuple(_merged(tiles))) for height, tiles in bands.items()),
            operands=tuple((name, types[name]) for name in operands),
        )
        constant_bytes = sum(each.bytes for each in operands.values() if isinstance(each, Constant))
        waits = chip.flash_waits(constant_bytes) if constant_bytes > chip.flash.data_cache_bytes else 0
        per_row = [
            self.row_table_cycles() + sum(tile.cycles + 25 + waits for tile in tiles) / height
            for height, tiles in bands.items()
        ]
        distinct = {tile.code: tile.code_bytes + 30 for tiles in bands.values() for tile in tiles}
        code_bytes = int(100 * len(bands) + sum(distinct.values()))
        per_call = 30 + chip.code_waits(code_bytes)
        # Calls are cut at multiples of the tallest band, so only the last rows are left to the shortest one.
        once = geometry.batch * (geometry.y.output % max(bands)) * (per_row[-1] - per_row[0])
        return Candidate(
            code,
            {**self.window_arguments(fill=None), **operands},
            rows=geometry.y.output,
            grain=max(bands),
            batch=geometry.batch,
            multiplies=problem.multiplies if isinstance(problem, Contraction) else 0,
            cost=Cost(
                once=once,
                per_call=geometry.batch * per_call,
                per_row=geometry.batch * per_row[0],
                code_bytes=code_bytes,
            ),
        )


def padded_tiles(x: Axis, pixels: int, tile: Callable[[Columns], Tile]) -> list[Tile]:
    """A row as tiles that know at compile time which of their columns are padding."""
    tiles = []
    for first in range(0, x.output, pixels):
        lefts = [pixel * x.stride - x.padding for pixel in range(first, min(first + pixels, x.output))]
        windows = [range(left, left + x.extent, x.dilation) for left in lefts]
        start = min((column for window in windows for column in window if 0 <= column < x.input), default=0)
        columns = tuple(tuple(c - start if 0 <= c < x.input else None for c in window) for window in windows)
        tiles.append(tile(columns).at(start))
    return tiles


def edge_name(columns: Columns) -> str:
    """Tells apart the names of a row's tiles."""
    return "_left" * (columns[0][0] is None) + "_right" * (columns[-1][-1] is None)


def _merged(tiles: Sequence[Tile]) -> Iterator[Tile]:
    """Neighbours with the same code as one loop."""
    for _, run in groupby(tiles, lambda tile: tile.code):
        first, *others = run
        yield replace(first, repeats=1 + len(others))
