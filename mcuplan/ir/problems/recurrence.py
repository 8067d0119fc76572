"""Operators that keep a state from step to step. Each holds contractions, which its kernel hands on to other kernels.

Those are products with one vector. Their input and output tensors only stand for types and sizes: no layer has them.
"""

from dataclasses import dataclass, replace

import numpy as np

from mcuplan.ir.candidate import KernelProblem
from mcuplan.ir.graph import OMITTED, Array, Tensor
from mcuplan.ir.problems.contraction import Contraction
from mcuplan.ir.problems.geometry import Axis, Geometry
from mcuplan.ir.problems.requantization import Factor
from mcuplan.ir.problems.stages import Clamp, OutputStage, RawSums


def product_with(vector: Tensor, weights: Array, bias: Array, stage: OutputStage | None = None) -> Contraction:
    """`weights` are [channel, depth]. `vector` only gives its type and its zero point."""
    channels, depth = weights.shape
    input = Tensor(f"step of {vector.name}", vector.type, (depth,), vector.quantization)
    sums = Tensor("sums", bias.dtype.name, (channels,))
    geometry = Geometry(1, Axis(1, 1), Axis(1, 1), depth, channels)
    return Contraction(input, sums, geometry, weights.reshape(channels, 1, 1, depth), bias, stage or RawSums())


def product_with_tensors(vector: Tensor, weights: Tensor, bias: Tensor = OMITTED) -> Contraction:
    """The raw sums, for a matrix and a bias that need not be constant."""
    matrix = weights.value if weights.is_constant else np.zeros(weights.shape, weights.dtype)
    no_bias = np.zeros(len(matrix), "float32" if vector.type == "float32" else "int32")
    return replace(
        product_with(vector, matrix, bias.value.ravel() if bias.is_constant and bias is not OMITTED else no_bias),
        weight_tensor=None if weights.is_constant else weights,
        bias_tensor=None if bias.is_constant else bias,
    )


@dataclass(frozen=True)
class FloatCell:
    clip: float
    """The cell state stays between -clip and clip."""


@dataclass(frozen=True)
class IntegerCell:
    """Gates have 12 fraction bits before their activation, and 15 after it."""

    of_input: tuple[Factor, ...]
    """For each gate, from its sum to those 12 fraction bits. The two parts are rounded and saturated separately."""
    of_hidden: tuple[Factor, ...]
    update: Factor
    """Scales the product of the input gate and the cell gate to the cell state."""
    power: int
    """The cell state's scale is about 2**power."""
    low: int
    high: int
    """The cell state is clipped to `low` and `high`."""
    result: Factor
    """Scales the product of the output gate and the cell state's tanh to the hidden state."""
    zero_point: int
    """The zero point of the hidden state that a step gives."""
    like_litert: bool
    """LiteRT has activations of its own for int8, and needs no `update`."""


@dataclass(frozen=True, eq=False)
class LstmSteps(KernelProblem):
    """An LSTM over a sequence. A row of the input is one step of one batch entry."""

    input: Tensor
    output: Tensor
    hidden: Tensor
    cell: Tensor
    of_input: Contraction
    """Its channels are [gate, unit], for the input, forget, cell and output gates, and it adds their biases. It ends in
    RawSums or, in a hybrid LSTM, a Dequantization."""
    of_hidden: Contraction
    """The same for the hidden state, without a bias."""
    arithmetic: FloatCell | IntegerCell
    batch: int
    rows_per_entry: int
    """Row r belongs to batch entry r // rows_per_entry % batch."""

    @property
    def units(self) -> int:
        return self.output.shape[-1]

    @property
    def steps(self) -> int:
        """The number of time steps in the whole batch."""
        return self.output.count // self.units

    def __str__(self) -> str:
        return f"{'hybrid' if self.input.type != self.of_input.input.type else self.input.type} LSTM"


@dataclass(frozen=True, eq=False)
class GruSequence(KernelProblem):
    """A float GRU over one sequence. The output has the state after each step, or only the last."""

    input: Tensor
    output: Tensor
    first_state: Tensor
    of_input: Contraction
    """Its channels are [gate, unit], for the update gate, the reset gate and the candidate, as RawSums."""
    of_hidden: Contraction

    def __str__(self) -> str:
        return "float32 GRU"


@dataclass(frozen=True)
class SvdfFactors:
    to_state: Factor
    to_output: Factor


@dataclass(frozen=True, eq=False)
class SvdfStep(KernelProblem):
    """Each filter appends one feature of the input to its memory, and weights that. A unit adds up `rank` filters."""

    input: Tensor
    output: Tensor
    state: Tensor
    """The remembered features, as [batch, filter, memory] with the oldest first."""
    features: Contraction
    """One channel for each filter, as RawSums."""
    time_weights: Tensor
    bias: Tensor
    rank: int
    arithmetic: SvdfFactors | Clamp

    def __str__(self) -> str:
        return f"{self.input.type} SVDF"
