"""Any elementwise map, as nested loops around its formula."""

from collections.abc import Iterator

from mcuplan.ir.arguments import Argument, Code, Read, RowCount, Write
from mcuplan.ir.candidate import PLAIN_C, Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.problems import ElementwiseMap
from mcuplan.ir.problems.elementwise import Loops
from mcuplan.kernels.common import elementwise_grain
from mcuplan.kernels.kernel import Kernel, register
from mcuplan.kernels.plain.work import element_cycles


@register
class PlainMap(Kernel[ElementwiseMap]):
    name = PLAIN_C
    solves = ElementwiseMap

    def candidates(self) -> Iterator[Candidate]:
        formula, operands, output = self.problem.formula, self.problem.operands, self.problem.output
        assert formula.macro is not None
        extents, sizes = Loops.of(self.problem.shapes, output.shape)
        arguments: dict[str, Argument] = {
            f"input_{index}": Read(tensor, "rows" if extent[0] == "n" else "whole")
            for index, (tensor, extent) in enumerate(zip(operands, extents, strict=True))
        }
        arguments |= {"output": Write(output, "rows"), "n0": RowCount(sizes[0] // output.rows)}
        arguments |= {f"n{axis}": size for axis, size in enumerate(sizes) if axis}
        types = tuple(tensor.type for tensor in (*operands, output))
        per_element = element_cycles(formula, types, self.chip, accesses=1 + sum(each[-1] == "n" for each in extents))
        cycles = output.count * per_element + (output.count // sizes[-1] - 1) * 8
        code_bytes = 200 if "scalings" in formula.arguments else 50
        yield Candidate(
            Code(formula.macro, **formula.parameters, types=types, extents=extents),
            {**arguments, **formula.arguments},
            rows=output.rows,
            grain=elementwise_grain(output),
            in_place=True,
            cost=Cost(
                per_call=15 + 25 * ("scalings" in formula.arguments),
                per_row=cycles / output.rows,
                code_bytes=code_bytes,
            ),
        )
