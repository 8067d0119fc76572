"""Quantised arithmetic in C that has its scales built in, and so rounds in fewer steps than the general formula."""

from typing import Literal, NamedTuple

import numpy as np

from mcuplan.chips.chip import Chip
from mcuplan.chips.prices import Work
from mcuplan.ir.arguments import Code
from mcuplan.ir.problems import Factor
from mcuplan.ir.problems.arithmetic import Bounds, Rescaled
from mcuplan.kernels.maps import MapKernel, MapRoutine
from mcuplan.kernels.requantization import OutputFormat

Method = Literal["instruction", "short", "halves", "upper", "long", "general"]
_WORK: dict[Method, Work] = {
    "instruction": {"step": 2},
    "short": {"multiply_add": 2},
    "halves": {"step": 1, "multiply_add": 4},
    "upper": {"step": 3, "long_multiply_add": 0.5},
    "long": {"step": 2, "long_multiply_add": 0.8},
    "general": {"step": 10, "long_multiply_add": 0.8},
}


class Scale(NamedTuple):
    """One multiplication by a factor, as `scaled` of templates/backends/portable/rescaled.c.j2 takes it."""

    factor: Factor
    headroom: int
    """How far the value is shifted left first."""
    method: Method
    """One instruction; two products of a 16-bit value; four of 16-bit halves; the upper word of a product; or an int64.
    Only "general" takes values beyond 2^30."""
    is_signed: bool
    has_one_offset: bool
    """Whether both roundings are one addition. That constant takes a register, and the sum must not overflow."""

    def cycles(self, chip: Chip) -> float:
        rounding = (self.factor.shift < 0) * (1 + self.is_signed) + (self.method != "instruction")
        return chip.prices.of(**_WORK[self.method]) + chip.prices.of(step=rounding)


def scale_for(factor: Factor, bounds: Bounds, chip: Chip, headroom: int = 0) -> Scale:
    """The quickest that is exact for values within these bounds."""
    backend, (low, high) = chip.target.backend, (end << headroom + max(factor.shift, 0) for end in bounds)
    method: Method = "long"
    size = max(-low, high)
    doubled = size * factor.multiplier >> 30  # The roundings add to this, which must stay within an int32.
    if size > 2**30 or doubled + 2 >= 2**31 or factor.shift < -30:
        method = "general"
    elif backend.rounding_multiply_add and high < 2**30:  # The instruction needs the value doubled.
        method = "instruction"
    elif bounds[0] >= -(2**15) and bounds[1] < 2**15:
        method = "short"
    elif not backend.has_long_multiply:
        method = "halves"
    elif high < 2**30 <= factor.multiplier:
        method = "upper"
    has_room = doubled + 2 ** abs(factor.shift) + 1 < 2**31
    return Scale(factor, headroom, method, low < 0, has_room and not backend.has_few_registers)


class ScalarRescaled(MapKernel[Rescaled]):
    name = "scalar arithmetic"
    computes = Rescaled

    def run(self, multiple: int) -> MapRoutine:
        form = self.arithmetic
        scales: list[Scale | None] = []
        for term, tensor in zip(form.terms, form.inputs, strict=True):
            info = np.iinfo(tensor.dtype)
            centred = int(info.min) - term.zero_point, int(info.max) - term.zero_point
            scales.append(scale_for(term.factor, centred, self.chip, term.headroom) if term.gain is None else None)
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
        backend = self.chip.target.backend
        clamping = 2 if backend.has_long_multiply and not backend.saturate else 0
        cycles = self.chip.prices.of(step=3 + len(moving) + clamping, load=1 + len(moving), loop=1)
        cycles += sum(scale.cycles(self.chip) for scale in (*moving, result) if scale)
        return MapRoutine(code, 30, cycles, 40 + int(4 * cycles))
