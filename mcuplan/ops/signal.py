"""TFLM's Signal operators that lead from a frame of sound to the energy in each channel of a filter bank.

The transform between them is in `fourier`, and what is done to the channels afterwards is in `channels`.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from mcuplan.ir.arguments import Code, Constant, Read, Write
from mcuplan.ir.candidate import Candidate, Context
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Array, Operator, Shape
from mcuplan.ops.registry import gives, register, supported_only_if, valid_only_if


def has_types(operator: Operator, *types: str) -> bool:
    """Whether its inputs, followed by its outputs, have these types."""
    return tuple(tensor.type for tensor in (*operator.inputs, *operator.outputs)) == types


class OnVector(Operator):
    @valid_only_if
    def input_is_a_vector(self) -> bool:
        """The input has one axis."""
        return len(self.input.shape) == 1


@register("SignalWindow", types=["int16"], custom=True)
class SignalWindow(Operator):
    shift: int

    required_inputs = 2

    @valid_only_if
    def operands_agree(self) -> bool:
        """Every operand is int16, and the weights are a vector as long as the input's last axis."""
        frame_shape = self.input.shape[-1:]
        return has_types(self, "int16", "int16", "int16") and self.inputs[1].shape == frame_shape != ()

    @valid_only_if
    def shift_is_in_range(self) -> bool:
        """shift is from 0 to 31."""
        return 0 <= self.shift < 32

    @property
    def can_overflow(self) -> bool:
        """Whether a product may leave int16. None does if all weights are above -1 and at most 1, as is usual."""
        weights, one = self.inputs[1], 1 << self.shift
        return not (weights.is_constant and -one < int(weights.value.min()) and int(weights.value.max()) <= one)

    def lower(self, context: Context) -> Iterator[Candidate]:
        input, weights = self.inputs
        yield Candidate(
            Code("signal/spectrum.window", shift=self.shift, saturates=self.can_overflow),
            {
                "input": Read(input, "rows"),
                "weights": Read(weights),
                "output": Write(self.output, "rows"),
                "length": weights.count,
            },
            batch=input.count // weights.count,
            in_place=True,
            multiplies=input.count,
            cost=Cost(
                work={f"{'saturated ' * self.can_overflow}window sample": input.count},
                code_bytes=60,
                flash_bytes=input.bytes,
            ),
        )


@register("SignalFftAutoScale", types=["int16"], custom=True)
class AutoScale(OnVector):
    """The second output is the number of bits by which the frame was shifted left."""

    output_count = 2

    typed_outputs = gives("int16", "int32")

    def output_shapes(self) -> Sequence[Shape]:
        return [self.input.shape, ()]

    def lower(self, context: Context) -> Iterator[Candidate]:
        yield Candidate(
            Code("signal/spectrum.auto_scale"),
            {
                "input": Read(self.input),
                "output": Write(self.output),
                "scale_bits": Write(self.outputs[1]),
                "length": self.input.count,
            },
            cost=Cost(work={"auto-scaled sample": self.input.count}, code_bytes=110),
        )


@register("SignalEnergy", types=["int16"], custom=True)
class Energy(OnVector):
    """The input holds pairs of a real and an imaginary part. Bins outside the two indices come out as 0."""

    start_index: int
    end_index: int

    typed_outputs = gives("uint32")

    @valid_only_if
    def indices_are_in_range(self) -> bool:
        """0 <= start_index <= end_index <= half the input's length."""
        return 0 <= self.start_index <= self.end_index <= self.input.count // 2

    def output_shapes(self) -> Sequence[Shape]:
        return [(self.input.count // 2,)]

    def lower(self, context: Context) -> Iterator[Candidate]:
        yield Candidate(
            Code("signal/spectrum.energy"),
            {
                "spectrum": Read(self.input),
                "output": Write(self.output),
                "start": self.start_index,
                "stop": self.end_index,
                "bins": self.output.count,
            },
            multiplies=2 * (self.end_index - self.start_index),
            cost=Cost(work={"energy bin": self.end_index - self.start_index}, code_bytes=70),
        )


@register("SignalFilterBank", types=["uint32"], custom=True)
class FilterBank(OnVector):
    """The spectrum is cut into one band more than there are channels. A channel's triangular filter rises over one
    band, by the second table of weights, and falls over the next, by the first.

    The last three operands give each band's first bin, its first index in both tables, and its width.
    """

    num_channels: int

    required_inputs = 6

    @valid_only_if
    def types_agree(self) -> bool:
        """The five tables are int16 vectors, and the output is uint64."""
        are_vectors = all(len(table.shape) == 1 for table in self.inputs)
        return are_vectors and has_types(self, "uint32", *["int16"] * 5, "uint64")

    @supported_only_if
    def tables_are_constant(self) -> bool:
        """The five tables are constants."""
        return all(table.is_constant for table in self.inputs[1:])

    @valid_only_if
    def has_enough_bands(self) -> bool:
        """num_channels is above 0, and below the length of each table of bands."""
        return 0 < self.num_channels < min(table.count for table in self.inputs[3:])

    @valid_only_if
    def bands_are_in_range(self) -> bool:
        """Each band lies within both tables of weights, and gives no weight to a bin beyond the input."""
        bins, indices, widths = (table.value[: self.num_channels + 1].astype(int) for table in self.inputs[3:])
        weight_count = min(table.count for table in self.inputs[1:3])
        if min(bins.min(), indices.min(), widths.min()) < 0 or (indices + widths).max() > weight_count:
            return False
        return all(first + len(weights) <= self.input.count for first, weights in self.filters())

    def output_shapes(self) -> Sequence[Shape]:
        return [(self.num_channels,)]

    def filters(self) -> Iterator[tuple[int, Array]]:
        """Each channel's first bin and its weights from there on, without the zeros that pad the file's tables."""
        falling, rising = (table.value for table in self.inputs[1:3])
        bins, indices, widths = (table.value.tolist() for table in self.inputs[3:])
        for channel in range(self.num_channels):
            slopes = {channel: rising, channel + 1: falling}
            weights = np.zeros(max(bins[band] + widths[band] for band in slopes), np.int32)
            for band, slope in slopes.items():
                weights[bins[band] :][: widths[band]] += slope[indices[band] :][: widths[band]]
            used = np.flatnonzero(weights)
            yield (int(used[0]), weights[used[0] : used[-1] + 1]) if len(used) else (0, weights[:0])

    def lower(self, context: Context) -> Iterator[Candidate]:
        filters = list(self.filters())
        spans = np.array([(first, len(weights)) for first, weights in filters], np.uint16)
        weights = np.concatenate([weights for _, weights in filters])
        weight_type = "uint16" if np.all(weights >= 0) else "int32"
        yield Candidate(
            Code("signal/spectrum.filter_bank", weight_type=weight_type),
            {
                "energies": Read(self.input),
                "output": Write(self.output),
                "weights": Constant("weights", weights.astype(weight_type)),
                "spans": Constant("spans", spans),
                "channels": self.num_channels,
            },
            multiplies=len(weights),
            cost=Cost(
                work={"filter bank weight": len(weights), "filter bank channel": self.num_channels},
                code_bytes=100,
                flash_bytes=2 * len(weights),
            ),
        )
