"""Reductions over any axes, all through one nest of loops, and running sums."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mcuplan.ir.arguments import Argument, Code, Read, RowCount, Write
from mcuplan.ir.candidate import Candidate, Context
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Array, Operator, Shape, Tensor
from mcuplan.ir.problems import Formula, Reduction
from mcuplan.ops.arithmetic import NUMBERS
from mcuplan.ops.elementwise import Rescaling, SameType
from mcuplan.ops.registry import register, supported_only_if, valid_only_if
from mcuplan.ops.scalings import Scaling, Scalings, is_quantized, summing_scalings

UFUNCS: Mapping[str, np.ufunc] = {
    "SUM": np.add,
    "REDUCE_PROD": np.multiply,
    "REDUCE_MAX": np.maximum,
    "REDUCE_MIN": np.minimum,
    "REDUCE_ALL": np.logical_and,
    "REDUCE_ANY": np.logical_or,
}


class OverAxes(Operator):
    required_inputs = 2

    @property
    def numbers(self) -> Sequence[Tensor]:
        return self.input, self.output

    @supported_only_if
    def axes_are_constant(self) -> bool:
        """The axes are constant int32 or int64 values."""
        return self.inputs[1].is_constant and self.inputs[1].type in ("int32", "int64")

    @valid_only_if
    def axes_exist(self) -> bool:
        """The axes are within the input's rank."""
        rank = len(self.input.shape)
        return rank == 0 or all(-rank <= axis < rank for axis in self.inputs[1].value.flat)

    @property
    def axes(self) -> tuple[int, ...]:
        rank = len(self.input.shape)
        return tuple(sorted({int(axis) % rank for axis in self.inputs[1].value.flat})) if rank else ()

    @property
    def depth(self) -> int:
        """How many elements go into one result."""
        return math.prod(self.input.shape[axis] for axis in self.axes)


class Reducing(OverAxes):
    def output_shapes(self) -> Sequence[Shape]:
        return [tuple(size for axis, size in enumerate(self.input.shape) if axis not in self.axes)]

    def problem(self, formula: Formula, total_bytes: int = 0) -> Reduction:
        return Reduction(formula, self.input, self.output, self.axes, total_bytes)


@register("REDUCE_ALL", "REDUCE_ANY", types=["bool"])
class StoredValueReduction(Reducing, SameType):
    """It computes on the stored values, and ignores their scales."""

    keep_dims: bool = False

    def output_shapes(self) -> Sequence[Shape]:
        kept = tuple(1 if axis in self.axes else size for axis, size in enumerate(self.input.shape))
        return [kept] if self.keep_dims else super().output_shapes()

    def fold(self) -> Sequence[Array] | None:
        is_exact = self.input.type != "float32" and not is_quantized(self.input) and self.input.count > 0
        if not (self.input.is_constant and is_exact and self.kind in UFUNCS):
            return None
        result = UFUNCS[self.kind].reduce(self.input.value, self.axes, self.output.dtype, keepdims=self.keep_dims)
        return [np.asarray(result)]

    def lower(self, context: Context) -> Iterator[Reduction]:
        operation = self.kind.removeprefix("REDUCE_").lower()
        yield self.problem(Formula("reduction.plain", parameters={"operation": operation}), self.output.dtype.itemsize)


@register("REDUCE_MAX", "REDUCE_MIN", types=NUMBERS)
class Extreme(StoredValueReduction):
    @valid_only_if
    def scales_match(self) -> bool:
        """A quantised output has the input's scale and zero point."""
        pairs = {(tensor.scale, tensor.zero_point) for tensor in self.numbers}
        return not is_quantized(self.input) or len(pairs) == 1


@register("SUM", "MEAN", types=NUMBERS)
class Total(StoredValueReduction, Rescaling):
    @supported_only_if
    def total_fits(self) -> bool:
        """One quantised result sums at most 2^16 int16 or 2^23 8-bit values."""
        return not is_quantized(self.input) or self.depth <= 2 ** (16 if self.input.type == "int16" else 23)

    def lower(self, context: Context) -> Iterator[Reduction]:
        if is_quantized(self.input):
            s = Scalings.of(Scaling(), Scaling(), self.output, self.input.scale / self.output.scale)
            if self.kind == "MEAN" and self.depth:
                # As the references do, this folds the division into the multiplier, shifted left to keep its precision.
                bits = min(self.depth.bit_length() - 1, 31 + s.y.shift)
                s = replace(s, y=Scaling(s.y.zero_point, (s.y.multiplier << bits) // self.depth, s.y.shift - bits))
            arguments: dict[str, Argument] = {"offset": -self.input.zero_point * self.depth, "s": s.struct()}
            problem = self.problem(Formula("reduction.scaled_sum", arguments=arguments), total_bytes=4)
            yield replace(problem, requantization=s.requantization)
        elif self.kind == "MEAN":
            formula = Formula("reduction.mean", arguments={"depth": self.depth})
            yield self.problem(formula, total_bytes=4 if self.input.type == "float32" else 8)
        else:
            yield from super().lower(context)


@register("REDUCE_PROD", types=["float32", "int8", "int16", "int32", "int64"])
class ReduceProduct(StoredValueReduction, Rescaling):
    @property
    def factor(self) -> float:
        """Applied at each multiplication, so that the running product stays small."""
        return self.input.scale / math.pow(self.output.scale, 1 / self.depth)

    @supported_only_if
    def factor_is_small(self) -> bool:
        """A quantised product of n values has n > 0, and an input scale below 64 n-th roots of the output's."""
        return not is_quantized(self.input) or (self.depth > 0 and self.factor < 64)

    def lower(self, context: Context) -> Iterator[Reduction]:
        if is_quantized(self.input):
            s = Scalings.of(Scaling.of(self.input), Scaling(), self.output, self.factor)
            yield self.problem(Formula("reduction.scaled_product", arguments={"s": s.struct()}))
        else:
            yield from super().lower(context)


class OverOneAxis(OverAxes):
    @valid_only_if
    def has_one_axis(self) -> bool:
        """There is one axis, and the input is not a scalar."""
        return self.inputs[1].count == 1 and bool(self.input.shape)


@register("ARG_MAX", "ARG_MIN", types=["float32", "int8", "uint8", "int32", "bool"])
class Position(Reducing, OverOneAxis):
    @valid_only_if
    def output_is_an_index(self) -> bool:
        """The output is int32 or int64, and the axis is not empty."""
        return self.output.type in ("int32", "int64") and self.depth > 0

    def lower(self, context: Context) -> Iterator[Reduction]:
        operation = self.kind.removeprefix("ARG_").lower()
        yield self.problem(Formula("reduction.position", parameters={"operation": operation}))


@register("CUMSUM", types=["float32", "int8", "int32", "int64"])
class CumulativeSum(OverOneAxis, Rescaling):
    exclusive: bool = False
    reverse: bool = False

    @supported_only_if
    def total_fits(self) -> bool:
        """A quantised axis is shorter than 2^23."""
        return not is_quantized(self.input) or self.depth < 2**23

    def lower(self, context: Context) -> Iterator[Candidate]:
        outer = math.prod(self.input.shape[: self.axes[0]])
        rows = self.output.rows if outer > 1 else 1
        arguments: dict[str, Argument] = {
            "input": Read(self.input, "rows"),
            "output": Write(self.output, "rows"),
            "outer": RowCount(outer // rows),
            "depth": self.depth,
            "inner": self.input.count // (outer * self.depth),
            "exclusive": self.exclusive,
            "reverse": self.reverse,
        }
        if is_scaled := is_quantized(self.input):
            arguments["s"] = summing_scalings(self.input, self.output).struct()
        count, floats = self.input.count, self.input.count * (self.input.type == "float32")
        cost = Cost(
            work={"instruction": count * (60 if is_scaled else 12), "float_operation": floats},
            code_bytes=350 if is_scaled else 150,
        )
        kernel = Code("reduction.cumulative_sum", type=self.input.type, scaled=is_scaled)
        yield Candidate(kernel, arguments, rows=rows, in_place=True, cost=cost)
