"""Comparisons, logic and selection."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from mcuplan.ir.graph import Array, Shape, Tensor
from mcuplan.ir.problems import Formula
from mcuplan.ops.arithmetic import NUMBERS
from mcuplan.ops.elementwise import Elementwise, SameType
from mcuplan.ops.registry import gives, register, valid_only_if
from mcuplan.ops.scalings import Scaling, Scalings, is_quantized
from mcuplan.options import Rounding

TESTS: Mapping[str, Callable[[Array, Array], Array]] = {
    "EQUAL": np.equal,
    "NOT_EQUAL": np.not_equal,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
    "LOGICAL_AND": np.logical_and,
    "LOGICAL_OR": np.logical_or,
}


@register("EQUAL", "NOT_EQUAL", types=[*NUMBERS, "bool"])
@register("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", types=NUMBERS)
@register("LOGICAL_AND", "LOGICAL_OR", types=["bool"])
class Comparison(SameType, Elementwise):
    required_inputs = 2

    @property
    def numbers(self) -> Sequence[Tensor]:
        return self.inputs

    typed_outputs = gives("bool")

    def formula(self, rounding: Rounding) -> Formula:
        test, parameters = TESTS[self.kind], {"test": self.kind.lower()}
        if not is_quantized(self.input):
            return Formula("logic.compare", test, {}, parameters)
        # The references compare in steps of 1/256, so that is followed where they take the scales into account and
        # cannot overflow. Elsewhere the steps are relative to the larger scale.
        unit = 2.0 ** math.frexp(max(tensor.scale for tensor in self.inputs))[1]
        if self.input.type != "int16" or self.kind in ("EQUAL", "NOT_EQUAL"):
            unit = max(unit, 1)
        left, right = (Scaling.of(tensor, tensor.scale / unit) for tensor in self.inputs)
        s = Scalings(left, right, Scaling(), 0, 1)
        return Formula(
            "logic.compare_scaled",
            lambda a, b: test(left.aligned(a, 8), right.aligned(b, 8)),
            {"scalings": s.struct()},
            parameters,
        )


@register("SELECT", "SELECT_V2", types=[*NUMBERS, "bool"])
class Select(SameType, Elementwise):
    """As in the references, stored values pass unchanged whatever their scales."""

    required_inputs = 3

    @property
    def variant(self) -> str:
        return self.output.type

    @property
    def numbers(self) -> Sequence[Tensor]:
        return (*self.inputs[1:], self.output)

    @valid_only_if
    def condition_is_bool(self) -> bool:
        """The condition is bool."""
        return self.input.type == "bool"

    @property
    def operand_shapes(self) -> Sequence[Shape]:
        condition, x, y = (tensor.shape for tensor in self.inputs)
        if self.kind == "SELECT" and len(condition) == 1:  # It then chooses along the first axis, not the last.
            condition += (1,) * (len(x) - 1)
        return condition, x, y

    def formula(self, rounding: Rounding) -> Formula:
        return Formula("logic.select", np.where)
