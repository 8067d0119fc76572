"""A dense layer whose weights other layers read too: raw sums that all of them share, and then its own output stage."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Argument, Code, Constant, Read, RowCount
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Tensor
from mcuplan.ir.problems import SharedProduct, product_with
from mcuplan.kernels.kernel import Kernel, register
from mcuplan.kernels.plain.work import output_cycles
from mcuplan.kernels.recurrent.blocks import BlockedProduct, in_blocks
from mcuplan.kernels.requantization.records import Outputs

BLOCK_SIZES = (48, 60, 36, 64, 56, 52, 44, 40, 32, 28)
"""The numbers of channels that a block may have. The first are whole tiles for the most kernels."""


@register
class SharedWeights(Kernel[SharedProduct]):
    name = "shared weights"
    solves = SharedProduct

    def candidates(self) -> Iterator[Candidate]:
        problem, outputs = self.problem.contraction, Outputs(self.problem.contraction)
        channels = len(problem.bias)
        size = channels if channels <= max(BLOCK_SIZES) else _block_size(channels)
        product = _product(outputs.weights.tobytes(), channels, size, self.chip)
        call, arguments = product.call("product", "input", "sums")
        # All that differs from layer to layer is an argument, so that they also share this function.
        finish, records = replace(outputs.finish, shared_record=(), record_size=4, zero_point=0), outputs.records
        has_one_record, has_bias = bool(outputs.finish.shared_record), bool(problem.bias.any())
        own: dict[str, Argument] = {"input": Read(problem.input, "rows"), "output": problem.write, "rows": RowCount()}
        own |= {"input_zero_point": problem.input.zero_point, "output_zero_point": problem.requantization.zero_point}
        own["totals"] = Constant("totals", outputs.weights.sum(axis=1, dtype=np.int32))
        own["records"] = Constant("records", np.ravel(records[0] if has_one_record else records[:, 2]))
        own |= {} if has_one_record else {"shifts": Constant("shifts", records[:, 3].astype(np.int8))}
        own |= {"bias": Constant("bias", problem.bias)} if has_bias else {}
        code = Code(
            "shared.dense",
            name=f"shared_dense_{problem.depth}_to_{channels}",
            product=call,
            finish=finish,
            sizes=(problem.depth, channels, size, problem.pixel_pitch),
            has_one_record=has_one_record,
            has_bias=has_bias,
            rounds_once=problem.requantization.rounds_once,
        )
        per_row = ceil_div(channels, size) * (product.cycles + 20) + channels * (
            3 + output_cycles(problem.stage, self.chip.prices)
        )
        yield Candidate(
            code,
            own | arguments,
            rows=problem.geometry.y.output,
            multiplies=problem.multiplies,
            cost=Cost(per_call=50, per_row=per_row, code_bytes=250 + product.code_bytes),
            kernel_name=f"{self.name} on {product.kernel_name}",
        )


def _block_size(channels: int) -> int:
    """The first size that wastes under 2% on filling up the last block, or else the one that wastes the least."""
    return min(BLOCK_SIZES, key=lambda size: max(-channels % size, channels // 50))


@lru_cache(maxsize=8)
def _product(weights: bytes, channels: int, size: int, chip: Chip) -> BlockedProduct:
    """Without a bias or a zero point, it is the same for every layer that reads these weights."""
    matrix = np.frombuffer(weights, np.int8).reshape(channels, -1)
    problem = product_with(Tensor("input", "int8", matrix.shape[1:]), matrix, np.zeros(channels, np.int32))
    return BlockedProduct(problem, in_blocks(channels, size), chip)
