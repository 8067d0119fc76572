"""Depthwise convolution. A row of the filter stays in registers, and each input is loaded once for all its pixels."""

from collections.abc import Iterator

import numpy as np

from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Code, Constant
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.common import as_ordinary
from mcuplan.kernels.kernel import only_if, register
from mcuplan.kernels.scalar.cores import Prices, largest_divisor
from mcuplan.kernels.scalar.outputs import channel_records
from mcuplan.kernels.scalar.sweep import Columns, SweepKernel, Tile, edge_name, padded_tiles
from mcuplan.targets import InstructionSet

WIDEST_WINDOW = 32


@register
class ScalarDepthwise(SweepKernel[Contraction]):
    name = "scalar depthwise"
    solves = Contraction

    def applies(self) -> bool:
        return self.problem.is_int8 and as_ordinary(self.problem).is_depthwise

    @only_if
    def columns_are_few(self) -> bool:
        """The window is at most 32 columns wide, since they are unrolled."""
        return self.geometry.x.taps <= WIDEST_WINDOW

    def candidates(self) -> Iterator[Candidate]:
        problem, geometry, core = self.problem, self.geometry, self.core
        count, height, taps = geometry.output_channels, geometry.y.taps, geometry.x.taps
        multiplier = count // geometry.input_channels
        pixels = ceil_div(geometry.x.output, ceil_div(geometry.x.output, core.depthwise_pixels))
        # A tile of one pixel takes several channels instead.
        channels = largest_divisor(count, core.dense_channels // 2) if pixels == multiplier == 1 else 1
        is_unrolled = max(height, taps) <= 3 and self.chip.target.instruction_set is not InstructionSet.PORTABLE
        requantizer, records = channel_records(problem, self.chip)

        def tile(columns: Columns) -> Tile:
            code = Code(
                "scalar/depthwise.depthwise_tile",
                name=f"depthwise_{height}x{taps}_of_{len(columns)}x{count}{edge_name(columns)}",
                columns=columns,
                height=height,
                is_unrolled=is_unrolled,
                depth=geometry.input_channels,
                multiplier=multiplier,
                width=channels,
                padding=problem.input.zero_point,
                pads_rows=geometry.y.is_padded,
                requantizer=requantizer,
            )
            loads = taps + len({column for window in columns for column in window if column is not None})

            def price(prices: Prices, rows: float) -> float:
                row = channels * (loads * prices.load + len(columns) * taps * prices.multiply_add) + 3 * prices.load
                return rows * row + channels * (5 * prices.load + len(columns) * prices.output) + 4 * prices.load

            copies = (height if is_unrolled else 1) * (1.5 if geometry.y.is_padded else 1)
            return Tile(
                code, len(columns), count / channels * price(core.cycles, height), 40 + price(core.bytes, copies)
            )

        weights = problem.centred_weights.reshape(-1, channels, height, taps).swapaxes(1, 2).astype(np.int8)
        operands = {"weights": Constant("weights", weights.ravel()), "channels": Constant("channels", records)}
        yield self.sweep("depthwise", {1: padded_tiles(geometry.x, pixels, tile)}, operands)
