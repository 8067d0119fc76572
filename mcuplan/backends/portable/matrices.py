"""Products of two matrices that are both read at run time, a row and a few columns at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcuplan.backends.portable.sums import shapes_in_c
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Argument, Code, Constant, FirstRow, Read, RowCount
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.kernel import Kernel
from mcuplan.kernels.requantization.records import Finish, Outputs


@dataclass(frozen=True)
class MatrixProduct:
    """What templates/backends/portable/matrices.c.j2 needs to know of a layer."""

    types: tuple[str, str]
    zero_points: tuple[int, int]
    """Of the left matrix and of the right one, as are the types."""
    rows: int | None
    """Of each product of a batch. None for a fully connected layer, whose input is read by rows."""
    has_bias: bool
    depth: int
    columns: int
    left_steps: tuple[int, int]
    right_steps: tuple[int, int]
    tile_columns: int
    """The last tile ends at the last column, so it may repeat some."""
    unrolled: int
    finish: Finish


class TiledMatrices(Kernel[Contraction]):
    name = "matrix tiles"
    solves = Contraction

    def applies(self) -> bool:
        problem = self.problem
        is_dense = problem.geometry.is_pointwise and not problem.is_depthwise and problem.groups == 1
        return is_dense and problem.weight_tensor is not None and problem.bias_tensor is None

    def candidates(self) -> Iterator[Candidate]:
        problem, matrices, prices = self.problem, self.problem.matrices, self.chip.prices
        geometry, depth, right = problem.geometry, problem.depth, problem.weight_tensor
        assert right
        outputs = Outputs(replace(problem, weight_zero_point=0))  # The kernel itself takes out both zero points.
        columns, (_, widest) = geometry.output_channels, shapes_in_c(outputs.sum_type, self.chip)[-1]
        tiles = ceil_div(columns, widest)
        product = MatrixProduct(
            types=(problem.input.type, right.type),
            zero_points=(0 if right.type == "float32" else problem.input.zero_point, problem.weight_zero_point),
            rows=matrices.rows if matrices else None,
            has_bias=outputs.has_starts and bool(problem.bias.any()),
            depth=depth,
            columns=columns,
            left_steps=matrices.input_steps if matrices else (depth, 1),
            right_steps=matrices.weight_steps if matrices else (depth, 1),
            tile_columns=ceil_div(columns, tiles),
            unrolled=min(depth, 2 if widest > 4 else 4),
            finish=outputs.finish,
        )
        arguments: dict[str, Argument] = {"left": Read(problem.input, "whole" if matrices else "rows")}
        arguments |= {"right": Read(right), "output": problem.write, "rows": RowCount(geometry.x.output)}
        arguments |= {"bias": Constant("bias", problem.bias)} if product.has_bias else {}
        if matrices:
            starts = Constant("starts", matrices.starts.astype(np.int32).ravel())
            arguments |= {"starts": starts, "first_row": FirstRow()}
        multiplying = product.tile_columns * (prices.load + prices.product(outputs.sum_type))
        step = prices.load + 2 + multiplying + (prices.loop + 1) / product.unrolled
        tile = 10 + problem.depth * step + product.tile_columns * outputs.cycles(self.chip)
        per_row = geometry.batch * geometry.x.output * (25 + tiles * tile)
        yield Candidate(
            Code("portable/matrices.multiply", name=f"multiply_rows_by_{depth}x{columns}", product=product),
            arguments | outputs.arguments,
            rows=geometry.y.output,
            batch=geometry.batch,
            multiplies=problem.multiplies,
            cost=Cost(per_call=30, per_row=per_row, code_bytes=150 + 100 * product.tile_columns),
        )
