"""Multiplies by a matrix where it lies, a row and a few columns at a time. It needs no scratch."""

from dataclasses import dataclass, replace

from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Argument, Code, Constant, Read, RowCount
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.kernel import table_of
from mcuplan.kernels.requantization.records import Finish, Outputs


@dataclass(frozen=True)
class MatrixProduct:
    """What `multiply_rows` in templates/kernels/matrices.c.j2 needs to know of a layer."""

    types: tuple[str, str]
    zero_points: tuple[int, int]
    """Of the left matrix and of the right one, as are the types."""
    has_bias: bool
    depth: int
    columns: int
    left_steps: tuple[int, int]
    right_steps: tuple[int, int]
    tile_columns: int
    """The last tile ends at the last column, so it may repeat some."""
    unrolled: int
    finish: Finish
    has_short_sums: bool
    """Whether a long sum is made of two in 32 bits, as the core's long multiplication is slow."""


def unpacked_product(problem: Contraction, chip: Chip) -> Candidate:
    """The candidate for one product of a batch, or for a whole dense layer."""
    matrices, geometry, depth, right = problem.matrices, problem.geometry, problem.depth, problem.weight_tensor
    assert right
    outputs = Outputs(replace(problem, weight_zero_point=0))  # The kernel itself takes out both zero points.
    columns, prices = geometry.output_channels, chip.prices
    # Two products share a shift and two additions, one of which a multiplication can do.
    short = prices.of(multiply_add=1, step=1)
    is_simple = not (problem.input.zero_point or problem.weight_zero_point) and depth < 2**16
    is_short = outputs.sum_type == "int64" and is_simple and short < prices.long_multiply_add
    if outputs.sum_type == "float32":
        widest = 2 if chip.target.backend.has_soft_floats else 8
    else:
        widest = max(1 + is_short, *(channels for _, channels in table_of(chip).sizes.sum_tiles[outputs.sum_type]))
    tiles = ceil_div(columns, widest)
    product = MatrixProduct(
        types=(problem.input.type, right.type),
        zero_points=(0 if right.type == "float32" else problem.input.zero_point, problem.weight_zero_point),
        has_bias=outputs.has_starts and bool(problem.bias.any()),
        depth=depth,
        columns=columns,
        left_steps=matrices.input_steps if matrices else (depth, 1),
        right_steps=matrices.weight_steps if matrices else (depth, 1),
        tile_columns=ceil_div(columns, tiles),
        unrolled=min(depth, 2 if widest > 4 else 4),
        finish=outputs.finish,
        has_short_sums=is_short,
    )
    arguments: dict[str, Argument] = {"input": Read(problem.input, "rows"), "weights": Read(right)}
    arguments |= {"output": problem.write, "pixels": RowCount(geometry.x.output)}
    arguments |= {"bias": Constant("bias", problem.bias)} if product.has_bias else {}
    each = short if is_short else prices.product(outputs.sum_type)
    multiplying = product.tile_columns * (prices.load + each)
    step = prices.load + 2 + multiplying + (prices.loop + 1) / product.unrolled
    tile = 10 + depth * step + product.tile_columns * outputs.cycles(chip)
    totalling = depth * prices.of(load=1, step=2, loop=1) * bool(problem.weight_zero_point)
    per_row = geometry.batch * geometry.x.output * (10 + totalling + tiles * tile)
    return Candidate(
        Code("matrices.multiply_rows", name=f"multiply_rows_by_{depth}x{columns}", product=product),
        arguments | outputs.arguments,
        rows=geometry.y.output,
        batch=geometry.batch,
        multiplies=problem.multiplies,
        cost=Cost(per_call=30, per_row=per_row, code_bytes=100 + 100 * product.tile_columns),
    )
