"""Quantised arithmetic in C that has its scales built in, and so rounds in fewer steps than the general formula."""

from typing import Literal, NamedTuple

import numpy as np

from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Code
from mcuplan.ir.problems import Factor
from mcuplan.ir.problems.arithmetic import Bounds, Rescaled
from mcuplan.kernels.maps import MapKernel, MapRoutine
from mcuplan.kernels.requantization import OutputFormat

Method = Literal["instruction", "halves", "long", "general"]


class Scale(NamedTuple):
    """One multiplication by a factor, as `scaled` of templates/backends/portable/rescaled.c.j2 takes it."""

    factor: Factor
    method: Method
    """One instruction, products of 16-bit halves, or an int64. Only "general" takes values beyond 2^30."""
    is_signed: bool

    def cycles(self, chip: Chip) -> float:
        rounding = (self.factor.shift < 0) * (1 + self.is_signed)
        steps = {"instruction": 2 + rounding, "halves": 9 + rounding, "long": 4 + rounding, "general": 12}[self.method]
        return chip.prices.of(step=steps, long_multiply_add=self.method in ("long", "general"))


def scale_for(factor: Factor, bounds: Bounds, chip: Chip) -> Scale:
    """The quickest that is exact for values within these bounds."""
    low, high = (end << max(factor.shift, 0) for end in bounds)
    method: Method = "long"
    if max(-low, high) > 2**30 or factor.shift < -30:
        method = "general"
    elif not chip.target.backend.has_long_multiply:
        method = "halves"
    elif chip.target.backend.rounding_multiply_add and high < 2**30:  # The instruction needs the value doubled.
        method = "instruction"
    return Scale(factor, method, low < 0)


class ScalarRescaled(MapKernel[Rescaled]):
    name = "scalar arithmetic"
    computes = Rescaled

    def run(self, multiple: int) -> MapRoutine:
        form = self.arithmetic
        scales: list[Scale | None] = []
        for term, tensor in zip(form.terms, form.inputs, strict=True):
            info = np.iinfo(tensor.dtype)
            low, high = ((int(end) - term.zero_point) << term.headroom for end in (info.min, info.max))
            scales.append(scale_for(term.factor, (low, high), self.chip) if term.gain is None else None)
        result = scale_for(form.requantization.factor, form.bounds, self.chip)
        positive = form.positive and scale_for(form.positive, (0, form.terms[0].bounds(form.inputs[0])[1]), self.chip)
        code = Code(
            "portable/rescaled.rescaled",
            name=f"{form.operation}_{self.types[0]}",
            operation=form.operation,
            types=self.types,
            inputs=tuple(zip(form.terms, scales, self.singles, strict=True)),
            result=result,
            positive=positive,
            stage=OutputFormat.of(form.requantization),
        )
        moving = [scale for scale, is_single in zip(scales, self.singles, strict=True) if not is_single]
        cycles = self.chip.prices.of(step=4 + 1.5 * len(moving) + 4 * bool(positive), load=1 + len(moving), loop=1)
        cycles += sum(scale.cycles(self.chip) for scale in (*moving, result) if scale)
        return MapRoutine(code, 30, cycles, 40 + int(4 * cycles))
