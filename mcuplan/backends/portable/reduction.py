"""SUM, MEAN, REDUCE_MAX and REDUCE_MIN, with the totals of several channels in registers.

Each total takes its inputs in the reference's order, so floats are exact too.
"""

from collections.abc import Iterator

from mcuplan.backends.portable.rescaled import scale_for
from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Code, c_type
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.problems.arithmetic import Term
from mcuplan.kernels.common import largest_divisor
from mcuplan.kernels.reduction import ReductionKernel, carried_totals
from mcuplan.kernels.requantization import OutputFormat
from mcuplan.kernels.routine import Routine


def joining_cycles(type: str, operation: str, chip: Chip) -> float:
    """For bringing one loaded input into its total. A comparison takes a branch, or goes through the flags."""
    if type == "float32":
        return chip.prices.of(float_operation=1, step=3 * (operation != "sum"))
    return chip.prices.step if operation == "sum" else 3


class ScalarReduction(ReductionKernel):
    name = "scalar reduction"
    types = (*ReductionKernel.types, "float32")

    def applies(self) -> bool:
        """Floats in software take so long that plain C's loops do not count."""
        return super().applies() and (self.problem.input.type != "float32" or self.chip.target.backend.has_float_unit)

    def candidates(self) -> Iterator[Candidate]:
        problem, chip, channels, pixels = self.problem, self.chip, self.channels, self.pixels
        type, operation = problem.input.type, str(self.operation)
        # A single channel fills the loop with several pixels instead.
        block = largest_divisor(channels, 4)
        unroll = largest_divisor(pixels // self.rows if problem.is_carried else pixels, 8) if channels == 1 else 1
        result, result_cycles = self._result()
        tile = {"type": type, "operation": operation, "channels": channels, "tile": (unroll, block)}
        per_pixel = channels * (
            joining_cycles(type, operation, chip) + chip.prices.of(load=1, loop=1 / (block * unroll))
        )
        results = channels * (result_cycles + chip.prices.of(step=1, store=1, loop=2 / block))
        size = 40 + 10 * block + 6 * unroll
        if not problem.is_carried:
            name = f"{operation}_{pixels}x{channels}"
            code = Code("portable/reduction.images", name=name, pixels=pixels, start=self.start, result=result, **tile)
            per_row = self.images * (pixels * per_pixel + results) / self.rows
            yield self.by_images(code, Cost(per_call=30, per_row=per_row, code_bytes=size + 60 + 30 * block))
            return
        totals = "float *totals" if type == "float32" else "int32_t *totals"

        def add(count: int) -> Routine:
            cycles = 20 + count * per_pixel + channels * chip.prices.of(load=1, store=1, loop=3 / block)
            parameters = [f"const {c_type(type)} *input", totals, "int32_t pixels"]
            return Routine.in_c(
                "portable/reduction.add_pixels", f"{operation}_pixels_of_{channels}", parameters, cycles, size, **tile
            )

        parameters = [f"const {totals}", f"{c_type(type)} *output"]
        facts = {"channels": channels, "result": result}
        finish = Routine.in_c(
            "portable/reduction.finish", f"finish_{channels}_totals", parameters, results, 80, **facts
        )
        yield carried_totals(problem.input, problem.output, self.rows, add, finish, self.start)

    def _result(self) -> tuple[Code, float]:
        """The function that turns a total into an output, and its cycles."""
        input, scaling, chip, pixels = self.problem.input, self.problem.requantization, self.chip, self.pixels
        if not scaling:
            code = Code("portable/reduction.share", name="result", type=input.type, count=pixels if self.is_mean else 1)
            return code, chip.prices.float_division * self.is_mean
        low, high = Term(input.zero_point).bounds(input)
        scale = scale_for(scaling.factor, (low * pixels, high * pixels), chip)
        facts = {"offset": -input.zero_point * pixels, "scale": scale, "stage": OutputFormat.of(scaling)}
        code = Code("portable/reduction.result", name="scaled_total", type=input.type, **facts)
        return code, scale.cycles(chip) + 3 * chip.prices.step
