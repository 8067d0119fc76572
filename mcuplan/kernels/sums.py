"""The product driver for microkernels that only add up sums, so that they serve every type and every output stage.

The driver chooses the tile, loops over the channels, and finishes each sum in C: templates/kernels/sums.c.j2. A tile
reads its inputs where they lie, which needs no scratch: a pointwise layer at fixed distances, any other through a
table of pointers. Or its windows are first copied, which pays where runs are short or must be widened.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.arguments import Argument, Code, Constant, Packing, c_type
from mcuplan.ir.graph import Array
from mcuplan.kernels import gathering
from mcuplan.kernels.common import padded
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.layouts import LaidOutWeights, WeightLayout
from mcuplan.kernels.product import ALL_VARIANTS, ProductKernel
from mcuplan.kernels.requantization.records import Outputs
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.sizes import TileShape
from mcuplan.kernels.tiles import Tiles
from mcuplan.kernels.windows import MOST_POINTERS

SHORT_RUN = 16
"""Copying is offered for runs of fewer inputs than this."""


@dataclass(frozen=True)
class SumTile:
    """Stands for `void products(input, weights, starts, sums)`, which stores the sums as [channel][pixel].

    A pixel's window is `runs` stretches of `length` contiguous inputs.
    """

    input: str
    sum: str
    pixels: int
    channels: int
    runs: int
    length: int
    pixel_step: int | None
    """The elements from one pixel's only run to the next one's. If None, `input` is pointers [pixel][run]."""
    is_gathered: bool
    """The inputs are a copy, in which each window starts at a whole word."""
    has_starts: bool
    """Whether there is a parameter `starts`, with an int32 for each channel that its sums start from."""
    weight_offset: int
    """What must be added to each stored weight."""
    weight: str
    """The weights' type. It is int16 only in a product of two int16 activations."""

    @property
    def name(self) -> str:
        depth = f"{self.runs}x{self.length}" if self.runs > 1 else self.length
        return f"{self.input}_products_{self.pixels}x{self.channels}_depth_{depth}"

    @property
    def summary(self) -> str:
        pixels = f"{self.pixels} pixels" if self.pixels > 1 else "one pixel"
        channels = f"{self.channels} channels" if self.channels > 1 else "one channel"
        return f"For {channels} of {pixels}, the sums of {self.runs * self.length} products each."


class Summation(NamedTuple):
    """One way to compute a `SumTile`."""

    code: Code
    cycles: float
    code_bytes: int
    weight_type: str
    weight_count: int
    """The elements of packed weights that one call reads."""
    pack: Callable[[Array], Array]
    """From the stored weights [tile, channel, run, length] to [tile, weight_count]."""
    pack_starts: Callable[[Array], Array] = np.asarray
    places: Callable[[], Sequence[tuple[int, int]]] | None = None
    """Gives `WeightLayout.places` for a tile of one run, or none if they cannot describe it. It is left out where the
    channels' weights for each input lie side by side."""


class SumKernel(ProductKernel):
    """Int8 has faster microkernels, which requantise in registers."""

    variants = ALL_VARIANTS[1:]
    sum_types: ClassVar[tuple[str, ...]]
    weight_types: ClassVar[tuple[str, ...]] = ("int8", "float32")
    channel_multiple: ClassVar[int] = 1

    def shapes(self) -> Sequence[TileShape]:
        raise NotImplementedError

    def summations(self, tile: SumTile) -> list[Summation]:
        """The same ways, in the same order, for any number of pixels."""
        raise NotImplementedError

    def fits(self, tile: SumTile) -> bool:
        pixels = self.geometry.y.output * self.geometry.x.output
        return tile.pixels <= pixels and tile.pixels * tile.runs <= MOST_POINTERS

    def gathered_type(self) -> str:
        return self.problem.input.type

    def gathering_may_pay(self) -> bool:
        return self._runs > 1 and self.depth // self._runs < SHORT_RUN

    def applies(self) -> bool:
        return super().applies() and self.takes_sums

    @property
    def takes_sums(self) -> bool:
        return self.outputs.sum_type in self.sum_types and self.outputs.weights.dtype.name in self.weight_types

    @cached_property
    def outputs(self) -> Outputs:
        return Outputs(self.problem)

    @only_if
    def padding_adds_nothing(self) -> bool:
        """The weights of a padded layer are finite."""
        return not self.geometry.is_padded or bool(np.isfinite(self.problem.weights).all())

    @only_if
    def totals_are_exact(self) -> bool:
        """A hybrid filter whose input has a zero point has fewer than 2^17 weights for each output."""
        return not self.problem.zero_point_varies or self.depth < 2**17

    @only_if
    def table_fits_the_stack(self) -> bool:
        """The window has at most 96 runs of contiguous inputs. Where columns are padded or dilated, each tap is one."""
        return self._runs <= MOST_POINTERS

    def ways(self) -> Iterator[Tiles]:
        must_gather = self.geometry.is_padded and self.problem.zero_point_varies
        may_pay = self.gathering_may_pay() and self.geometry.pixels > 1
        for is_gathered in [True] if must_gather else [False, True] if may_pay else [False]:
            tiles = [tile for shape in self.shapes() if self.fits(tile := self._tile(shape, is_gathered))]
            best = min(tiles, key=self._effort)
            # Streaming one row at a time needs the least RAM, and a tile of one pixel allows that.
            for tile in [best, *[each for each in tiles if each.pixels == 1][: best.pixels > self.geometry.x.output]]:
                yield from (self._way(tile, index) for index in range(len(self.summations(tile))))

    @property
    def _runs(self) -> int:
        return self.geometry.y.taps * gathering.runs_per_row(self.geometry.x)

    def _tile(self, shape: TileShape, is_gathered: bool) -> SumTile:
        """It has the fewest channels that need no more tiles: 10 channels in tiles of 8 become tiles of 5."""
        outputs, count, runs = self.outputs, self.geometry.output_channels, 1 if is_gathered else self._runs
        channels = round_up(ceil_div(count, ceil_div(count, shape[1])), self.channel_multiple)
        step = round_up(self.depth, 2) if is_gathered else self.depth if self.geometry.is_pointwise else None
        input = self.gathered_type() if is_gathered else self.problem.input.type
        sizes = shape[0], channels, runs, self.depth // runs, step
        weights = outputs.weight_offset, outputs.weights.dtype.name
        return SumTile(input, outputs.sum_type, *sizes, is_gathered, outputs.has_starts, *weights)

    def _narrow_pixels(self, tile: SumTile) -> int:
        """One fewer than a whole tile if the two sizes can add up to any number of rows, and otherwise 1."""
        return max(1, tile.pixels - 1) if self.geometry.x.output >= (tile.pixels - 1) * (tile.pixels - 2) else 1

    def _effort(self, tile: SumTile) -> tuple[float, int]:
        """A rough measure for one row, where reading a tile's weights counts as much as one more pixel, and reading
        its inputs as 0.6 channels."""
        width = self.geometry.x.output if self.geometry.x.output > 1 else self.geometry.y.output
        narrow = self._narrow_pixels(tile)
        narrow_tiles = next(count for count in range(tile.pixels) if (width - count * narrow) % tile.pixels == 0)
        tiles = narrow_tiles + (width - narrow_tiles * narrow) // tile.pixels
        channel_tiles = ceil_div(self.geometry.output_channels, tile.channels)
        return (width + tiles) * channel_tiles * (tile.channels + 0.6), narrow_tiles

    def _way(self, tile: SumTile, index: int) -> Tiles:
        outputs, summation, gatherer = self.outputs, self.summations(tile)[index], None
        if not tile.pixel_step:
            gatherer = gathering.pointers(self, tile.pixels, tile.runs // self.geometry.y.taps, has_padding_rows=False)
        elif tile.is_gathered:
            gatherer = gathering.copies(self, tile.pixels, tile.input, tile.pixel_step)

        def pack() -> Array:
            by_tile = padded(outputs.weights, tile.channels).reshape(-1, tile.channels, tile.runs, tile.length)
            return summation.pack(by_tile).ravel()

        count = ceil_div(self.geometry.output_channels, tile.channels) * summation.weight_count
        size = count * np.dtype(summation.weight_type).itemsize
        weights = LaidOutWeights("weights", Packing(size, pack), lambda: self._layout(tile, summation, size))
        operands: dict[str, Argument] = {"weights": weights}
        if tile.has_starts:
            operands["starts"] = Constant("starts", summation.pack_starts(padded(outputs.bias, tile.channels)))
        return Tiles(
            pixels=tile.pixels,
            routines=lambda pixels: [self.all_channels(replace(tile, pixels=pixels), index)],
            gatherer=gatherer,
            narrow_pixels=self._narrow_pixels(tile),
            operands=operands | outputs.arguments,
            has_padding_rows=False,
        )

    def _layout(self, tile: SumTile, summation: Summation, size: int) -> WeightLayout | None:
        """The `starts` follow the `size` bytes of weights."""
        length = summation.weight_count * np.dtype(summation.weight_type).itemsize // np.dtype(tile.weight).itemsize
        side_by_side = [(k * length // tile.length, 1) for k in range(tile.length)]
        if not (places := summation.places() if summation.places else side_by_side):
            return None
        biases = (ceil_div(size, 4), tile.channels) if tile.has_starts else None
        return WeightLayout(tile.weight, tile.channels, length, tuple(places), biases, -tile.weight_offset)

    def all_channels(self, tile: SumTile, index: int) -> Routine:
        """The loop over the tiles of channels, with their output stage. A microkernel may have a quicker one."""
        summation, channels, prices = self.summations(tile)[index], self.geometry.output_channels, self.chip.prices
        parameters = [f"const {c_type(tile.input)} *{'' if tile.pixel_step else 'const *'}input"]
        parameters += [f"{c_type(self.problem.output.type)} *output", f"const {c_type(summation.weight_type)} *weights"]
        products = ceil_div(channels, tile.channels) * (summation.cycles + prices.of(step=6, loop=1))
        # Each sum passes through the stack, and each channel's record is loaded once for all pixels.
        loading = prices.of(load=tile.pixels + self.outputs.finish.record_size, store=tile.pixels, loop=1)
        finishing = tile.pixels * self.outputs.cycles(self.chip) + loading * (self.outputs.finish.method != "copy")
        return Routine.in_c(
            "sums.all_channels",
            f"multiply_{tile.pixels}x{self.depth}_by_{channels}_{self.problem.input.type}_filters",
            parameters + self.outputs.parameters,
            20 + products + channels * finishing,
            80 + 50 * tile.pixels + summation.code_bytes,
            tile=tile,
            products=summation.code,
            weight_count=summation.weight_count,
            channels=channels,
            pitch=self.pitch if tile.pixels > 1 else 0,
            finish=self.outputs.finish,
        )
