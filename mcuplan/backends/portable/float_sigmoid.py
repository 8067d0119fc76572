"""float32 LOGISTIC, TANH, SiLU and the approximate GELU from a short series, which needs no math library."""

from mcuplan.ir.arguments import Code
from mcuplan.ir.problems.arithmetic import FloatSigmoid
from mcuplan.kernels.kernel import RoundsOtherwise
from mcuplan.kernels.maps import MapKernel, MapRoutine


class ScalarFloatSigmoid(RoundsOtherwise, MapKernel[FloatSigmoid]):
    name = "scalar float sigmoid"
    computes = FloatSigmoid

    def run(self, multiple: int) -> MapRoutine:
        form = self.arithmetic
        name = f"{form.name}_float32"
        code = Code("portable/elementwise.float_sigmoid", name=name, is_tanh=form.is_tanh, gate=form.gate)
        floats = 27 + (0 if form.gate is None else 5 if form.gate[1] else 1)
        cycles = self.chip.prices.of(step=22, load=2, float_operation=floats, float_division=1, loop=1)
        return MapRoutine(code, 35, cycles, 280)
