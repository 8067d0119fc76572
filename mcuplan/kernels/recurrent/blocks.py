"""Cuts a product with one vector into blocks of channels, whose sums are few enough for the stack."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.arguments import Argument, Read
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.graph import Array, Tensor
from mcuplan.ir.problems import Contraction, Dequantization
from mcuplan.kernels.common import call_outline
from mcuplan.kernels.inner import InnerCall, Surroundings, Value, candidates_for, inner_call


def block_size(count: int, most: int, *, must_divide: bool = False) -> int:
    """Weighs the cost of each block's calls against what is wasted on filling up the last."""
    sizes = [size for size in range(1, min(count, most) + 1) if not (must_divide and count % size)]
    return min(sizes, key=lambda size: ceil_div(count, size) * (size + most / 24))


def in_blocks(count: int, size: int) -> Array:
    """Indices [block, size]. The last block is filled up by repeating the last index."""
    return np.minimum(np.arange(round_up(count, size)), count - 1).reshape(-1, size)


class BlockedProduct:
    def __init__(self, problem: Contraction, channels: Array, chip: Chip) -> None:
        """`channels` is [block, index]. Where the filter is not constant, it must count up from 0."""
        self._problem, self._size = problem, channels.shape[1]
        self._sums = Tensor("sums", problem.output.type, (self._size,))
        offers = [_by_call(candidates_for(self._block(each), chip)) for each in channels]
        # All blocks run the same code, so it must be one that each of them was offered.
        call = next(call for call in offers[0] if all(call in offer for offer in offers))
        self._layers = [offer[call] for offer in offers]
        self.kernel_name = self._layers[0].kernel_name
        self.cycles = self._layers[0].cost.cycles(1)
        """The cycles of one block."""
        self.code_bytes = self._layers[0].cost.code_bytes

    def call(self, prefix: str, vector: str, sums: str) -> tuple[InnerCall, dict[str, Argument]]:
        """`vector` and `sums` name C variables. The range of a hybrid product is `{prefix}_range`."""
        problem = self._problem
        tensors = {problem.input: Value(vector), self._sums: Value(sums)}
        if isinstance(problem.stage, Dequantization):
            tensors[problem.stage.input_ranges] = Value(f"{prefix}_range")
        filter = {"weights": (problem.weight_tensor, problem.depth), "bias": (problem.bias_tensor, 1)}
        in_ram = {f"{prefix}_{name}": (tensor, size) for name, (tensor, size) in filter.items() if tensor}
        tensors |= {
            tensor: Value(name, block_step=self._size * size * (len(self._layers) > 1))
            for name, (tensor, size) in in_ram.items()
        }
        call, arguments = inner_call(self._layers, prefix, Surroundings(tensors))
        parameters = call.parameters + tuple((name, tensor.type) for name, (tensor, _) in in_ram.items())
        reads = {name: Read(tensor) for name, (tensor, _) in in_ram.items()}
        return replace(call, parameters=parameters), {**arguments, **reads}

    def _block(self, channels: Array) -> Contraction:
        problem = self._problem
        return replace(
            problem,
            output=self._sums,
            geometry=replace(problem.geometry, output_channels=len(channels)),
            weights=problem.weights[channels],
            bias=problem.bias[channels],
            stage=problem.stage.of_channels(channels),
        )


def _by_call(layers: Sequence[Candidate]) -> dict[object, Candidate]:
    """The candidates that need no RAM of their own, by the outline of their call."""
    return {call_outline(layer): layer for layer in layers if not layer.scratches}
