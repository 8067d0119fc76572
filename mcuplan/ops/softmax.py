"""SOFTMAX and LOG_SOFTMAX, along the last axis."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from mcuplan.ir.arguments import Argument, Constant
from mcuplan.ir.candidate import Context
from mcuplan.ir.graph import Array, Operator
from mcuplan.ir.problems import Factor, Formula, VectorMap
from mcuplan.ops import integer_math
from mcuplan.ops.elementwise import SameType
from mcuplan.ops.quantized import fixed_point
from mcuplan.ops.registry import register, supported_only_if, valid_only_if
from mcuplan.ops.scalings import QUANTIZED, has_one_scale
from mcuplan.ops.tables import exactly, interpolation_table
from mcuplan.options import Rounding

DIFFERENCE_BITS = 5
SUM_BITS = 12
PROBABILITIES = {
    ("int8", "int8"): (2**-8, -128),
    ("uint8", "uint8"): (2**-8, 0),
    ("int8", "int16"): (2**-16, -32768),
    ("int16", "int16"): (2**-15, 0),
}


class AlongLastAxis(Operator):
    @valid_only_if
    def has_an_axis(self) -> bool:
        """The input is not a scalar."""
        return bool(self.input.shape)

    def problem(self, macro: str, arguments: Mapping[str, Argument], **parameters: object) -> VectorMap:
        return VectorMap(Formula(macro, arguments=arguments, parameters=parameters), self.input, self.output)


def _to_exponent(factor: float) -> tuple[int, int, int]:
    """The multiplier and shift from a stored difference to a Q5 exponent, and the largest difference that fits."""
    multiplier, shift = fixed_point(min(factor * 2 ** (31 - DIFFERENCE_BITS), integer_math.INT32_MAX))
    return multiplier, shift, min(integer_math.input_radius(DIFFERENCE_BITS, shift), 255)


def _exponentials(factor: float) -> Array:
    """exp(-factor * d) in Q0 for each stored distance d from the maximum, as far as it can change a result."""
    multiplier, shift, radius = _to_exponent(factor)
    table = integer_math.exp_of_negative(integer_math.scale(-np.arange(radius + 1), multiplier, shift), DIFFERENCE_BITS)
    reach = int(np.flatnonzero(integer_math.shift_right(table, SUM_BITS))[-1]) + 1
    return table[:reach].astype(np.int32)


def _table_arguments(exponentials: Array) -> dict[str, Argument]:
    return {"exponentials": Constant("exponentials", exponentials), "reach": len(exponentials)}


@register("SOFTMAX", types=["float32", *QUANTIZED])
class Softmax(AlongLastAxis):
    beta: float = 0.0

    @supported_only_if
    def output_holds_probabilities(self) -> bool:
        """A quantised output spans 0 to 1 (-1 to 1 from int16), in the input's type or from int8 in int16."""
        if self.input.type == "float32":
            return self.output.type == "float32"
        scale, zero_point = PROBABILITIES.get((self.input.type, self.output.type), (0.0, 0))
        return abs(self.output.scale - scale) < scale / 1000 and self.output.zero_point == zero_point

    @supported_only_if
    def input_has_one_scale(self) -> bool:
        """An integer input has one scale. Beta is finite and not negative."""
        return (self.input.type == "float32" or has_one_scale(self.input)) and 0 <= self.beta < np.inf

    @supported_only_if
    def sum_fits(self) -> bool:
        """With an int16 output, the last axis is at most 4095 long from int8 and 65535 from int16."""
        return self.output.type != "int16" or self.input.shape[-1] < (2**12 if self.input.type == "int8" else 2**16)

    def lower(self, context: Context) -> Iterator[VectorMap]:
        if self.input.type == "float32":
            problem = self.problem("softmax.softmax_float", {"beta": self.beta}, keeps_last_bit=self.keeps_last_bit)
            yield replace(problem, beta=self.beta)
        elif self.input.type == "int16":
            yield self._int16(context.rounding)
        else:
            table, is_long = _exponentials(self.beta * self.input.scale), self.input.shape[-1] >= 2**SUM_BITS
            facts = {"input": self.input.type, "output": self.output.type, "is_long": is_long}
            yield replace(self.problem("softmax.softmax", _table_arguments(table), **facts), exponentials=table)

    def _int16(self, rounding: Rounding) -> VectorMap:
        """Interpolates exp(x) from -10 to 0, and 1 / (1 + x) from 0 to 1."""
        precision = "float64" if rounding == "litert" else "float32"
        exponentials = interpolation_table(exactly(np.exp), (10 / 65535, 32767), 2 / 65535, precision)
        reciprocals = interpolation_table(lambda x: 1 / (1 + x), (1 / 65535, -32768), 2 / 65535, precision)
        factor = min(self.input.scale * self.beta / (10 / 65535), 65535)  # From there on, one step saturates.
        multiplier, shift = fixed_point(factor)
        arguments: dict[str, Argument] = {
            "exponentials": Constant("exponentials", exponentials),
            "reciprocals": Constant("reciprocals", reciprocals),
            "multiplier": multiplier,
            "shift": shift,
        }
        return replace(self.problem("softmax.softmax_int16", arguments), exponent=Factor(multiplier, shift))


@register("LOG_SOFTMAX", types=["float32", "int8", "uint8"])
class LogSoftmax(AlongLastAxis, SameType):
    @supported_only_if
    def integers_suit(self) -> bool:
        """In 8 bits, the output spans -16 to 0 in steps of 1/16, and the last axis is at most 4095 long."""
        if self.input.type == "float32":
            return True
        spans = (self.output.scale, self.output.zero_point) == (1 / 16, np.iinfo(self.output.dtype).max)
        return spans and self.input.shape[-1] < 2**SUM_BITS

    def lower(self, context: Context) -> Iterator[VectorMap]:
        if self.input.type == "float32":
            yield self.problem("softmax.log_softmax_float", {})
        else:
            multiplier, shift, radius = _to_exponent(self.input.scale)
            arguments = _table_arguments(_exponentials(self.input.scale))
            arguments |= {"multiplier": multiplier, "shift": shift, "radius": radius}
            yield self.problem("softmax.log_softmax", arguments, type=self.input.type)
