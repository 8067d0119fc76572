"""Products with a matrix that is only known at run time, as in attention. It is read where it lies."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mcuplan.backends.helium.floats import bounds_of, with_plain_c
from mcuplan.backends.helium.unpacked_tiles import UnpackedProduct, unpacked_tiles
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Argument, Code, Constant, Read, RowCount
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.problems import Clamp, Contraction, Requantization
from mcuplan.kernels.kernel import Kernel, RoundsOtherwise, only_if
from mcuplan.kernels.layouts import Packer
from mcuplan.kernels.requantization import OutputFormat
from mcuplan.kernels.rewritten.matrices import MatrixProducts, has_computed_matrix


class UnpackedMatrices(Kernel[Contraction]):
    name = "Helium matrices"
    solves = Contraction
    is_for_float_layers = False

    def applies(self) -> bool:
        problem = self.problem
        is_mine = self.is_for_float_layers == (problem.input.type == "float32" and not problem.matrices)
        return is_mine and has_computed_matrix(problem) and problem.weights.dtype == problem.input.dtype

    @only_if
    def stage_is_known(self) -> bool:
        """The outputs are int8 or int16 with one 32-bit multiplier, or floats that are not rounded to steps later."""
        stage, type = self.problem.stage, self.problem.output.type
        if isinstance(stage, Requantization):
            return type != "uint8" and not (np.ptp(stage.multipliers) or np.ptp(stage.shifts))
        return isinstance(stage, Clamp) and not self.chip.keeps_last_bit

    @only_if
    def long_sums_are_simple(self) -> bool:
        """A product of int16 has no zero points, and at most 4,096 columns."""
        problem = self.problem
        has_zero_point = problem.input.zero_point or problem.weight_zero_point or problem.output.zero_point
        return problem.input.type != "int16" or not (has_zero_point or len(problem.bias) > 4096)

    def candidates(self) -> Iterator[Candidate]:
        problem, stage, depth, columns = self.problem, self.problem.stage, self.problem.depth, len(self.problem.bias)
        steps = problem.matrices.weight_steps if problem.matrices else (depth, 1)
        has_bias = problem.bias_tensor is not None or bool(problem.bias.any())
        product = UnpackedProduct(problem.input.type, depth, columns, steps, has_bias, bounds_of(problem))
        if isinstance(stage, Requantization):
            zero_points = problem.input.zero_point, problem.weight_zero_point
            product = replace(product, zero_points=zero_points, scaling=(stage.factor, OutputFormat.of(stage)))
        if not problem.matrices:
            yield self._one_product(product)
            return
        batch = MatrixProducts(problem, self.chip)
        yield batch.each_product(self._one_product(product))
        if steps[1] > 1 and not product.runs_along_columns and problem.matrices.rows > 1:
            transposed = self._one_product(replace(product, steps=(depth, 1)))
            yield batch.each_product(transposed, Packer.transposing(product.type, depth, columns, steps))

    def _one_product(self, product: UnpackedProduct) -> Candidate:
        problem, geometry = self.problem, self.problem.geometry
        assert problem.weight_tensor
        function, row_cycles = unpacked_tiles(product, self.chip)
        multiply = function.code if product.scaling else with_plain_c("unpacked", function, product=product)
        arguments: dict[str, Argument] = {"input": Read(problem.input, "rows"), "output": problem.write}
        arguments |= {"weights": Read(problem.weight_tensor), "pixels": RowCount(geometry.x.output)}
        if product.has_bias:
            arguments["bias"] = Read(problem.bias_tensor) if problem.bias_tensor else Constant("bias", problem.bias)
        name, parameters = f"multiply_rows_by_{product.depth}x{product.columns}", ", ".join(function.parameters)
        tiles = geometry.batch * ceil_div(product.columns, product.width)
        return Candidate(
            Code("helium/matrices.by_tiles", name=name, parameters=parameters, product=product, multiply=multiply),
            arguments,
            rows=geometry.y.output,
            grain=ceil_div(4, geometry.x.output),
            batch=geometry.batch,
            multiplies=problem.multiplies,
            cost=Cost(
                per_call=20 + tiles * (function.cycles + 6) + self.chip.code_waits(function.bytes),
                per_row=tiles * geometry.x.output * row_cycles,
                code_bytes=function.bytes + 70,
            ),
        )


class UnpackedFloats(RoundsOtherwise, UnpackedMatrices):
    """Takes the dense layers of floats. Like those with constant weights, they are then not offered plain C."""

    name = "Helium float dot products"
    is_for_float_layers = True
