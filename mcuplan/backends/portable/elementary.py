"""MAXIMUM, MINIMUM and the float32 functions that take a few instructions, several elements at a time."""

import math

from mcuplan.ir.arguments import Code
from mcuplan.ir.problems.arithmetic import EXTREMES, Elementary
from mcuplan.kernels.maps import MapKernel, MapRoutine


class ScalarElementary(MapKernel[Elementary]):
    name = "scalar elementary"
    computes = Elementary

    def applies(self) -> bool:
        return super().applies() and self.arithmetic.is_simple

    def run(self, multiple: int) -> MapRoutine:
        form, backend, prices = self.arithmetic, self.chip.target.backend, self.chip.prices
        is_float = self.types[0] == "float32"
        calls_library = is_float and backend.has_soft_floats
        choices = (1,) if calls_library else (2,) if backend.has_few_registers else (4, 5, 3)
        unroll = next((each for each in choices if multiple % each == 0), choices[0])
        clamps_later = not calls_library and -math.inf < form.bounds[0] < -1e38
        code = Code(
            "portable/elementary.run",
            name=f"{form.operation}_{self.types[0]}",
            type=self.types[0],
            operation=form.operation,
            constants=form.constants,
            bounds=form.bounds,
            singles=self.singles,
            unroll=unroll,
            has_rest=multiple % unroll > 0,
            clamps_later=clamps_later,
        )
        pointers, compares = 1 + self.singles.count(False), form.operation in (*EXTREMES, "prelu", "leaky_relu")
        floats = {"clamp": 0, "squared_difference": 2, "prelu": 1.5, "leaky_relu": 1.5}.get(form.operation, 1)
        steps = 3 * compares + (1 if clamps_later else 4 * sum(map(math.isfinite, form.bounds)))
        each = prices.of(store=0.75 * pointers, float_operation=floats * is_float, step=steps)
        loop = prices.of(loop=1, step=pointers - 1)
        cycles = each + loop / unroll
        if clamps_later and self.chip.longest_call:  # A time slice must have room for the second pass.
            cycles += prices.of(load=2, step=3, loop=1)
        instructions = (unroll + (multiple % unroll > 0)) * (pointers + floats + steps)
        per_call = prices.of(step=8 + 4 * clamps_later) + multiple % unroll * loop
        return MapRoutine(code, per_call, cycles, int(40 + 30 * clamps_later + 4 * instructions))
