"""int8 pooling, a few channels at a time."""

from collections.abc import Iterator

from mcuplan.ir.arguments import Code
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.problems import Pooling
from mcuplan.kernels.kernel import only_if, register
from mcuplan.kernels.scalar.cores import largest_divisor
from mcuplan.kernels.scalar.depthwise import WIDEST_WINDOW
from mcuplan.kernels.scalar.sweep import Columns, SweepKernel, Tile, edge_name, padded_tiles

LARGEST_MEAN = 360


@register
class ScalarPooling(SweepKernel[Pooling]):
    name = "scalar pooling"
    solves = Pooling

    def applies(self) -> bool:
        return self.problem.input.type == "int8" and not self.problem.is_global

    @only_if
    def columns_are_few(self) -> bool:
        """The window is at most 32 columns wide, since they are unrolled."""
        return self.geometry.x.taps <= WIDEST_WINDOW

    @only_if
    def reciprocal_is_exact(self) -> bool:
        """A mean is of at most 360 values, for which a 24-bit reciprocal divides exactly."""
        return self.problem.is_maximum or self.geometry.taps <= LARGEST_MEAN

    def candidates(self) -> Iterator[Candidate]:
        problem, geometry, core = self.problem, self.geometry, self.core
        depth, height = geometry.input_channels, geometry.y.taps
        channels = largest_divisor(depth, core.dense_channels // 2)

        def tile(columns: Columns) -> Tile:
            code = Code(
                "scalar/pooling.pool_tile",
                name=f"{problem.reduction}_{height}x{geometry.x.taps}_of_1x{depth}{edge_name(columns)}",
                columns=columns[0],
                height=height,
                depth=depth,
                width=channels,
                pads_rows=geometry.y.is_padded,
                is_maximum=problem.is_maximum,
                low=int(problem.low),
                high=int(problem.high),
            )
            values = channels * sum(column is not None for column in columns[0])
            per_value, per_output = (3, 2) if problem.is_maximum else (1, 10)
            per_row = 9 + values * (core.cycles.load + per_value)
            cycles = depth / channels * (8 + height * per_row + channels * per_output)
            return Tile(code, 1, cycles, 70 + values * (core.bytes.load + 2 * per_value) + 3 * channels * per_output)

        yield self.sweep(problem.reduction, {1: padded_tiles(geometry.x, 1, tile)}, {})
