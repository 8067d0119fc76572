"""A dense layer with one row. Each weight is used once, so packing the input would gain nothing."""

from collections.abc import Iterator

import numpy as np

from mcuplan.ir.arguments import Code, Constant, Read
from mcuplan.ir.candidate import Candidate, Cost
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.common import as_ordinary
from mcuplan.kernels.kernel import register
from mcuplan.kernels.scalar.cores import Prices, ScalarKernel
from mcuplan.kernels.scalar.outputs import channel_records
from mcuplan.targets import InstructionSet


@register
class ScalarDense(ScalarKernel[Contraction]):
    name = "scalar dense"
    solves = Contraction

    def applies(self) -> bool:
        return (
            self.problem.is_int8 and not as_ordinary(self.problem).is_depthwise and self.problem.geometry.is_one_vector
        )

    def candidates(self) -> Iterator[Candidate]:
        problem, core, batch = as_ordinary(self.problem), self.core, self.problem.geometry.batch
        weights, width = problem.centred_weights, core.dense_channels
        count, depth = weights.shape
        packed = np.concatenate([weights[first : first + width].T.ravel() for first in range(0, count, width)])
        # Thumb-1 has no signed load with a constant offset.
        is_unsigned = self.chip.target.instruction_set is InstructionSet.THUMB1
        packed = (packed + 128).astype(np.uint8) if is_unsigned else packed.astype(np.int8)
        requantizer, records = channel_records(problem, self.chip)
        bias, factors = records[:, 0], records[:, 1:]
        is_per_tensor = bool((factors == factors[0]).all())
        code = Code(
            "scalar/dense.dense",
            name=f"dense_{depth}_to_{count}",
            depth=depth,
            channels=count,
            width=width,
            unroll=core.unroll,
            type=packed.dtype.name,
            is_per_tensor=is_per_tensor,
            requantizer=requantizer,
        )
        data = {"weights": packed, "bias": bias, "factors": factors[0] if is_per_tensor else factors}
        constants = {name: Constant(name, each) for name, each in data.items()}
        waits = self.chip.flash_waits(sum(each.bytes for each in constants.values()))
        cycles, code_bytes = self._cost(count, depth, is_unsigned)
        yield Candidate(
            code,
            {"input": Read(problem.input, "rows"), "output": problem.write, **constants},
            batch=batch,
            multiplies=problem.multiplies,
            cost=Cost(per_call=30, per_row=batch * (cycles + waits), code_bytes=int(code_bytes)),
        )

    def _cost(self, count: int, depth: int, is_unsigned: bool) -> tuple[float, float]:
        """The cycles of one row, and the bytes of code."""
        core = self.core

        def tile(prices: Prices, width: int, inputs: int) -> float:
            # A weight's load has a constant offset, so it is cheaper than an input's.
            per_weight = prices.multiply_add + prices.load * (1 / 3 if is_unsigned else 1)
            return inputs * (prices.load + width * per_weight) + width * (prices.output + 2 * prices.load)

        # Unsigned weights take one more pass over the input, for its sum.
        cycles, code_bytes = 9.0 * depth * is_unsigned, 60.0
        full, rest = divmod(count, core.dense_channels)
        for width, times in (core.dense_channels, full), (rest, 1):
            if width and times:
                block = max(1, core.unroll // width)
                cycles += times * tile(core.cycles, width, depth)
                code_bytes += tile(core.bytes, width, min(depth, block + depth % block))
        return cycles, code_bytes
