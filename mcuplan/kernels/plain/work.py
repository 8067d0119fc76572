"""What one element of each plain C formula costs. The counts are read from gcc's code at -O2."""

from typing import NamedTuple

from mcuplan.chips.chip import Chip
from mcuplan.ir.problems import Formula
from mcuplan.kernels.plain.prices import prices_of
from mcuplan.targets import InstructionSet


class Work(NamedTuple):
    steps: float = 0
    """Integer instructions that take one cycle on a Cortex-M4."""
    loads: float = 0
    long_multiplies: float = 0
    floats: float = 0
    float_divisions: float = 0
    loops: float = 0

    def cycles(self, chip: Chip) -> float:
        prices = prices_of(chip)
        # Without conditional instructions or shifted operands, the same C takes more steps.
        growth = {InstructionSet.THUMB1: 1.8, InstructionSet.RISCV: 1.2}.get(chip.target.instruction_set, 1)
        division = 14 if prices.has_fpu else 3.5 * prices.float_operation
        integers = growth * self.steps + self.loads * prices.load + self.long_multiplies * prices.long_multiply_add
        floats = self.floats * prices.float_operation + self.float_divisions * division
        return integers + floats + self.loops * prices.loop


def _scaling(times: float, steps: float = 0) -> Work:
    """Some calls of fixed_point.scale, and other steps."""
    return Work(steps + 18 * times, loads=2 * times, long_multiplies=times)


_EXPONENTIAL = Work(steps=55, loads=10, floats=22, float_divisions=1)
_SINE = Work(steps=50, loads=10, floats=20)
_SQUARE_ROOT = Work(steps=5, floats=1, float_divisions=1)

_BY_FUNCTION = {
    **dict.fromkeys(["exp", "log", "elu"], _EXPONENTIAL),
    **dict.fromkeys(["logistic", "tanh", "gelu", "gelu_tanh"], Work(70, 12, floats=25, float_divisions=2)),
    **dict.fromkeys(["sin", "cos"], _SINE),
    **dict.fromkeys(["ceil", "floor", "round"], Work(steps=25, floats=2)),
    "sqrt": _SQUARE_ROOT,
    "rsqrt": _SQUARE_ROOT._replace(float_divisions=2),
    "hard_swish": Work(steps=6, floats=4, float_divisions=1),
    "pow": Work(steps=150, loads=30, floats=80, float_divisions=2),
    "div": Work(float_divisions=1),
    **dict.fromkeys(["floor_div", "floor_mod"], Work(steps=100, float_divisions=1)),
}
"""For formulas on floats, by their `function` or `operation`."""

_BY_MACRO = {
    "elementwise.look_up": Work(loads=1),
    "activations.clamped": Work(steps=6, floats=2),
    "activations.leaky_relu": Work(steps=3, floats=1.5),
    "activations.prelu_float": Work(steps=3, floats=1.5),
    "activations.two_slopes": _scaling(1, 12),
    "activations.prelu": _scaling(1, 14),
    "activations.sigmoid": Work(steps=15, loads=2),
    "arithmetic.aligned": _scaling(3, 14),
    "arithmetic.small_power": Work(floats=2),
    "arithmetic.shifted": Work(steps=16),
    "arithmetic.product": _scaling(1, 10),
    "arithmetic.ratio": Work(steps=140, long_multiplies=9),
    "arithmetic.scaled_total": _scaling(1, 35),
    "conversion.quantize": Work(steps=18, floats=2, float_divisions=1),
    "conversion.dequantize": Work(steps=1, floats=2),
    "conversion.requantize": _scaling(1, 6),
    "conversion.truncate": Work(steps=6, floats=3),
    "functions.interpolated": Work(steps=8, loads=2),
    "functions.magnitude": _scaling(1, 8),
    "functions.reciprocal_root": Work(steps=250, long_multiplies=23),
    "functions.square_root": Work(steps=10, floats=5, float_divisions=2),
    "logic.compare_scaled": _scaling(2, 6),
    "normalization.l2_normalize": _scaling(1, 12)._replace(loops=1),
    "normalization.l2_normalize_float": Work(loads=1, floats=2, float_divisions=1, loops=1),
    "normalization.rms_normalize": Work(loads=2, floats=4, loops=1),
    "reduction.scaled_product": _scaling(1, 20),
    "reduction.scaled_sum": Work(steps=1),
    "softmax.softmax": Work(steps=26, loads=4, long_multiplies=1, loops=2),
    "softmax.softmax_int16": _scaling(1, 26)._replace(loads=6, loops=2),
    "softmax.softmax_float": Work(74, 13, floats=12, float_divisions=2, loops=2),
    "softmax.log_softmax": _scaling(1, 36)._replace(loads=5, loops=2),
    "softmax.log_softmax_float": Work(74, 13, floats=13, float_divisions=1, loops=2),
}

_FOR_EACH_RESULT = {
    "normalization.l2_normalize": Work(steps=230, long_multiplies=21),
    "normalization.l2_normalize_float": _SQUARE_ROOT,
    "normalization.rms_normalize": _SQUARE_ROOT._replace(float_divisions=3),
    "reduction.mean": Work(steps=5, float_divisions=1),
    "reduction.scaled_product": _scaling(1, 20),
    "reduction.scaled_sum": _scaling(1, 6),
    "softmax.softmax": Work(steps=70, long_multiplies=7, loops=6),
    "softmax.softmax_int16": Work(steps=60, loops=5),
    "softmax.log_softmax": Work(steps=200, long_multiplies=18),
    "softmax.log_softmax_float": _EXPONENTIAL,
}


def element_cycles(formula: Formula, types: tuple[str, ...], chip: Chip, accesses: int) -> float:
    """Of one pass of the innermost loop, which loads or stores so many elements."""
    function = formula.parameters.get("function", formula.parameters.get("operation"))
    simple = _BY_FUNCTION.get(str(function), Work(floats=1)) if "float32" in types else Work(steps=1)
    work = _BY_MACRO.get(formula.macro or "", simple)
    clamp = Work(steps=6, floats=2 * ("float32" in types)) if formula.macro == "arithmetic.bounded" else Work()
    return work.cycles(chip) + clamp.cycles(chip) + Work(loads=accesses, loops=1).cycles(chip)


def result_cycles(formula: Formula, chip: Chip) -> float:
    """Of the work that is done once for each result of a reduction, or once for each vector."""
    return _FOR_EACH_RESULT.get(formula.macro or "", Work()).cycles(chip) + Work(6, 1, loops=1).cycles(chip)
