"""The driver of elementwise maps. A microkernel computes one run of elements, and the driver does the broadcasting."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Generic, TypeVar

from mcuplan.ir.arguments import Argument, Code, Constant, Read, RowCount, Write
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.problems import ElementwiseMap
from mcuplan.ir.problems.arithmetic import Arithmetic
from mcuplan.ir.problems.elementwise import Loops
from mcuplan.kernels.common import elementwise_grain
from mcuplan.kernels.kernel import Kernel, only_if

A = TypeVar("A", bound=Arithmetic)


def input_names(count: int) -> tuple[str, ...]:
    return ("input",) if count == 1 else ("left", "right")


@dataclass(frozen=True)
class MapRoutine:
    """A C function (input, output, count) or (left, right, output, count), and then its tables."""

    code: Code
    cycles_per_call: float
    cycles_per_element: float
    code_bytes: int
    tables: Mapping[str, Constant] = field(default_factory=dict)


class MapKernel(Kernel[ElementwiseMap], Generic[A]):
    solves = ElementwiseMap
    computes: type[A]
    takes_single_values: ClassVar[bool] = True
    """Whether its function can pair a run of one input with one value of the other: see `singles`."""

    def run(self, multiple: int) -> MapRoutine:
        """The function for runs whose length is some multiple of this."""
        raise NotImplementedError

    def applies(self) -> bool:
        return any(isinstance(form, self.computes) for form in self.problem.formula.arithmetic)

    @cached_property
    def arithmetic(self) -> A:
        return next(form for form in self.problem.formula.arithmetic if isinstance(form, self.computes))

    @cached_property
    def loops(self) -> Loops:
        """The nest of loops over the output. The innermost one is the run."""
        return Loops.of([tensor.shape for tensor in self.arithmetic.inputs], self.problem.output.shape)

    @property
    def singles(self) -> tuple[bool, ...]:
        """For each input, whether it has only one value for a whole run."""
        return tuple(extent[-1] == "1" for extent in self.loops.extents)

    @property
    def types(self) -> tuple[str, ...]:
        """The types of the inputs, and then that of the output."""
        return tuple(tensor.type for tensor in (*self.arithmetic.inputs, self.problem.output))

    @only_if
    def both_inputs_run(self) -> bool:
        """Neither input is broadcast along the last axis."""
        return self.takes_single_values or not any(self.singles)

    def candidates(self) -> Iterator[Candidate]:
        output, inputs, (extents, sizes) = self.problem.output, self.arithmetic.inputs, self.loops
        names, row = input_names(len(inputs)), output.count // output.rows
        run = self.run(sizes[-1] if len(sizes) > 1 else row)
        arguments: dict[str, Argument] = {
            name: Read(tensor, "rows" if extent[0] == "n" else "whole")
            for name, tensor, extent in zip(names, inputs, extents, strict=True)
        }
        arguments["output"] = Write(output, "rows")
        arguments["count"] = RowCount(sizes[0] // output.rows)
        code = run.code
        cost = Cost(per_call=run.cycles_per_call, per_row=row * run.cycles_per_element, code_bytes=run.code_bytes)
        if len(sizes) > 1:
            code = Code(
                "elementwise.each_run",
                name=f"broadcast_{run.code.name}",
                run=run.code,
                types=self.types,
                inner_sizes=sizes[1:],
                strides=tuple(map(self.loops.strides, extents)),
                tables=tuple((name, table.data.dtype.name) for name, table in run.tables.items()),
            )
            per_row = cost.per_row + row // sizes[-1] * (run.cycles_per_call + 8)
            cost = Cost(per_call=20, per_row=per_row, code_bytes=run.code_bytes + 50)
        yield Candidate(
            code, {**arguments, **run.tables}, output.rows, elementwise_grain(output), in_place=True, cost=cost
        )
