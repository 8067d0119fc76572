"""What all elementwise operators share: one broadcasting loop, one lookup table for 8-bit functions, and folding."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from mcuplan.errors import InvalidModelError
from mcuplan.ir.candidate import Context, Copy, Lowered
from mcuplan.ir.graph import Array, Operator, Shape, Tensor
from mcuplan.ir.problems import ElementwiseMap, Formula
from mcuplan.ops.registry import concerns, supported_only_if, valid_only_if
from mcuplan.ops.scalings import has_one_scale, is_quantized
from mcuplan.options import Rounding


def broadcast(shapes: Sequence[Shape]) -> Shape:
    axes = [set(sizes) - {1} for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=1)]
    if any(len(sizes) > 1 for sizes in axes):
        raise InvalidModelError(f"the shapes {' and '.join(str(list(s)) for s in shapes)} do not broadcast")
    return tuple(max(sizes, default=1) for sizes in reversed(axes))


class Elementwise(Operator):
    def formula(self, rounding: Rounding) -> Formula:
        raise NotImplementedError

    @property
    def operands(self) -> Sequence[Tensor]:
        """What the formula is applied to."""
        return self.inputs

    @property
    def operand_shapes(self) -> Sequence[Shape]:
        return [tensor.shape for tensor in self.operands]

    def output_shapes(self) -> Sequence[Shape]:
        return [broadcast(self.operand_shapes)]

    def fold(self) -> Sequence[Array] | None:
        grows = self.output.count > max(1024, *(tensor.count for tensor in self.inputs))
        if grows or not all(tensor.is_constant for tensor in self.inputs):
            return None
        values = [t.value.reshape(shape) for t, shape in zip(self.operands, self.operand_shapes, strict=True)]
        tflm, litert = (self.evaluate(self.formula(rounding), values) for rounding in ("tflm", "litert"))
        return None if tflm is None or litert is None or tflm.tobytes() != litert.tobytes() else [tflm]

    def lower(self, context: Context) -> Iterator[Lowered]:
        formula = self.formula(context.rounding)
        yield self._look_up(formula) or ElementwiseMap(formula, self.operands, self.operand_shapes, self.output)

    def evaluate(self, formula: Formula, values: Sequence[Array]) -> Array | None:
        if formula.evaluate is None:
            return None
        with np.errstate(all="ignore"):
            return np.asarray(formula.evaluate(*values)).astype(self.output.dtype)

    def _look_up(self, formula: Formula) -> Lowered | None:
        """A table, where an 8-bit result depends on one 8-bit operand and otherwise on constant scalars."""
        # These are the operands that vary. If all are single constants, the first stands in.
        source, *others = dict.fromkeys([t for t in self.operands if t.count > 1 or not t.is_constant] or self.operands)
        if others or source.type not in ("int8", "uint8") or self.output.dtype.itemsize > 1:
            return None
        every_byte = np.arange(256, dtype=np.uint8).view(source.dtype)
        table = self.evaluate(formula, [every_byte if t is source else t.value.ravel() for t in self.operands])
        if table is None:
            return None
        if table.tobytes() == every_byte.tobytes():
            return Copy(source, self.output)
        return ElementwiseMap.of_table(table, source, self.output)


class SameType(Operator):
    """The limits of operators that compute in the type of their operands."""

    @property
    def numbers(self) -> Sequence[Tensor]:
        """The tensors that these limits are about."""
        return (*self.inputs, self.output)

    @valid_only_if
    def types_match(self) -> bool:
        """Its operands have one type."""
        return len({tensor.type for tensor in self.numbers}) == 1

    @concerns("int8", "uint8", "int16")
    @supported_only_if
    def is_quantized_per_tensor(self) -> bool:
        """If any operand is quantised, each has one scale and a zero point within its type."""
        return not any(map(is_quantized, self.numbers)) or all(map(has_one_scale, self.numbers))


class Rescaling(SameType):
    """The further limits of those that compute with the scales."""

    @valid_only_if
    def output_has_scale(self) -> bool:
        """A quantised output has a scale above 0."""
        return not is_quantized(self.output) or self.output.scale > 0

    @concerns("int16")
    @supported_only_if
    def int16_is_symmetric(self) -> bool:
        """The zero point of int16 operands is 0."""
        return all(tensor.zero_point == 0 for tensor in self.numbers if tensor.type == "int16")
