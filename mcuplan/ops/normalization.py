"""Scaling to a unit length or a unit variance."""

import math
from collections.abc import Iterator

import numpy as np

from mcuplan.ir.arguments import Argument, Code, Read, RowCount, Write
from mcuplan.ir.candidate import Candidate, Context
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Operator
from mcuplan.ir.problems import VectorMap
from mcuplan.ops.elementwise import SameType
from mcuplan.ops.quantized import Activation, Fused
from mcuplan.ops.registry import register, supported_only_if, valid_only_if
from mcuplan.ops.scalings import has_one_scale
from mcuplan.ops.softmax import AlongLastAxis


@register("L2_NORMALIZATION", types=["float32", "int8", "uint8"])
class L2Normalization(AlongLastAxis, SameType):
    fused_activation_function: Activation = Activation.NONE

    @supported_only_if
    def has_no_activation(self) -> bool:
        """There is no fused activation."""
        return self.fused_activation_function == Activation.NONE

    @supported_only_if
    def integers_suit(self) -> bool:
        """In 8 bits, the output spans -1 to 1 in steps of 1/128, and the last axis is at most 32768 long."""
        if self.input.type == "float32":
            return True
        spans = math.isclose(self.output.scale, 1 / 128, rel_tol=1e-3)
        is_centred = self.output.zero_point == np.iinfo(self.output.dtype).min + 128
        return has_one_scale(self.input) and spans and is_centred and self.input.shape[-1] <= 32768

    def lower(self, context: Context) -> Iterator[VectorMap]:
        if self.input.type == "float32":
            yield self.problem("normalization.l2_normalize_float", {})
        else:
            yield self.problem(
                "normalization.l2_normalize", {"zero_point": self.input.zero_point}, type=self.input.type
            )


class ScaledNormalization(SameType):
    """A normalisation whose further inputs, gamma and beta, scale and shift each channel."""

    epsilon: float = 0.0

    @property
    def channels(self) -> int:
        return self.input.shape[-1]

    @valid_only_if
    def weights_suit(self) -> bool:
        """Epsilon is finite, and gamma and beta hold one value, or one for each channel."""
        return math.isfinite(self.epsilon) and all(tensor.count in (1, self.channels) for tensor in self.inputs[1:])

    def weights(self) -> dict[str, Argument]:
        """Gamma and beta, each with its step from one channel to the next, which is 0 if it is a single value."""
        arguments: dict[str, Argument] = {}
        for name, tensor in zip(("gamma", "beta"), self.inputs[1:], strict=False):
            arguments |= {name: Read(tensor), f"{name}_step": int(tensor.count > 1)}
        return arguments


@register("RMS_NORM", types=["float32"])
class RmsNorm(ScaledNormalization, AlongLastAxis):
    required_inputs = 2

    def lower(self, context: Context) -> Iterator[VectorMap]:
        yield self.problem("normalization.rms_normalize", {**self.weights(), "epsilon": self.epsilon})


class Images(Operator):
    @supported_only_if
    def input_is_a_batch(self) -> bool:
        """The input is [batch, height, width, channels] or [batch, channels, length]."""
        return len(self.input.shape) in (3, 4)


@register("INSTANCE_NORM", types=["float32"])
class InstanceNorm(ScaledNormalization, Images, Fused):
    required_inputs = 3

    @property
    def channels(self) -> int:
        return self.input.shape[3 if len(self.input.shape) == 4 else 1]

    def lower(self, context: Context) -> Iterator[Candidate]:
        batch = self.input.shape[0]
        pixels = self.input.count // (batch * self.channels)
        channel_step, pixel_step = (1, self.channels) if len(self.input.shape) == 4 else (pixels, 1)
        low, high = self.output_range
        arguments: dict[str, Argument] = {
            "input": Read(self.input, "rows"),
            "output": Write(self.output, "rows"),
            "batch": RowCount(),
            "channels": self.channels,
            "pixels": pixels,
            "channel_step": channel_step,
            "pixel_step": pixel_step,
            **self.weights(),
            "epsilon": self.epsilon,
            "low": low,
            "high": high,
        }
        cost = Cost(
            work={"instruction": 16 * self.input.count, "float_operation": 12 * self.input.count}, code_bytes=350
        )
        yield Candidate(Code("normalization.instance_normalize"), arguments, rows=batch, in_place=True, cost=cost)
