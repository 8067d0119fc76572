"""DENSIFY, which has nothing left to do once the reader has expanded sparse weights."""

from collections.abc import Sequence

from mcuplan.ir.graph import Array
from mcuplan.ops.movement import Movement
from mcuplan.ops.registry import register, valid_only_if


@register("DENSIFY", types=["float32", "float16", "int8"])
class Densify(Movement):
    @valid_only_if
    def input_is_constant(self) -> bool:
        """The input is constant."""
        return self.input.is_constant

    def evaluate(self) -> Sequence[Array]:
        return [self.input.value]
