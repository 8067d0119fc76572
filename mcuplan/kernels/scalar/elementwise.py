"""int8 ADD, SUB and MUL, and table look-ups."""

import numpy as np

from mcuplan.ir.arguments import Code, Constant
from mcuplan.ir.problems import ElementwiseMap, Product, Sum
from mcuplan.ir.problems.arithmetic import Table
from mcuplan.kernels.kernel import only_if, register
from mcuplan.kernels.plain.work import Work
from mcuplan.kernels.runs import A, Run, RunKernel
from mcuplan.kernels.scalar.cores import ScalarKernel, largest_divisor
from mcuplan.kernels.scalar.outputs import requantizer_for

SMALLEST_TABULATED = 256


class _ScalarBinary(RunKernel[A], ScalarKernel[ElementwiseMap]):
    takes_single_values = False

    def _run(self, macro: str, multiple: int, tables: dict[str, Constant], **parameters: object) -> Run:
        core = self.core
        unroll = largest_divisor(multiple, core.dense_channels // 2)
        code = Code(f"scalar/elementwise.{macro}", name=f"{macro}_int8", unroll=unroll, **parameters)
        cycles = (2 + len(tables)) * core.cycles.load + core.cycles.multiply_add + core.cycles.output + 6 / unroll
        code_bytes = 50 + unroll * ((2 + len(tables)) * core.bytes.load + core.bytes.multiply_add + core.bytes.output)
        return Run(code, 30, cycles, int(code_bytes), tables)


@register
class ScalarAdd(_ScalarBinary[Sum]):
    name = "scalar add"
    computes = Sum

    @only_if
    def repays_its_table(self) -> bool:
        """There are at least 256 elements, which repays a table of 1 KiB."""
        return self.problem.output.count >= SMALLEST_TABULATED

    def run(self, multiple: int) -> Run:
        """Each input's scaled values come from a table, unless scaling does not round them: then they lie on a line."""
        terms = dict(zip(("left", "right"), self.arithmetic.terms(), strict=True))
        largest = np.array([sum(np.abs(term).max() for term in terms.values())])
        requantizer, factors = requantizer_for(self.arithmetic.requantization, largest, self.chip)
        gain = requantizer.gain
        slopes = {side: int(term[1] - term[0]) * gain for side, term in terms.items() if not np.diff(term, 2).any()}
        # The lines' values at 0 go into the first table, if there is one.
        offset = sum(int(terms[side][128]) for side in slopes)
        tables = {}
        for side, term in terms.items():
            if side not in slopes:
                tables[f"{side}_terms"] = Constant("terms", (np.roll(term + offset, 128) * gain).astype(np.int32))
                offset = 0
        line = {"slopes": tuple(map(slopes.get, terms)), "offset": offset * gain}
        return self._run("add", multiple, tables, requantizer=requantizer, factors=tuple(factors[0].tolist()), **line)


@register
class ScalarMultiply(_ScalarBinary[Product]):
    name = "scalar multiply"
    computes = Product

    def run(self, multiple: int) -> Run:
        requantizer, factors = requantizer_for(self.arithmetic.requantization, np.array([255 * 255]), self.chip)
        zero_points = tuple(tensor.zero_point for tensor in self.arithmetic.inputs)
        scaling = {"requantizer": requantizer, "factors": tuple(factors[0].tolist())}
        return self._run("multiply", multiple, {}, zero_points=zero_points, **scaling)


@register
class ScalarLookUp(RunKernel[Table]):
    name = "scalar table"
    computes = Table
    defers = True

    def run(self, multiple: int) -> Run:
        offset, has_rest = self.arithmetic.offset, multiple % 4 > 0
        name = f"look_up_{self.types[0]}" if offset is None else "_to_".join(self.types)
        code = Code("scalar/elementwise.look_up", name=name, types=self.types, offset=offset, has_rest=has_rest)
        tables = {"table": Constant("table", self.arithmetic.entries)} if offset is None else {}
        cycles = Work(steps=1.25, loads=1 + len(tables), loops=0.25).cycles(self.chip)
        return Run(code, 30 + 15 * has_rest, cycles, 70 + 30 * has_rest, tables)
