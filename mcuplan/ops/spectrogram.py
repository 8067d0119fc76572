"""AudioSpectrogram and Mfcc, the front end of TensorFlow's speech examples. LiteRT computes both in float64."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mcuplan.ir.arguments import Argument, Code, Constant, FirstRow, Read, RowCount, Scratch, Write
from mcuplan.ir.candidate import Candidate, Context
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Array, Operator, Shape
from mcuplan.ops.fourier import LONGEST, real_multiplies, real_tables, transform_code, transform_cost
from mcuplan.ops.registry import register, supported_only_if, valid_only_if

_MOST_BANDS = 1024


@register("AudioSpectrogram", types=["float32"], custom=True)
class AudioSpectrogram(Operator):
    """Turns [sample, channel] into [channel, frame, frequency]. Frames get a Hann window and zeros to a power of 2."""

    window_size: int
    stride: int
    magnitude_squared: bool = False

    @valid_only_if
    def operands_agree(self) -> bool:
        """The input has two axes, the output is float32, the window is longer than 1, and the stride is positive."""
        return len(self.input.shape) == 2 and self.output.type == "float32" and self.window_size > 1 and self.stride > 0

    @supported_only_if
    def window_is_in_reach(self) -> bool:
        """The window has at most 65,536 samples."""
        return self.window_size <= LONGEST // 2

    @property
    def length(self) -> int:
        """The length of the Fourier transform."""
        return 1 << (self.window_size - 1).bit_length()

    def output_shapes(self) -> Sequence[Shape]:
        samples, channels = self.input.shape
        return [(channels, len(range(0, samples - self.window_size + 1, self.stride)), self.length // 2 + 1)]

    def lower(self, context: Context) -> Iterator[Candidate]:
        (channels, count, bins), size = self.output.shape, self.window_size
        rows = self.output.rows if channels * count > 1 else 1
        hann = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(size) / size)
        arguments: dict[str, Argument] = {
            "input": Read(self.input),
            "output": Write(self.output, "rows"),
            "first_row": FirstRow(),
            "rows": RowCount(),
            "row_frames": channels * count // rows,
            "channels": channels,
            "channel_frames": count,
            "stride": self.stride if count > 1 else 0,
            "samples": size,
            "window": Constant("window", hann.astype(np.float32)),
            **real_tables(self.length, "float32"),
            "scratch": Scratch(4 * (size + 2 * bins)),
        }
        transform = transform_code("real_fft", "float32", self.length // 2, context)
        code = Code("signal/spectrogram.magnitudes", transform=transform, squared=self.magnitude_squared)
        multiplies = channels * count * real_multiplies(self.length)
        samples, bins = channels * count * size, self.output.count
        work = {
            "instruction": 6 * (samples + bins),
            "float_operation": samples + 3 * bins,
            "float_division": bins * (not self.magnitude_squared),
        }
        cost = transform_cost("float32", multiplies, context)
        cost = replace(cost, work={**cost.work, **work}, code_bytes=cost.code_bytes + 150)
        yield Candidate(code, arguments, rows=rows, multiplies=multiplies, cost=cost)


def _mel(hertz: Array | float) -> Array:
    return np.asarray(1127 * np.log1p(np.divide(hertz, 700)))


@register("Mfcc", types=["float32"], custom=True)
class Mfcc(Operator):
    """Sums a spectrogram's magnitudes in triangular mel bands, and gives the cosine transform of their logarithms."""

    lower_frequency_limit: float
    upper_frequency_limit: float
    filterbank_channel_count: int
    dct_coefficient_count: int

    required_inputs = 2

    @property
    def frequencies(self) -> tuple[int, int]:
        """LiteRT reads both limits as whole numbers."""
        return int(self.lower_frequency_limit), int(self.upper_frequency_limit)

    @property
    def hertz_per_bin(self) -> float:
        return 0.5 * int(self.inputs[1].value.item()) / (self.input.shape[2] - 1)

    @property
    def bins(self) -> range:
        """The bins that the bands take. The first lies at least half a bin above the lower limit."""
        low, high = self.frequencies
        return range(int(1.5 + low / self.hertz_per_bin), int(high / self.hertz_per_bin) + 1)

    @supported_only_if
    def rate_is_constant(self) -> bool:
        """The sample rate is one constant int32 above 0."""
        rate = self.inputs[1]
        return rate.is_constant and (rate.type, rate.count) == ("int32", 1) and rate.value.item() > 0

    @valid_only_if
    def operands_agree(self) -> bool:
        """The input is [channel, frame, two frequencies or more], and the output is float32."""
        return len(self.input.shape) == 3 and self.input.shape[2] > 1 and self.output.type == "float32"

    @valid_only_if
    def bands_lie_in_the_spectrum(self) -> bool:
        """The limits rise from 0 or more to half the sample rate at most."""
        low, high = self.frequencies
        return 0 <= low < high < 2**31 and self.bins.stop <= self.input.shape[2]

    @supported_only_if
    def counts_suit(self) -> bool:
        """There are from 1 to 1024 bands, and from 1 coefficient to as many as bands."""
        return 0 < self.dct_coefficient_count <= self.filterbank_channel_count <= _MOST_BANDS

    def output_shapes(self) -> Sequence[Shape]:
        return [(*self.input.shape[:2], self.dct_coefficient_count)]

    def lower(self, context: Context) -> Iterator[Candidate]:
        bands, coefficients = self.filterbank_channel_count, self.dct_coefficient_count
        # A band peaks at one edge, and falls to 0 at the edges on either side. So a bin between two edges counts
        # towards two bands: by its weight towards the one that peaks below it, and by the rest towards the other.
        edges = np.linspace(float(_mel(self.frequencies[0])), float(_mel(self.frequencies[1])), bands + 2)
        mels = _mel(np.array(self.bins) * self.hertz_per_bin)
        above = np.searchsorted(edges, mels).clip(1, bands + 1)
        weights = (edges[above] - mels) / (edges[1] - edges[0])
        cosines = np.cos(np.outer(np.arange(bands) + 0.5, np.arange(coefficients)) * np.pi / bands) * math.sqrt(
            2 / bands
        )
        frames = math.prod(self.input.shape[:2])
        rows = self.output.rows if frames > 1 else 1
        arguments: dict[str, Argument] = {
            "input": Read(self.input, "rows"),
            "output": Write(self.output, "rows"),
            "frames": RowCount(frames // rows),
            "bins": self.input.shape[2],
            "first_bin": min(self.bins.start, self.input.shape[2]),
            "bands": bands,
            "coefficients": coefficients,
            "widths": Constant("widths", np.bincount(above - 1, minlength=bands + 1).astype(np.int32)),
            "weights": Constant("weights", weights.astype(np.float32)),
            "cosines": Constant("cosines", cosines.astype(np.float32).ravel()),
        }
        multiplies = frames * (len(mels) + cosines.size)
        work = {
            "instruction": 8 * multiplies + 60 * frames * bands,
            "float_operation": 3 * multiplies + 20 * frames * bands,
            "float_division": frames * (len(mels) + bands),
        }
        cost = Cost(work=work, code_bytes=500)
        yield Candidate(Code("signal/spectrogram.mfcc"), arguments, rows=rows, multiplies=multiplies, cost=cost)
