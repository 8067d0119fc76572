"""Convolutions and fully connected layers, tile by tile.

A tile reads its inputs where they lie, which needs no scratch: a pointwise layer at fixed distances, any other through
a table of pointers. Or its windows are first gathered into scratch, which pays where runs are short or must be widened.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.arguments import Argument, Code, Constant, Packing, Read, RowCount, Scratch
from mcuplan.ir.candidate import Candidate, Cost
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Geometry
from mcuplan.kernels.common import padded
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.plain.prices import prices_of
from mcuplan.kernels.tiled.base import TiledKernel, code_name
from mcuplan.kernels.tiled.outputs import Finish
from mcuplan.kernels.tiled.tile import Products, Shape, Tile, shapes_in_c
from mcuplan.kernels.windows import MOST_POINTERS

SHORT_RUN = 16
"""Gathering is offered for runs of fewer inputs than this."""
MOST_STACK_BYTES = 448
"""Gathered windows that are no larger lie on the stack, where a table of pointers would take nearly as much."""


@dataclass(frozen=True)
class TiledFilter:
    """What the loop over the tiles of channels depends on. Layers that agree in this share it."""

    tile: Tile
    channels: int
    pixel_pitch: int
    weight_type: str
    weight_count: int
    """The elements for one tile."""
    finish: Finish

    @property
    def weight_bytes(self) -> int:
        return ceil_div(self.channels, self.tile.channels) * self.weight_count * np.dtype(self.weight_type).itemsize


@dataclass(frozen=True)
class Tiling:
    """What templates/kernels/tiled/convolution.c.j2 needs to know of a layer."""

    geometry: Geometry
    input: str
    zero_point: int
    runs_per_row: int
    filter: TiledFilter
    products: Code
    narrow_pixels: int
    narrow_products: Code | None
    """If whole tiles may not divide the pixels of a call, narrow ones come first until they do."""
    gathers_on_stack: bool


class TiledConvolution(TiledKernel):
    """A subclass says how a tile is computed."""

    weight_type: str | None = None
    """Of the packed weights, if it is not that of the stored ones."""

    def applies(self) -> bool:
        problem = self.problem
        is_dense = not (problem.is_depthwise or problem.is_transposed or problem.matrices or problem.groups > 1)
        return is_dense and not problem.is_int8 and self.suits_core()

    def suits_core(self) -> bool:
        """For each core and type, exactly one subclass does."""
        raise NotImplementedError

    def shapes(self) -> list[Shape]:
        return shapes_in_c(self.outputs.sum_type, self.chip)

    def narrowed(self, shape: Shape) -> Shape:
        """The shape with the fewest channels that needs no more tiles: 10 channels in tiles of 8 become tiles of 5."""
        channels = self.geometry.output_channels
        return shape[0], ceil_div(channels, ceil_div(channels, shape[1]))

    def fits(self, tile: Tile) -> bool:
        pixels = self.geometry.y.output * self.geometry.x.output
        return tile.pixels <= pixels and tile.pixels * tile.runs <= MOST_POINTERS

    def ways_to_compute(self, tile: Tile) -> list[Products]:
        """The same ways, in the same order, for any number of pixels."""
        raise NotImplementedError

    def gathered_type(self) -> str:
        return self.problem.input.type

    def gathering_may_pay(self) -> bool:
        return self._runs > 1 and self.outputs.weights.shape[1] // self._runs < SHORT_RUN

    @only_if
    def table_fits_the_stack(self) -> bool:
        """The window has at most 96 runs of contiguous inputs. Where columns are padded or dilated, each tap is one."""
        return self._runs <= MOST_POINTERS

    def candidates(self) -> Iterator[Candidate]:
        must_gather = self.geometry.is_padded and self.outputs.zero_point_varies
        may_pay = self.gathering_may_pay() and self.geometry.pixels > 1
        for is_gathered in [True] if must_gather else [False, True] if may_pay else [False]:
            tiles = [self._tile(self.narrowed(shape), is_gathered) for shape in self.shapes()]
            tiles = [tile for tile in tiles if self.fits(tile)]
            best = min(tiles, key=self._effort)
            yield from self._layers(best)
            if best.pixels > self.geometry.x.output:  # Streaming one row at a time needs the least RAM.
                yield from self._layers(next(tile for tile in tiles if tile.pixels == 1))

    @property
    def _runs_per_row(self) -> int:
        x = self.geometry.x
        return x.taps if x.is_padded or x.dilation > 1 else 1

    @property
    def _runs(self) -> int:
        return self.geometry.y.taps * self._runs_per_row

    def _tile(self, shape: Shape, is_gathered: bool) -> Tile:
        outputs, size = self.outputs, self.outputs.weights.shape[1]
        runs = 1 if is_gathered else self._runs
        step = round_up(size, 2) if is_gathered else size if self.geometry.is_pointwise else None
        input = self.gathered_type() if is_gathered else self.problem.input.type
        sizes = *shape, runs, size // runs, step
        return Tile(input, outputs.sum_type, *sizes, is_gathered, outputs.has_starts, outputs.weight_offset)

    def _narrow_pixels(self, tile: Tile) -> int:
        """The pixels of a narrow tile: one fewer than a whole one if the two sizes can add up to any number of rows,
        and otherwise 1."""
        return max(1, tile.pixels - 1) if self.geometry.x.output >= (tile.pixels - 1) * (tile.pixels - 2) else 1

    def _effort(self, tile: Tile) -> tuple[float, int]:
        """A rough measure for one row, where reading a tile's weights counts as much as one more pixel, and reading
        its inputs as 0.6 channels."""
        width = self.geometry.x.output if self.geometry.x.output > 1 else self.geometry.y.output
        narrow = self._narrow_pixels(tile)
        narrow_tiles = next(count for count in range(tile.pixels) if (width - count * narrow) % tile.pixels == 0)
        tiles = narrow_tiles + (width - narrow_tiles * narrow) // tile.pixels
        channel_tiles = ceil_div(self.geometry.output_channels, tile.channels)
        return (width + tiles) * channel_tiles * (tile.channels + 0.6), narrow_tiles

    def _layers(self, tile: Tile) -> Iterator[Candidate]:
        geometry, narrow = self.geometry, replace(tile, pixels=self._narrow_pixels(tile))
        has_rest = geometry.x.output % tile.pixels > 0
        for index, products in enumerate(self.ways_to_compute(tile)):
            rest = self.ways_to_compute(narrow)[index] if has_rest else None
            packing = self.weight_type or self.outputs.weights.dtype.name, products.weight_count
            filter = TiledFilter(
                tile, geometry.output_channels, self.problem.pixel_pitch, *packing, self.outputs.finish
            )
            tiling = Tiling(
                geometry,
                self.problem.input.type,
                self.problem.input.zero_point,
                self._runs_per_row,
                filter,
                products.code,
                narrow.pixels,
                narrow_products=rest and rest.code,
                gathers_on_stack=tile.is_gathered and _window_bytes(tile) <= MOST_STACK_BYTES,
            )
            reads_by_rows = geometry.is_pointwise and not tile.is_gathered
            yield Candidate(
                Code(
                    f"tiled/convolution.{'pointwise' if reads_by_rows else 'windowed'}",
                    name=code_name(self.problem),
                    tiling=tiling,
                ),
                self._images(tiling, reads_by_rows) | self._filter(tiling, products),
                rows=geometry.y.output,
                grain=ceil_div(tile.pixels, geometry.x.output),
                batch=geometry.batch,
                multiplies=self.problem.multiplies,
                cost=self._cost(tiling, products, rest),
            )

    def _images(self, tiling: Tiling, reads_by_rows: bool) -> dict[str, Argument]:
        problem, geometry, tile = self.problem, self.geometry, tiling.filter.tile
        if reads_by_rows:
            count = {"pixels": RowCount(geometry.x.output)} if geometry.pixels > geometry.batch else {}
            return {"input": Read(problem.input, "rows"), "output": problem.write, **count}
        if tile.is_gathered:
            return self.window_arguments() | (
                {} if tiling.gathers_on_stack else {"windows": Scratch(_window_bytes(tile))}
            )
        return self.window_arguments() | ({"padding": self.padding(tile.length)} if self.geometry.is_padded else {})

    def _filter(self, tiling: Tiling, products: Products) -> dict[str, Argument]:
        outputs, tile = self.outputs, tiling.filter.tile

        def pack() -> Array:
            by_tile = padded(outputs.weights, tile.channels).reshape(-1, tile.channels, tile.runs, tile.length)
            return products.pack(by_tile).ravel()

        arguments: dict[str, Argument] = {"weights": Constant("weights", Packing(tiling.filter.weight_bytes, pack))}
        if tile.has_starts:
            arguments["starts"] = Constant("starts", products.pack_starts(padded(outputs.bias, tile.channels)))
        return arguments | outputs.arguments

    def _cost(self, tiling: Tiling, products: Products, rest: Products | None) -> Cost:
        geometry, tile, prices = self.geometry, tiling.filter.tile, prices_of(self.chip)
        channels, weight_bytes = geometry.output_channels, tiling.filter.weight_bytes
        calls = ceil_div(channels, tile.channels)
        reading = self.chip.flash_waits(weight_bytes + self.outputs.table_bytes, geometry.pixels) / geometry.pixels
        whole = (30 + calls * (products.cycles + 10) + reading) / tile.pixels
        excess = 30 + calls * (rest.cycles + 10) + reading - tiling.narrow_pixels * whole if rest else 0
        finding = 0.0 if tile.pixel_step and not tile.is_gathered else 10 + 15 * geometry.y.taps + 8 * self._runs
        copying = tile.length * (prices.load + 2) if tile.is_gathered else 0
        pixel = whole + finding + copying + channels * prices.output(self.problem.stage)
        return Cost(
            per_call=geometry.batch * (25 + (tile.pixels - 1) / 2 * excess),
            per_row=geometry.batch * geometry.x.output * pixel,
            code_bytes=200 + 50 * tile.pixels + products.code_bytes + (rest.code_bytes + 150 if rest else 0),
        )


def _window_bytes(tile: Tile) -> int:
    return tile.pixels * (tile.pixel_step or 0) * np.dtype(tile.input).itemsize
