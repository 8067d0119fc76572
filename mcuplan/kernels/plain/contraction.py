"""Any contraction. Shapes and scales are arguments, so all layers of one sort share one function."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Argument, Code, Constant, FirstRow, Read, RowCount, Struct
from mcuplan.ir.candidate import PLAIN_C, Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import OMITTED, Array
from mcuplan.ir.problems import Contraction, Dequantization, DoubleRequantization, Matrices, RawSums, Requantization
from mcuplan.kernels.kernel import Kernel, register
from mcuplan.kernels.plain.work import output_cycles

_FILTER_BYTES_WITH_LIBRARY = 1200
"""The code of `filter`, with the functions that it calls for every output."""
TILE_CHANNELS = 4
"""The output channels that are summed together."""

Method = Literal["none", "twice", "once", "wide", "double", "hybrid", "hybrid_stepwise"]
"""How a sum is scaled. `finish` in templates/kernels/weighted.c.j2 has one case for each."""


@dataclass(frozen=True)
class PlainArithmetic:
    """The types and the output stage, as far as the C depends on them."""

    input: str
    weight: str
    bias: str
    sum: str
    output: str
    method: Method
    clamps: bool


@register
class PlainContraction(Kernel[Contraction]):
    name = PLAIN_C
    solves = Contraction

    def candidates(self) -> Iterator[Candidate]:
        yield self._matrix_products(self.problem.matrices) if self.problem.matrices else self._filter()

    def _filter(self) -> Candidate:
        problem, geometry = self.problem, self.problem.geometry
        layouts = {
            "transposed": problem.is_transposed,
            "depthwise": problem.is_depthwise,
            "grouped": problem.groups > 1,
        }
        layout = next((name for name, holds in layouts.items() if holds), "dense")
        partial = "int32" if problem.sum_type == "int64" and problem.products_fit_int32 else problem.sum_type
        code = Code(
            "weighted.filter",
            name=str(problem).replace("contraction", "convolution"),
            arithmetic=self._arithmetic,
            layout=layout,
            partial=partial,
            offsets_weights=problem.weight_zero_point != 0,
        )
        weights = Read(problem.weight_tensor) if problem.weight_tensor else Constant("weights", problem.weights)
        bias = Constant("bias", problem.bias) if problem.bias.any() else Read(problem.bias_tensor or OMITTED)
        arguments: dict[str, Argument] = {"input": Read(problem.input, problem.window), "weights": weights}
        arguments |= {"bias": bias, "output": problem.write, "g": geometry.struct(problem.input)}
        arguments |= {"depth": problem.depth, "pixel_pitch": problem.pixel_pitch, **self._stage_and_rows()}
        cost = self._filter_cost(layout, partial)
        return Candidate(
            code, arguments, geometry.y.output, batch=geometry.batch, multiplies=problem.multiplies, cost=cost
        )

    def _filter_cost(self, layout: str, partial: str) -> Cost:
        """Follows the loops of `filter`: for each four channels, over pixels, rows of taps, taps and the depth."""
        problem, geometry, prices = self.problem, self.problem.geometry, self.chip.prices
        channels = geometry.output_channels
        taps = problem.multiplies / (geometry.pixels * channels * problem.depth)
        tap_rows = geometry.y.taps / (geometry.y.stride if problem.is_transposed else 1)
        runs = tap_rows if layout == "dense" and geometry.x.dilation == 1 else taps
        inputs = TILE_CHANNELS if layout in ("depthwise", "grouped") else 1
        step = inputs * (prices.load + 1) + TILE_CHANNELS * (prices.load + prices.product(partial)) + prices.loop
        step += TILE_CHANNELS * prices.step * (problem.weight_zero_point != 0)
        if self.chip.longest_call and partial != "float32":
            # For some shapes gcc keeps the channels' pointers on the stack, and a slice must keep its limit even then.
            step += TILE_CHANNELS * prices.of(load=1, step=1)
        slowness = max(1, prices.step)  # The bare numbers are cycles of a Cortex-M4.
        spanning = 40 * slowness + (3 if problem.is_transposed else 0.5 * geometry.x.is_padded) * prices.division
        passes = ceil_div(channels, TILE_CHANNELS)
        around = passes * (spanning + (25 * tap_rows + 18 * runs) * slowness) + channels * self._output_cycles
        around += self.chip.refetch_waits(_FILTER_BYTES_WITH_LIBRARY, around)  # Only the innermost loop stays cached.
        total = geometry.pixels * (around + passes * taps * problem.depth * step)
        total += passes * self.chip.flash_waits(problem.weights.nbytes / passes, geometry.pixels)
        per_call = geometry.batch * (40 + 50 * passes) * slowness
        return Cost(per_call=per_call, per_row=total / geometry.y.output, code_bytes=1000)

    def _matrix_products(self, matrices: Matrices) -> Candidate:
        problem, geometry, prices = self.problem, self.problem.geometry, self.chip.prices
        assert problem.weight_tensor
        sizes = {"rows": matrices.rows, "depth": problem.depth, "columns": geometry.output_channels}
        names = "row_step", "left_step", "column_step", "right_step"
        steps = dict(zip(names, matrices.input_steps + matrices.weight_steps, strict=True))
        arguments: dict[str, Argument] = {"left": Read(problem.input), "right": Read(problem.weight_tensor)}
        arguments |= {"output": problem.write, "m": Struct(Code("weighted.matrices"), {**sizes, **steps})}
        arguments |= {"starts": Constant("starts", matrices.starts.astype(np.int32).ravel()), **self._stage_and_rows()}
        step = 2 * (prices.load + 2) + prices.product(problem.sum_type) + prices.loop
        row = 20 + prices.division + geometry.output_channels * (15 + problem.depth * step + self._output_cycles)
        return Candidate(
            Code("weighted.matrix_products", name=f"{problem.input.type}_matrix_products", arithmetic=self._arithmetic),
            arguments,
            rows=geometry.y.output,
            multiplies=problem.multiplies,
            cost=Cost(per_call=40, per_row=row, code_bytes=400),
        )

    @property
    def _output_cycles(self) -> float:
        """`finish` is a call, and reads all that it needs from memory."""
        return 35 + output_cycles(self.problem.stage, self.chip.prices)

    @cached_property
    def _method(self) -> tuple[Method, Array | None]:
        """With the factors of each channel."""
        match stage := self.problem.stage:
            case Requantization(multipliers, shifts):
                pairs = np.stack([multipliers, shifts], axis=1).astype(np.int32)
                return "wide" if self.problem.sum_type == "int64" else "once" if stage.rounds_once else "twice", pairs
            case DoubleRequantization(factors):
                return "double", factors
            case Dequantization(scales):
                return "hybrid_stepwise" if stage.is_stepwise else "hybrid", scales
        return "none", None

    @property
    def _arithmetic(self) -> PlainArithmetic:
        problem = self.problem
        bias = problem.bias_tensor.type if problem.bias_tensor else problem.bias.dtype.name
        types = problem.input.type, problem.weights.dtype.name, bias, problem.sum_type, problem.output.type
        return PlainArithmetic(*types, self._method[0], clamps=not isinstance(problem.stage, RawSums))

    def _stage_and_rows(self) -> dict[str, Argument]:
        problem, stage, (_, factors) = self.problem, self.problem.stage, self._method
        arguments: dict[str, Argument] = {}
        fields: dict[str, float] = {"factor_step": 0}
        if factors is not None:
            is_shared = bool((factors == factors[0]).all())
            arguments["factors"] = Constant("factors", np.ravel(factors[0] if is_shared else factors))
            fields["factor_step"] = 0 if is_shared else factors[0].size
        if problem.input.type != "float32":
            fields |= {"input_zero_point": problem.input.zero_point, "weight_zero_point": problem.weight_zero_point}
        if isinstance(stage, Requantization | DoubleRequantization):
            fields["output_zero_point"] = stage.zero_point
        if not isinstance(stage, RawSums):
            fields |= {"low": stage.low, "high": stage.high}
        if isinstance(stage, Dequantization):
            arguments["range"] = problem.read_range
        bounds = "float32" if problem.output.type == "float32" else "int32"
        arguments["stage"] = Struct(Code("weighted.stage", type=bounds), fields)
        return arguments | {"first_row": FirstRow(), "rows": RowCount()}
