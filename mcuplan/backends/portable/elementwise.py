"""int8 ADD, SUB and MUL, and table look-ups."""

import numpy as np

from mcuplan.backends.portable.measures import bytes_of
from mcuplan.backends.portable.outputs import Requantizer, requantizer_for
from mcuplan.ir.arguments import Code, Constant
from mcuplan.ir.problems import Product, Sum
from mcuplan.ir.problems.arithmetic import ByteTable
from mcuplan.kernels.common import largest_divisor
from mcuplan.kernels.kernel import only_if, table_of
from mcuplan.kernels.maps import A, MapKernel, MapRoutine

SMALLEST_TABULATED = 256


class _ScalarBinary(MapKernel[A]):
    takes_single_values = False

    def _run(
        self, macro: str, multiple: int, tables: dict[str, Constant], requantizer: Requantizer, **facts: object
    ) -> MapRoutine:
        unroll = largest_divisor(multiple, table_of(self.chip).sizes.dense_channels // 2)
        code = Code(
            f"portable/elementwise.{macro}", name=f"{macro}_int8", unroll=unroll, requantizer=requantizer, **facts
        )
        cycles, size = (
            (2 + len(tables)) * each.load + each.multiply_add + each.output
            for each in (requantizer.cycles(self.chip), bytes_of(self.chip))
        )
        return MapRoutine(
            code, 30, cycles + self.chip.prices.of(step=2, loop=1) / unroll, int(50 + unroll * size), tables
        )


class ScalarAdd(_ScalarBinary[Sum]):
    name = "scalar add"
    computes = Sum

    @only_if
    def repays_its_table(self) -> bool:
        """There are at least 256 elements, which repays a table of 1 KiB."""
        return self.problem.output.count >= SMALLEST_TABULATED

    def run(self, multiple: int) -> MapRoutine:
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
        return self._run("add", multiple, tables, requantizer, factors=tuple(factors[0].tolist()), **line)


class ScalarMultiply(_ScalarBinary[Product]):
    name = "scalar multiply"
    computes = Product

    def run(self, multiple: int) -> MapRoutine:
        requantizer, factors = requantizer_for(self.arithmetic.requantization, np.array([255 * 255]), self.chip)
        zero_points = tuple(tensor.zero_point for tensor in self.arithmetic.inputs)
        return self._run(
            "multiply", multiple, {}, requantizer, zero_points=zero_points, factors=tuple(factors[0].tolist())
        )


class ScalarLookUp(MapKernel[ByteTable]):
    name = "scalar table"
    computes = ByteTable

    def run(self, multiple: int) -> MapRoutine:
        offset, has_rest = self.arithmetic.offset, multiple % 4 > 0
        name = f"look_up_{self.types[0]}" if offset is None else "_to_".join(self.types)
        code = Code("portable/elementwise.look_up", name=name, types=self.types, offset=offset, has_rest=has_rest)
        tables = {"table": Constant("table", self.arithmetic.entries)} if offset is None else {}
        cycles = self.chip.prices.of(step=1.25, load=1 + len(tables), loop=0.25)
        return MapRoutine(code, 30 + 15 * has_rest, cycles, 70 + 30 * has_rest, tables)
