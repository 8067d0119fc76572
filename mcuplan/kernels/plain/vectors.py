"""Any reduction, and any map of vectors, as loops around its formula."""

from collections.abc import Iterator, Mapping

from mcuplan.ir.arguments import Argument, Code, FirstRow, Read, RowCount, Scratch, Write
from mcuplan.ir.candidate import PLAIN_C, Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.problems import Reduction, VectorMap
from mcuplan.kernels.kernel import Kernel, register
from mcuplan.kernels.plain.work import element_cycles, result_cycles


@register
class PlainReduction(Kernel[Reduction]):
    name = PLAIN_C
    solves = Reduction

    def candidates(self) -> Iterator[Candidate]:
        problem, formula, input, output = self.problem, self.problem.formula, self.problem.input, self.problem.output
        assert formula.macro is not None
        (roles, sizes), is_carried = problem.loops, problem.is_carried
        by_rows = is_carried or (roles[0] == "k" and input.count > 0)
        rows = input.rows if by_rows else 1
        arguments: dict[str, Argument] = {
            "input": Read(input, "rows" if by_rows else "whole"),
            "output": Write(output, "whole" if is_carried else "rows"),
            "n0": RowCount(sizes[0] // rows),
            **{f"n{axis}": size for axis, size in enumerate(sizes) if axis},
        }
        if is_carried:
            carry = Scratch(problem.total_bytes * output.count, carried=True, alignment=problem.total_bytes)
            arguments |= {"carry": carry, "first_row": FirstRow(), "row_count": RowCount(), "rows": rows}
        types = input.type, output.type
        reading = input.count * element_cycles(formula, types, self.chip, accesses=1)
        results = output.count * result_cycles(formula, self.chip)
        size = 200 if formula.macro.startswith("reduction.scaled") else 100
        cost = Cost(per_call=30, per_row=(reading + results) / rows, code_bytes=size)
        if is_carried:
            cost = Cost(once=results, per_call=30 + 18 * output.count, per_row=reading / rows, code_bytes=size + 40)
        code = Code(formula.macro, **formula.parameters, types=types, roles=roles, carried=is_carried)
        yield Candidate(code, {**arguments, **formula.arguments}, rows=rows, ordered=is_carried, cost=cost)


def vector_layer(
    problem: VectorMap, code: Code, arguments: Mapping[str, Argument], vector_cycles: float, code_bytes: int
) -> Candidate:
    """A call of a function (input, output, vectors, depth, arguments...)."""
    rows = problem.output.rows if problem.vectors > 1 else 1
    operands: dict[str, Argument] = {
        "input": Read(problem.input, "rows"),
        "output": Write(problem.output, "rows"),
        "vectors": RowCount(problem.vectors // rows),
        "depth": problem.depth,
    }
    cost = Cost(per_call=30, per_row=problem.vectors // rows * vector_cycles, code_bytes=code_bytes)
    return Candidate(code, {**operands, **arguments}, rows=rows, in_place=True, cost=cost)


@register
class PlainVectorMap(Kernel[VectorMap]):
    name = PLAIN_C
    solves = VectorMap

    def candidates(self) -> Iterator[Candidate]:
        problem, formula = self.problem, self.problem.formula
        assert formula.macro is not None
        each = element_cycles(formula, (problem.input.type,), self.chip, accesses=2)
        cycles = problem.depth * each + result_cycles(formula, self.chip)
        yield vector_layer(problem, Code(formula.macro, **formula.parameters), formula.arguments, cycles, 450)
