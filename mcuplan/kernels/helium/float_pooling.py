"""float32 maximum and average pools, four channels of one window at a time."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from mcuplan.assembler import Function, after, at
from mcuplan.assembler.vectors import LANES, VECTOR_BYTES, VectorAssembler, float_bits
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Argument, Code, FirstRow, Read, RowCount
from mcuplan.ir.candidate import Candidate, Cost
from mcuplan.ir.problems import Pooling
from mcuplan.kernels.common import shape_name
from mcuplan.kernels.helium.floats import Bounds, clamp_floats
from mcuplan.kernels.kernel import Kernel, only_if, register
from mcuplan.targets import Feature

LOWEST = float(np.finfo(np.float32).min)


@register
class FloatPool(Kernel[Pooling]):
    name = "Helium float pool"
    solves = Pooling
    needs = (Feature.HELIUM,)

    def applies(self) -> bool:
        problem = self.problem
        return problem.input.type == "float32" and problem.reduction in ("maximum", "mean") and not problem.is_global

    @only_if
    def row_table_fits_the_stack(self) -> bool:
        """The window is at most 16 rows high."""
        return self.problem.geometry.y.taps <= 16

    @only_if
    def no_window_is_empty(self) -> bool:
        """Every window overlaps the image."""
        axes = self.problem.geometry.y, self.problem.geometry.x
        return all(a.padding < a.taps and (a.output - 1) * a.stride - a.padding < a.input for a in axes)

    @only_if
    def last_bit_is_free(self) -> bool:
        """A mean is not quantised or rounded later on, since it is multiplied here where the reference divides."""
        return self.problem.is_maximum or not self.chip.keeps_last_bit

    def candidates(self) -> Iterator[Candidate]:
        problem, geometry = self.problem, self.problem.geometry
        y, x, channels, bounds = geometry.y, geometry.x, geometry.input_channels, (problem.low, problem.high)
        function = _window(problem.is_maximum, channels, (y.taps, x.taps), bounds, self.chip)
        facts = {"is_maximum": problem.is_maximum, "channels": channels}
        window = Code("helium/pooling.window", name=function.name, function=function, bounds=bounds, **facts)
        name = f"{problem.reduction}_pool_{shape_name(geometry)}"
        arguments: dict[str, Argument] = {"input": Read(problem.input, geometry.window()), "output": problem.write}
        arguments |= {"g": geometry.struct(problem.input), "first_row": FirstRow(), "rows": RowCount()}
        per_row = 30 + 12 * y.taps + x.output * (function.cycles + (25 if problem.is_maximum else 45))
        yield Candidate(
            Code("helium/pooling.each_window", name=name, window=window, height=y.taps, **facts),
            arguments,
            rows=y.output,
            batch=geometry.batch,
            cost=Cost(per_call=30 * geometry.batch, per_row=per_row * geometry.batch, code_bytes=function.bytes + 260),
        )


@cache
def _window(is_maximum: bool, channels: int, taps: tuple[int, int], bounds: Bounds, chip: Chip) -> Function:
    """`taps` are those of a whole window, for the count of cycles."""
    asm = VectorAssembler(chip)
    declarations = "const float *const *rows", "int32_t height", "int32_t offset", "int32_t width", "float *output"
    rows, height, offset, width, output = map(asm.parameter, declarations)
    if not is_maximum:
        asm.op("ldr", share := asm.parameter("const float *share"), at(share))
    next_row, rows_left, pixel, left = asm.take(4, "the next row, the rows left, the next pixel, the channels left")
    total, values = asm.take(2, "four totals, and four inputs", "q")
    asm.constant(left, channels)
    asm.op("lsl", offset, offset, 2)
    with asm.loop(ceil_div(channels, LANES)) as each_vector:
        asm.op("vctp.32", left)
        asm.broadcast(total, 32, float_bits(LOWEST if is_maximum else 0))
        asm.op("mov", next_row, rows)
        asm.op("mov", rows_left, height)
        with asm.loop(taps[0]) as each_row:
            asm.op("ldr", pixel, after(next_row, 4))
            asm.op("add", pixel, pixel, offset)
            with asm.repeated(width, times=taps[1]):
                asm.step("vldrw.32", values, pixel, 4 * channels, is_predicated=channels % LANES > 0)
                asm.op("vmaxnm.f32" if is_maximum else "vadd.f32", total, total, values)
            asm.op("subs", rows_left, rows_left, 1)
            asm.repeat(each_row, "ne")
        if not is_maximum:
            asm.op("vmul.f32", total, total, share)
        clamp_floats(asm, [total], bounds)
        asm.op("vctp.32", left)  # Clamping has changed the predicate.
        asm.step("vstrw.32", total, output, VECTOR_BYTES, is_predicated=True)
        asm.add(offset, offset, VECTOR_BYTES)
        asm.op("subs", left, left, LANES)
        asm.repeat(each_vector, "gt")
    reduction = "maximum" if is_maximum else "mean"
    summary = f"The {reduction} of each of {channels} channels, over `width` pixels from `offset` in each of the rows."
    return asm.finish(f"{reduction}_of_window_{channels}", summary)
