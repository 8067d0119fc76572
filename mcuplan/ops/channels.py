"""TFLM's Signal operators on the channels of a filter bank: square root, noise removal, gain control and logarithm."""

from collections.abc import Iterator, Sequence

import numpy as np

from mcuplan.ir.arguments import Code, Constant, Read, Struct, Write
from mcuplan.ir.candidate import Candidate, Context
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Shape
from mcuplan.ops.registry import gives, register, valid_only_if
from mcuplan.ops.signal import OnVector, has_types
from mcuplan.ops.streams import Stateful

GAIN_TABLE_LENGTH = 125
"""A noise estimate of n bits, from 2 to 32, uses the three entries from index 4 * n - 6 on. So the last is 124."""


@register("SignalFilterBankSquareRoot", types=["uint64"], custom=True)
class SquareRoot(OnVector):
    """The second input undoes the shift of SignalFftAutoScale."""

    required_inputs = 2

    @valid_only_if
    def operands_agree(self) -> bool:
        """The second input is one int32, and the output is uint32."""
        return has_types(self, "uint64", "int32", "uint32") and self.inputs[1].count == 1

    def lower(self, context: Context) -> Iterator[Candidate]:
        yield Candidate(
            Code("signal/channels.square_roots"),
            {
                "input": Read(self.input),
                "scale_bits": Read(self.inputs[1]),
                "output": Write(self.output),
                "channels": self.input.count,
            },
            cost=Cost(work={"square root": self.input.count}, code_bytes=290),
        )


@register("SignalFilterBankSpectralSubtraction", types=["uint32"], custom=True)
class SpectralSubtraction(OnVector, Stateful):
    """Subtracts each channel's running average, which is the second output. Odd channels use the alternate weights."""

    num_channels: int
    smoothing: int
    one_minus_smoothing: int
    alternate_smoothing: int
    alternate_one_minus_smoothing: int
    smoothing_bits: int
    min_signal_remaining: int
    spectral_subtraction_bits: int
    clamping: bool

    output_count = 2

    @property
    def weights(self) -> dict[str, list[int]]:
        """The weights of the new value and of the old average, each for even and then for odd channels."""
        return {
            "signal_weights": [self.smoothing, self.alternate_smoothing],
            "noise_weights": [self.one_minus_smoothing, self.alternate_one_minus_smoothing],
        }

    @valid_only_if
    def operands_agree(self) -> bool:
        """The input has num_channels elements, and both outputs are uint32."""
        return has_types(self, "uint32", "uint32", "uint32") and self.input.count == self.num_channels

    @valid_only_if
    def options_are_in_range(self) -> bool:
        """No option is negative, smoothing_bits is below 32, and spectral_subtraction_bits is below 64."""
        lowest = min(self.min_signal_remaining, *map(min, self.weights.values()))
        return lowest >= 0 and 0 <= self.smoothing_bits < 32 and 0 <= self.spectral_subtraction_bits < 64

    def output_shapes(self) -> Sequence[Shape]:
        return [self.input.shape] * 2

    def lower(self, context: Context) -> Iterator[Candidate]:
        fields = {
            "channels": self.num_channels,
            "weight_bits": self.spectral_subtraction_bits,
            "noise_bits": self.smoothing_bits,
            "least_share": self.min_signal_remaining,
        }
        yield Candidate(
            Code("signal/channels.subtract_noise", clamping=self.clamping),
            {
                "input": Read(self.input),
                "averages": Write(self.state("noise", "uint32", self.num_channels)),
                "output": Write(self.output),
                "noise_output": Write(self.outputs[1]),
                "layer": Struct(Code("signal/channels.noise_layer"), {**fields, **self.weights}),
            },
            multiplies=3 * self.num_channels,
            cost=Cost(work={"noise channel": self.num_channels}, code_bytes=140),
        )


@register("SignalPCAN", types=["uint32"], custom=True)
class GainControl(OnVector):
    """Per-channel amplitude normalisation. The inputs are the signal, the noise, and a table of gains by noise."""

    snr_shift: int

    required_inputs = 3

    @valid_only_if
    def operands_agree(self) -> bool:
        """The noise and the output are uint32 of the signal's shape, and the table has at least 125 int16."""
        _, noise, table = self.inputs
        sizes_agree = noise.shape == self.input.shape and table.count >= GAIN_TABLE_LENGTH
        return has_types(self, "uint32", "uint32", "int16", "uint32") and sizes_agree

    @valid_only_if
    def shift_is_in_range(self) -> bool:
        """snr_shift is from 0 to 63."""
        return 0 <= self.snr_shift < 64

    def lower(self, context: Context) -> Iterator[Candidate]:
        signal, noise, table = self.inputs
        yield Candidate(
            Code("signal/channels.control_gain", shift=self.snr_shift),
            {
                "input": Read(signal),
                "noise": Read(noise),
                "gains": Read(table),
                "output": Write(self.output),
                "channels": signal.count,
            },
            multiplies=4 * signal.count,
            cost=Cost(work={"gain channel": signal.count}, code_bytes=180),
        )


@register("SignalFilterBankLog", types=["uint32"], custom=True)
class Logarithm(OnVector):
    """output_scale * ln(x << input_correction_bits)."""

    input_correction_bits: int
    output_scale: int

    typed_outputs = gives("int16")

    @valid_only_if
    def options_are_in_range(self) -> bool:
        """input_correction_bits is from 0 to 31, and output_scale is not negative."""
        return 0 <= self.input_correction_bits < 32 and self.output_scale >= 0

    def lower(self, context: Context) -> Iterator[Candidate]:
        fractions = np.linspace(0, 1, 129)
        # The kernel takes log2(1 + f) to be f, and then adds how far the curve bulges above that straight line.
        bulges = np.rint((np.log2(1 + fractions) - fractions) * 2**16).astype(np.uint16)
        yield Candidate(
            Code("signal/channels.logarithms"),
            {
                "input": Read(self.input),
                "output": Write(self.output),
                "bulges": Constant("bulges", bulges),
                "channels": self.input.count,
                "input_shift": self.input_correction_bits,
                "output_scale": self.output_scale,
            },
            multiplies=3 * self.input.count,
            cost=Cost(work={"logarithm": self.input.count}, code_bytes=180),
        )
