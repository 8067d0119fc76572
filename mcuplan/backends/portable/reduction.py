"""Quantised SUM and MEAN, with the totals of several channels in registers."""

from collections.abc import Iterator

from mcuplan.backends.portable.rescaled import scale_for
from mcuplan.ir.arguments import Code, c_type
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.problems.arithmetic import Term
from mcuplan.kernels.common import largest_divisor
from mcuplan.kernels.reduction import ScaledSumKernel, carried_totals
from mcuplan.kernels.requantization import OutputFormat
from mcuplan.kernels.routine import Routine


class ScalarSum(ScaledSumKernel):
    name = "scalar sum"

    def candidates(self) -> Iterator[Candidate]:
        problem, chip, channels, pixels = self.problem, self.chip, self.channels, self.pixels
        assert problem.requantization
        # A single channel fills the loop with several pixels instead.
        block = largest_divisor(channels, 4)
        unroll = largest_divisor(pixels // self.rows if problem.is_carried else pixels, 8) if channels == 1 else 1
        low, high = Term(problem.input.zero_point).bounds(problem.input)
        scale = scale_for(problem.requantization.factor, (low * pixels, high * pixels), chip)
        type, stage, offset = (
            problem.input.type,
            OutputFormat.of(problem.requantization),
            -problem.input.zero_point * pixels,
        )
        result = Code(
            "portable/reduction.result", name="scaled_total", type=type, offset=offset, scale=scale, stage=stage
        )
        tile = {"type": type, "channels": channels, "tile": (unroll, block)}
        per_pixel = channels * chip.prices.of(step=1, load=1, loop=1 / (block * unroll))
        results = channels * (scale.cycles(chip) + chip.prices.of(step=4, store=1, loop=2 / block))
        size = 40 + 10 * block + 6 * unroll
        if not problem.is_carried:
            code = Code(
                "portable/reduction.images", name=f"sum_{pixels}x{channels}", pixels=pixels, result=result, **tile
            )
            per_row = self.images * (pixels * per_pixel + results) / self.rows
            yield self.by_images(code, Cost(per_call=30, per_row=per_row, code_bytes=size + 60 + 30 * block))
            return

        def add(count: int) -> Routine:
            cycles = 20 + count * per_pixel + channels * chip.prices.of(load=1, store=1, loop=3 / block)
            parameters = [f"const {c_type(type)} *input", "int32_t *totals", "int32_t pixels"]
            return Routine.in_c(
                "portable/reduction.add_pixels", f"add_pixels_of_{channels}", parameters, cycles, size, **tile
            )

        parameters = ["const int32_t *totals", f"{c_type(type)} *output"]
        facts = {"channels": channels, "result": result}
        finish = Routine.in_c(
            "portable/reduction.finish", f"finish_{channels}_totals", parameters, results, 80, **facts
        )
        yield carried_totals(problem.input, problem.output, self.rows, add, finish)
