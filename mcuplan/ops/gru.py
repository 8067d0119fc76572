"""Circle's fused GRU, which is Keras's with reset_after. It keeps nothing from one run to the next."""

import math
from collections.abc import Iterator

from mcuplan.ir.candidate import Context
from mcuplan.ir.graph import OMITTED, Operator, Shape
from mcuplan.ir.problems import GruSequence, product_with_tensors
from mcuplan.ops.quantized import Activation
from mcuplan.ops.registry import register, supported_only_if, valid_only_if


@register("GRU", types=["float32"])
class Gru(Operator):
    """The operands are the input, its weights and bias, the hidden state's weights and bias, and the first state."""

    fused_activation_function: Activation = Activation.NONE
    return_sequences: bool = False

    optional_inputs = 5

    @property
    def units(self) -> int:
        return self.inputs[5].count

    @valid_only_if
    def types_match(self) -> bool:
        """Every operand and the output are float32."""
        return all(tensor.type == "float32" for tensor in (*self.inputs, self.output))

    @supported_only_if
    def is_one_sequence(self) -> bool:
        """The input is [steps, 1, depth] and not empty, and the activation is NONE or TANH, which both mean tanh."""
        is_sequence = len(self.input.shape) == 3 and self.input.shape[1] == 1 and self.input.count > 0
        return is_sequence and self.fused_activation_function in (Activation.NONE, Activation.TANH)

    @valid_only_if
    def shapes_agree(self) -> bool:
        """The weights are [3 * units, depth] and [3 * units, units], any bias has 3 * units elements, and the first
        state has one per unit."""
        input, input_weights, input_bias, hidden_weights, hidden_bias, _ = self.inputs
        gates = 3 * self.units
        biases_fit = all(bias is OMITTED or bias.count == gates for bias in (input_bias, hidden_bias))
        return biases_fit and (input_weights.shape, hidden_weights.shape) == (
            (gates, input.shape[2]),
            (gates, self.units),
        )

    def output_shapes(self) -> list[Shape]:
        shape = self.input.shape[0] if self.return_sequences else 1, 1, self.units
        is_regrouped = self.output.shape[-1:] == (self.units,) and self.output.count == math.prod(shape)
        return [self.output.shape if is_regrouped else shape]

    def lower(self, context: Context) -> Iterator[GruSequence]:
        input, input_weights, input_bias, hidden_weights, hidden_bias, first_state = self.inputs
        of_input = product_with_tensors(input, input_weights, input_bias)
        of_hidden = product_with_tensors(first_state, hidden_weights, hidden_bias)
        yield GruSequence(input, self.output, first_state, of_input, of_hidden)
