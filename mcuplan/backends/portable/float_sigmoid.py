"""float32 LOGISTIC, TANH, SiLU and the approximate GELU from a short series, which needs no math library."""

import math

from mcuplan.ir.arguments import Code
from mcuplan.ir.problems.arithmetic import FloatSigmoid
from mcuplan.kernels.kernel import RoundsOtherwise
from mcuplan.kernels.maps import MapKernel, MapRoutine

SERIES = tuple(1 / math.factorial(power) for power in range(7, 1, -1))
"""Of (exp(r) - 1 - r) / r^2, the highest power first. It is exact to a float's last bit up to |r| = ln(2) / 2."""
LN2_PARTS = 355 / 512, math.log(2) - 355 / 512
"""The first part is so short that its product with an exponent is exact."""
LARGEST = 87.0
"""From here on, exp(-x) is hardly a normal float any more."""


class ScalarFloatSigmoid(RoundsOtherwise, MapKernel[FloatSigmoid]):
    name = "scalar float sigmoid"
    computes = FloatSigmoid

    def run(self, multiple: int) -> MapRoutine:
        form = self.arithmetic
        numbers = {"is_tanh": form.is_tanh, "gate": form.gate, "series": SERIES, "ln2_parts": LN2_PARTS}
        code = Code("portable/elementwise.float_sigmoid", name=f"{form.name}_float32", largest=LARGEST, **numbers)
        floats = 27 + (0 if form.gate is None else 5 if form.gate[1] else 1)
        cycles = self.chip.prices.of(step=22, load=2, float_operation=floats, float_division=1, loop=1)
        return MapRoutine(code, 35, cycles, 280)
