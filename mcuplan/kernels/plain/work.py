"""The work that plain C does for one element of each formula, and for one output of a contraction.

The counts are read from gcc's code at -O2.
"""

from mcuplan.chips.chip import Chip
from mcuplan.chips.prices import Prices
from mcuplan.ir.problems import Clamp, Dequantization, DoubleRequantization, Formula, OutputStage, RawSums


def _work(**units: float) -> dict[str, float]:
    return units


def _scaling(times: float, step: float = 0, **more: float) -> dict[str, float]:
    """Some calls of fixed_point.scale, and other steps."""
    return _work(step=step + 18 * times, load=2 * times, long_multiply_add=times) | more


FLOAT_ACTIVATION = _work(step=34, load=2, float_operation=20, float_division=1)
"""A logistic or a tanh of a recurrent layer."""
_EXPONENTIAL = _work(step=45, load=10, float_operation=24, float_division=1)
_SINE = _work(step=110, load=20, long_multiply_add=3, float_operation=20)
_SQUARE_ROOT = _work(step=10, float_operation=1, float_division=1)

_COMPARISONS = ("max", "min", "maximum", "minimum")

_BY_FUNCTION = {
    **dict.fromkeys(["exp", "log", "elu"], _EXPONENTIAL),
    **dict.fromkeys(
        ["logistic", "tanh", "gelu_tanh", "silu"], _work(step=50, load=12, float_operation=30, float_division=1)
    ),
    **dict.fromkeys(["gelu", "erf"], _work(step=70, load=24, float_operation=60, float_division=1)),
    **dict.fromkeys(["sin", "cos"], _SINE),
    **dict.fromkeys(["ceil", "floor", "round"], _work(step=25, float_operation=2)),
    "sign": _work(float_operation=2),
    "atan2": _work(step=40, load=12, float_operation=28, float_division=1),
    "sqrt": _SQUARE_ROOT,
    "rsqrt": _SQUARE_ROOT | _work(float_division=2),
    "hard_swish": _work(step=6, float_operation=4, float_division=1),
    "hard_swish_by_product": _work(step=7, float_operation=4),
    "pow": _work(step=150, load=30, float_operation=80, float_division=2),
    "div": _work(float_division=1),
    **dict.fromkeys(_COMPARISONS, _work(step=4, float_operation=1)),
    **dict.fromkeys(["floor_div", "floor_mod"], _work(step=100, float_division=1)),
}
"""For formulas on floats, by their `function` or `operation`."""

_BY_MACRO = {
    "elementwise.look_up": _work(load=1),
    "activations.clamped": _work(step=6),
    "activations.leaky_relu": _work(step=3, float_operation=1.5),
    "activations.prelu_float": _work(step=3, float_operation=1.5),
    "activations.two_slopes": _scaling(1, 12),
    "activations.prelu": _scaling(1, 14),
    "activations.sigmoid": _work(step=15, load=2),
    "arithmetic.aligned": _scaling(3, 14),
    "arithmetic.small_power": _work(float_operation=2),
    "arithmetic.shifted": _work(step=16),
    "arithmetic.product": _scaling(1, 10),
    "arithmetic.ratio": _work(step=140, long_multiply_add=9),
    "arithmetic.scaled_total": _scaling(1, 35),
    "conversion.quantize": _work(step=18, float_operation=2, float_division=1),
    "conversion.quantize_by_product": _work(step=11, float_operation=2),
    "arithmetic.byte_ratio": _work(step=35, load=3, long_multiply_add=2),
    "conversion.dequantize": _work(step=3, load=1, float_operation=2),
    "conversion.requantize": _scaling(1, 6),
    "conversion.truncate": _work(step=6, float_operation=3),
    "functions.interpolated": _work(step=8, load=2),
    "functions.magnitude": _scaling(1, 8),
    "functions.reciprocal_root": _work(step=250, long_multiply_add=23),
    "functions.square_root": _SQUARE_ROOT | _work(float_operation=5, float_division=2),
    "logic.compare_scaled": _scaling(2, 6),
    "normalization.l2_normalize": _scaling(1, 12, loop=1),
    "normalization.l2_normalize_float": _work(load=1, float_operation=2, float_division=1, loop=1),
    "normalization.rms_normalize": _work(load=2, float_operation=4, loop=1),
    "normalization.layer_normalize": _work(load=4, float_operation=8, loop=2),
    "reduction.scaled_product": _scaling(1, 20),
    "reduction.scaled_sum": _work(step=1),
    "softmax.softmax": _work(step=16, load=3, long_multiply_add=1, loop=2),
    "softmax.softmax_int16": _scaling(1, 13, load=6, loop=2),
    "softmax.softmax_float": _work(step=18, load=3, float_operation=21, loop=2),
    "softmax.log_softmax": _scaling(1, 36, load=5, loop=2),
    "softmax.log_softmax_float": _work(step=31, load=3, float_operation=22, loop=2),
}

_FOR_EACH_RESULT = {
    "normalization.l2_normalize": _work(step=230, long_multiply_add=21),
    "normalization.l2_normalize_float": _SQUARE_ROOT,
    "normalization.rms_normalize": _SQUARE_ROOT | _work(float_division=3),
    "normalization.layer_normalize": _SQUARE_ROOT | _work(float_division=4),
    "reduction.mean": _work(step=5, float_division=1),
    "reduction.scaled_product": _scaling(1, 20),
    "reduction.scaled_sum": _scaling(1, 6),
    "softmax.softmax": _work(step=70, long_multiply_add=7, loop=6),
    "softmax.softmax_int16": _work(step=60, loop=5),
    "softmax.log_softmax": _work(step=200, long_multiply_add=18),
    "softmax.softmax_float": _work(step=10, float_division=1),
    "softmax.log_softmax_float": _EXPONENTIAL,
}


def _cycles(work: dict[str, float], chip: Chip) -> float:
    """The long multiplications are those of fixed_point.multiply_high, which is quicker than the library's."""
    saved = 0 if chip.target.backend.has_long_multiply else 0.45 * work.get("long_multiply_add", 0)
    return chip.prices.of(**work) - chip.prices.of(long_multiply_add=saved)


def element_cycles(formula: Formula, types: tuple[str, ...], chip: Chip, accesses: int) -> float:
    """One pass of the innermost loop, which loads or stores so many elements."""
    prices, has_floats = chip.prices, "float32" in types
    function = formula.parameters.get("function", formula.parameters.get("operation"))
    simple = _work(step=1, loop=0.5) if function in _COMPARISONS else _work(step=1)  # Some cores branch to choose.
    simple = _BY_FUNCTION.get(str(function), _work(float_operation=1)) if has_floats else simple
    if formula.macro == "reduction.position":
        simple = simple | _work(step=simple["step"] + 1)
    clamp = prices.of(step=6, float_operation=2 * has_floats) if formula.macro == "arithmetic.bounded" else 0
    work = _BY_MACRO.get(formula.macro or "", simple)
    if formula.macro == "softmax.softmax" and formula.parameters["output"] != "int16":
        work = work | _work(long_multiply_add=chip.target.backend.has_long_multiply)  # A short product is enough.
    return _cycles(work, chip) + clamp + prices.of(load=accesses, loop=1)


def result_cycles(formula: Formula, chip: Chip) -> float:
    """The work that is done once for each result of a reduction, or once for each vector."""
    return _cycles(_FOR_EACH_RESULT.get(formula.macro or "", {}), chip) + chip.prices.of(step=6, load=1, loop=1)


def output_cycles(stage: OutputStage, prices: Prices) -> float:
    """From a sum in a register to its stored output, at best."""
    match stage:
        case RawSums():
            return 3
        case Clamp():
            return 8 + 3 * prices.float_operation
        case Dequantization():
            return prices.of(step=12, load=5, store=1, float_operation=8)
        case DoubleRequantization():
            return max(500, 6 * prices.float_operation)  # Nearly all of these cores compute doubles in software.
    return 12 + 2 * prices.load + prices.long_multiply_add
