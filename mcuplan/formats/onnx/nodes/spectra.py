"""Fourier transforms and mel filters. A complex number is a last axis of 2."""

import numpy as np
from onnx import TensorProto

from mcuplan.formats.onnx import protos
from mcuplan.formats.onnx.builder import Builder
from mcuplan.formats.onnx.constants import Numbers, int32, integer, known
from mcuplan.formats.onnx.registry import refuse, translates
from mcuplan.ir.graph import Tensor
from mcuplan.ops.fourier import is_power_of_two


@translates("STFT")
def short_time_transform(
    b: Builder,
    signal: Tensor,
    frame_step: Tensor,
    window: Tensor | None = None,
    frame_length: Tensor | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    signal = b.reshape(signal, (*signal.shape[:2], -1))  # PyTorch leaves out the last axis of a real signal.
    length = window.count if window else integer(frame_length or signal.shape[1])
    starts = range(0, signal.shape[1] - length + 1, integer(frame_step))
    b.reserve("int64", (len(starts), length))
    frames = b.gather(signal, int32(np.array(starts, int)[:, None] + np.arange(length)), 1)
    frames = b.apply("MUL", frames, b.reshape(window, (length, 1))) if window else frames
    return _transformed(b, frames, length, False, bool(onesided))


@translates("DFT")
def transform(
    b: Builder,
    x: Tensor,
    dft_length: Tensor | None = None,
    axis: Numbers | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Tensor:
    along = (1 if b.node.opset < 20 else -2) if axis is None else integer(axis)
    x = b.move_axis(x, along, -2)
    usual = 2 * (x.shape[-2] - 1) if inverse and onesided else x.shape[-2]
    return b.move_axis(_transformed(b, x, integer(dft_length or usual), bool(inverse), bool(onesided)), -2, along)


def _transformed(b: Builder, x: Tensor, length: int, is_inverse: bool, is_one_sided: bool) -> Tensor:
    """Transforms the last axis but one. A one-sided inverse takes half a spectrum, and gives a real signal."""
    half, to_real = length // 2 + 1, is_inverse and is_one_sided
    refuse(x.shape[-1] not in (1, 2), f"a last axis of {x.shape[-1]}")
    given, wanted = (half if to_real else length), (half if is_one_sided and not is_inverse else length)
    x = b.slice(x, {-2: range(min(given, x.shape[-2]))})
    if length < 4 or not is_power_of_two(length):
        return _by_a_matrix(b, x, length, wanted, is_inverse, to_real)
    if to_real:  # The bins between the first and the middle one each stand for two.
        x = b.apply("MUL", x, np.where(np.arange(x.shape[-2]) % (half - 1), 2, 1)[:, None])

    # There is only a real FFT. With F(u + iv) = F(u) + iF(v) it serves for complex signals, and since the inverse is
    # the conjugate of F(u) for a real u, for inverses too.
    parts = [_real_transform(b, part, length, wanted, is_inverse) for part in b.split(x, [1] * x.shape[-1], -1)]
    real, imaginary = parts[0]
    if len(parts) == 2:
        real, imaginary = b.apply("SUB", real, parts[1][1]), b.apply("ADD", imaginary, parts[1][0])
    y = b.stack([real] if to_real else [real, imaginary], -1)
    return b.apply("MUL", y, 1 / length) if is_inverse else y


def _real_transform(b: Builder, x: Tensor, length: int, bins: int, is_conjugate: bool) -> tuple[Tensor, Tensor]:
    """The real and the imaginary parts of the first `bins` bins. Those past the middle mirror the earlier ones."""
    half, rows = length // 2 + 1, b.reshape(x, (-1, 1, x.shape[-2]))
    spectrum = b.emit("RFFT2D", [rows, int32([1, length])], (rows.shape[0], 1, half), "complex64")
    real, imaginary = (
        b.reshape(b.emit(kind, [spectrum], spectrum.shape, "float32"), (*x.shape[:-2], half))
        for kind in ("REAL", "IMAG")
    )
    signs = np.where(np.arange(bins) < half, 1, -1) * (-1 if is_conjugate else 1)
    sources = int32(np.minimum(np.arange(bins), length - np.arange(bins)))
    real, imaginary = b.gather(real, sources, -1), b.gather(imaginary, sources, -1)
    return real, imaginary if signs.min() > 0 else b.apply("MUL", imaginary, signs)


def _by_a_matrix(b: Builder, x: Tensor, length: int, bins: int, is_inverse: bool, to_real: bool) -> Tensor:
    """Any other length is a dense layer, from [sample, part] to [bin, part]."""
    *outer, samples, parts = x.shape
    b.reserve("int64", (bins, 4, samples, parts))
    turns = np.outer(np.arange(bins), np.arange(samples)) % length / length
    factors = np.exp(2j * np.pi * turns) / length if is_inverse else np.exp(-2j * np.pi * turns)
    if to_real:
        factors = factors * np.where(2 * np.arange(samples) % length, 2, 1)
    of_parts = np.stack([factors, 1j * factors][:parts], -1)
    weights = np.stack([of_parts.real] if to_real else [of_parts.real, of_parts.imag], 1)
    y = b.dense(b.reshape(x, (*outer, -1)), b.constant(weights.reshape(-1, samples * parts), "float32"))
    return b.reshape(y, (*outer, bins, -1))


@translates("MelWeightMatrix")
def mel_filters(
    b: Builder,
    bands: Tensor,
    dft_length: Tensor,
    rate: Tensor,
    lowest: Tensor,
    highest: Tensor,
    *,
    output_datatype: int = TensorProto.FLOAT,
) -> Tensor:
    """Triangles between corners that are evenly spaced in mels, and rounded down to whole bins."""
    count, length = integer(bands), integer(dft_length)
    b.reserve("int64", (length // 2 + 1, count + 2))
    low, high = (2595 * np.log10(1 + known(edge).item() / 700) for edge in (lowest, highest))
    hertz = 700 * (10 ** (np.linspace(low, high, count + 2, endpoint=False) / 2595) - 1)
    corners, bins = (length + 1) * hertz // integer(rate), np.arange(length // 2 + 1)[:, None]
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    sides = np.where(bins < peak, (bins - left) / (peak - left), (right - bins) / (right - peak))
    return b.constant(np.where(bins == peak, 1, sides).clip(0), protos.type_name(output_datatype, protos.INNER_TYPES))
