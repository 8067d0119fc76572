"""A low-rank filter over time: each feature of the input is remembered, and its history weighted."""

from collections.abc import Iterator

from mcuplan.ir.candidate import Context
from mcuplan.ir.graph import OMITTED, Shape, Tensor
from mcuplan.ir.problems import Clamp, SvdfFactors, SvdfStep, product_with_tensors
from mcuplan.ops.lstm import factor
from mcuplan.ops.quantized import Fused
from mcuplan.ops.registry import register, supported_only_if, valid_only_if
from mcuplan.ops.scalings import has_one_scale


@register("SVDF", types=["float32", "int8"])
class Svdf(Fused):
    """The operands are the input, the feature weights, the time weights, the bias and the state."""

    rank: int = 0

    required_inputs = 3
    optional_inputs = 2

    @property
    def state(self) -> Tensor:
        return self.inputs[4]

    @valid_only_if
    def shapes_agree(self) -> bool:
        """The input is [batch, depth], the weights [filters, depth] and [filters, memory], the bias [filters / rank],
        and the state a variable [batch, filters * memory]; only the batch may be 0."""
        input, feature, time, bias, state = self.inputs
        if any(len(tensor.shape) != 2 for tensor in (input, time)) or min(self.rank, feature.count, time.count) < 1:
            return False
        (batch, depth), (filters, _) = input.shape, time.shape
        units, rest = divmod(filters, self.rank)
        fits = feature.shape == (filters, depth) and state.shape == (batch, time.count) and not rest
        return fits and state.variable and (bias is OMITTED or bias.shape == (units,))

    @supported_only_if
    def types_agree(self) -> bool:
        """Every operand is float32; or the input, feature weights and output are int8, the bias is int32, and the time
        weights and the state are both int8 or both int16."""
        _, feature, time, bias, state = self.inputs
        histories, total = (["int8", "int16"], "int32") if self.variant == "int8" else (["float32"], "float32")
        fits = feature.type == self.output.type == self.variant and (bias is OMITTED or bias.type == total)
        return fits and time.type == state.type and state.type in histories

    @valid_only_if
    def is_quantized_per_tensor(self) -> bool:
        """Integer operands have one scale and zero point each, and the scales of the state and output are not 0."""
        tensors = *self.inputs[:3], self.state, self.output
        has_scales = self.variant == "int8" and all(map(has_one_scale, tensors))
        return self.variant == "float32" or (has_scales and min(self.state.scale, self.output.scale) > 0)

    def output_shapes(self) -> list[Shape]:
        return [(self.input.shape[0], self.inputs[1].shape[0] // self.rank)]

    def lower(self, context: Context) -> Iterator[SvdfStep]:
        input, feature, time, bias, state = self.inputs
        features = product_with_tensors(input, feature)
        yield SvdfStep(input, self.output, state, features, time, bias, self.rank, self.arithmetic())

    def arithmetic(self) -> SvdfFactors | Clamp:
        """As in the references, int8 ignores the activation."""
        if self.variant == "float32":
            return Clamp(*self.output_range)
        input, feature, time, _, state = self.inputs
        to_state = factor(state, input.scale * feature.scale / state.scale)
        return SvdfFactors(to_state, factor(self.output, state.scale * time.scale / self.output.scale))
