"""Any elementwise map, as nested loops around its formula."""

from collections.abc import Iterator

from mcuplan.arguments import Argument, Code, Read, RowCount, Write
from mcuplan.kernels.common import elementwise_grain
from mcuplan.kernels.kernel import Kernel, register
from mcuplan.kernels.plain.work import element_cycles
from mcuplan.layer import PLAIN_C, Cost, Layer
from mcuplan.problems import ElementwiseMap
from mcuplan.problems.elementwise import Loops


@register
class PlainMap(Kernel[ElementwiseMap]):
    name = PLAIN_C
    solves = ElementwiseMap

    def candidates(self) -> Iterator[Layer]:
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
        yield Layer(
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
