"""The fused LSTM, in the form that Keras exports."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mcuplan.ir.candidate import Context
from mcuplan.ir.graph import OMITTED, Array, Operator, Shape, Tensor
from mcuplan.ir.problems import Contraction, Dequantization, Factor, FloatCell, IntegerCell, LstmSteps, product_with
from mcuplan.ops.quantized import Activation
from mcuplan.ops.registry import register, supported_only_if, valid_only_if
from mcuplan.ops.scalings import Scaling, has_one_scale, single

TYPES = {
    "float32": ("float32", "float32", "float32"),
    "hybrid": ("int8", "float32", "float32"),
    "int8": ("int8", "int32", "int16"),
    "int16": ("int8", "int64", "int16"),
}
"""The types of the weights, the biases and the cell state, by variant."""
LARGEST_FLOAT = float(np.finfo(np.float32).max)


@register("UNIDIRECTIONAL_SEQUENCE_LSTM", types=TYPES)
class Lstm(Operator):
    """Operands that come in fours are those of the input, forget, cell and output gates."""

    fused_activation_function: Activation = Activation.NONE
    cell_clip: float = 0.0
    time_major: bool = False
    asymmetric_quantize_inputs: bool = False
    diagonal_recurrent_tensors: bool = False

    optional_inputs = 23

    @property
    def weights(self) -> tuple[Tensor, ...]:
        """The four matrices for the input, and then the four for the hidden state."""
        return self.inputs[1:9]

    @property
    def biases(self) -> tuple[Tensor, ...]:
        return self.inputs[12:16]

    @property
    def hidden(self) -> Tensor:
        return self.inputs[18]

    @property
    def cell(self) -> Tensor:
        return self.inputs[19]

    @property
    def units(self) -> int:
        return self.biases[0].count

    @property
    def batch(self) -> int:
        return self.input.shape[1 if self.time_major else 0]

    @property
    def variant(self) -> str:
        return "hybrid" if (self.input.type, self.inputs[2].type) == ("float32", "int8") else self.input.type

    @supported_only_if
    def is_plain(self) -> bool:
        """It has four gates with constant weights and biases, the activation TANH, and no peepholes, projection, layer
        normalisation or diagonal weights."""
        has_gates = all(tensor is not OMITTED and tensor.is_constant for tensor in self.weights + self.biases)
        has_extras = any(tensor is not OMITTED for tensor in self.inputs[9:12] + self.inputs[16:18] + self.inputs[20:])
        uses_tanh = self.fused_activation_function is Activation.TANH
        return has_gates and uses_tanh and not has_extras and not self.diagonal_recurrent_tensors

    @valid_only_if
    def shapes_agree(self) -> bool:
        """The input has three axes and some depth; weights are [units, depth] and [units, units], biases [units], and
        the two states distinct variables of batch * units elements."""
        if len(self.input.shape) != 3 or self.input.shape[2] == 0:
            return False
        expected = [(self.units, self.input.shape[2])] * 4 + [(self.units, self.units)] * 4 + [(self.units,)] * 4
        states_fit = all(
            state.variable and state.count == self.batch * self.units for state in (self.hidden, self.cell)
        )
        gates_fit = [tensor.shape for tensor in self.weights + self.biases] == expected
        return gates_fit and states_fit and len({self.input, self.hidden, self.cell}) == 3

    @supported_only_if
    def types_agree(self) -> bool:
        """The output and the hidden state have the input's type. With float32, weights are float32 or int8 and the
        rest float32; otherwise weights are int8, biases int32 (for int16, int64) and the cell state int16."""
        weight, bias, cell = TYPES[self.variant]
        tensors = *self.weights, *self.biases, self.cell, self.hidden, self.output
        return [tensor.type for tensor in tensors] == [weight] * 8 + [bias] * 4 + [cell] + [self.input.type] * 2

    @supported_only_if
    def is_quantized_per_tensor(self) -> bool:
        """The integer input, weights and states have one scale and zero point each; the weights' zero points are 0."""
        integers = [t for t in (self.input, *self.weights, self.hidden, self.cell) if t.type != "float32"]
        return all(map(has_one_scale, integers)) and not any(t.zero_point for t in self.weights if t in integers)

    @supported_only_if
    def scales_are_in_range(self) -> bool:
        """In integers, the cell state's scale is from 2^-20 to 1, the hidden state's is not 0, and the scale of a
        gate's products is below 2."""
        if self.input.type == "float32":
            return True
        return 2**-20 <= self.cell.scale <= 1 and self.hidden.scale > 0 and max(self.product_scales()) < 2

    def product_scales(self) -> list[float]:
        vectors = [self.input] * 4 + [self.hidden] * 4
        return [vector.scale * weights.scale for vector, weights in zip(vectors, self.weights, strict=True)]

    def output_shapes(self) -> list[Shape]:
        return [(*self.input.shape[:2], self.units)]

    def lower(self, context: Context) -> Iterator[LstmSteps]:
        bias = np.concatenate([gate.value for gate in self.biases])
        clip = self.cell_clip if 0 < self.cell_clip < math.inf else LARGEST_FLOAT
        yield LstmSteps(
            self.input,
            self.output,
            self.hidden,
            self.cell,
            of_input=self.product(self.input, self.weights[:4], bias),
            of_hidden=self.product(self.hidden, self.weights[4:], np.zeros_like(bias)),
            arithmetic=FloatCell(clip) if self.input.type == "float32" else self.integer_cell(context),
            batch=self.batch,
            rows_per_entry=1 if self.time_major else self.input.shape[1],
        )

    def product(self, vector: Tensor, gates: Sequence[Tensor], bias: Array) -> Contraction:
        weights = np.concatenate([gate.value for gate in gates])
        if self.variant != "hybrid":
            return product_with(vector, weights, bias)
        scales = np.repeat([gate.scale for gate in gates], self.units).astype(np.float32)
        ranges = Tensor(f"range of {vector.name}", "float32", (1, 3))
        stage = Dequantization(scales, ranges, self.asymmetric_quantize_inputs, -LARGEST_FLOAT, LARGEST_FLOAT)
        return product_with(Tensor(vector.name, "int8", vector.shape), weights, bias, stage)

    def follows_litert(self, context: Context) -> bool:
        """LiteRT has arithmetic of its own for int8, where the file gives it the scales that it needs."""
        results = self.intermediates[4:5]
        has_result = any(tensor.type == "int8" and has_one_scale(tensor) and tensor.scale > 0 for tensor in results)
        is_runnable = has_result and self.cell.scale in [2.0**power for power in range(-15, -8)]
        return context.rounding == "litert" and self.variant == "int8" and is_runnable

    def integer_cell(self, context: Context) -> IntegerCell:
        like_litert = self.follows_litert(context)
        vectors = [self.input] * 4 + [self.hidden] * 4
        scales = map(single if like_litert else float, self.product_scales())
        gates = tuple(factor(vector, scale * 2**12) for vector, scale in zip(vectors, scales, strict=True))
        clip = self.cell_clip / self.cell.scale if self.cell_clip > 0 else None
        result = self.intermediates[4] if like_litert else self.hidden
        if like_litert and clip and clip < 1:
            clip = None
        highest = 32767 if clip is None else int(min(clip, 32767))
        return IntegerCell(
            of_input=gates[:4],
            of_hidden=gates[4:],
            update=factor(self.cell, 2**-30 / self.cell.scale),
            power=round(math.log2(self.cell.scale)),
            low=-32768 if clip is None else -highest,
            high=highest,
            result=factor(result, (single if like_litert else float)(2**-30 / result.scale)),
            zero_point=result.zero_point,
            like_litert=like_litert,
        )


def factor(tensor: Tensor, real: float) -> Factor:
    """The tensor is the one to blame if the factor is too large."""
    return Scaling.of(tensor, real).factor
