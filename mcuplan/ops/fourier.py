"""Fourier transforms of real signals, and the operators that take their complex results apart.

A real transform of 2n points is a complex one of n points on pairs of samples, followed by a step that separates the
even from the odd samples. The complex transform runs in place, in the output: one pass of radix 2 if n is no power
of 4, and then passes of radix 4. Integers are divided by the radix in each pass and rounded where TFLM rounds them.

Without an FPU, RFFT2D gives all floats of a frame one exponent, and computes with int32: the form "block".
"""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from mcuplan.ir.arguments import Argument, Code, Constant, Read, RowCount, Scratch, Write
from mcuplan.ir.candidate import Candidate, Context
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Array, Operator, Shape
from mcuplan.ops.registry import gives, register, supported_only_if, valid_only_if

LONGEST = 1 << 17
"""The longest transform whose table of positions fits 16 bits."""
_CODE_BYTES = {"packed": 560, "int16": 950, "int32": 1500, "float32": 950, "block": 1700}
_UNPACKED_STEPS = 14.6
"""The steps for one product of int16 that are not packed, with its share of the sums."""
_LONGEST_BLOCK = 2048
"""The error of the form "block" grows with the length. Here it is a few millionths of the largest sample."""
_LEAST_PRODUCTS_PER_SAMPLE = 5.5
_PRODUCTS_AROUND_A_FRAME = 10
"""Entering and leaving the loops of one transform takes as long as so many products."""
_PRODUCTS_TO_MOVE_A_POINT = 4
"""A column is cleared, gathered and put back, which for each of its points takes as long as so many products."""
_SHARES_OF_WORK = {"block": 0.63, "float32": 0.8, "vectors": 0.55}
"""The work of each form, as a measured share of the plain loop's. For "block" that is the loop on int32."""


def is_power_of_two(length: int) -> bool:
    return length > 0 and length.bit_count() == 1


def _starts_with_radix_2(points: int) -> bool:
    """Whether this power of 2 is no power of 4."""
    return points.bit_length() % 2 == 0


def _positions(points: int) -> Array:
    """Where each point must lie before the first pass: at its index with the digits reversed."""
    order = np.arange(2 if _starts_with_radix_2(points) else 1)
    while len(order) < points:
        order = np.concatenate([4 * order + digit for digit in range(4)])
    return np.argsort(order).astype(np.uint16)


def _stored_type(type: str) -> str:
    return "int32" if type == "block" else type


def _on_unit_circle(angles: Array, type: str) -> Array:
    """Pairs of a cosine and a sine. For integers, the type's largest value stands for 1."""
    pairs = np.stack([np.cos(angles), np.sin(angles)], axis=-1).ravel()
    type = _stored_type(type)
    return np.asarray(pairs if type == "float32" else np.floor(pairs * np.iinfo(type).max + 0.5), type)


def _pass_angles(points: int, type: str) -> Array:
    """The angles of the twiddle factors, pass after pass. A butterfly has three.

    For integers those lie together. For floats a pass has three rows, so that a vector serves several butterflies.
    """
    order: Literal["C", "F"] = "F" if type in ("float32", "block") else "C"
    quarters = [1 << bits for bits in range(_starts_with_radix_2(points), points.bit_length() - 2, 2)]
    turns = [np.outer(np.arange(quarter), [1, 2, 3]).ravel(order) / (4 * quarter) for quarter in quarters]
    return np.asarray(-2 * np.pi * np.concatenate([[], *turns]))


def real_tables(length: int, type: str, direction: Literal[1, -1] = 1) -> dict[str, Argument]:
    """The constant arguments of a real transform of `length` samples. A `direction` of -1 gives the inverse."""
    points = length // 2
    separating = -np.pi * (np.arange(1, points // 2 + 1) / points + 0.5)
    return {
        "points": points,
        "positions": Constant("positions", _positions(points)),
        "twiddles": Constant("twiddles", _on_unit_circle(direction * _pass_angles(points, type), type)),
        "real_twiddles": Constant("real_twiddles", _on_unit_circle(direction * separating, type)),
    }


def _multiplies(points: int) -> int:
    """The real multiplications of a complex transform. Each pass of radix 4 takes 12 for every four points."""
    return 3 * points * ((points.bit_length() - 1) // 2)


def real_multiplies(length: int) -> int:
    return _multiplies(length // 2) + length


def _form(type: str, context: Context) -> str:
    """How a complex number is held: as two of its type, or "packed" in one register where the core can compute so."""
    can_pack = context.target.backend.packs_complex_int16 and context.chip.reads_unaligned
    return "packed" if type == "int16" and can_pack else type


def transform_code(macro: str, type: str, points: int, context: Context) -> Code:
    return Code(f"signal/fourier.{macro}", form=_form(type, context), mixed_radix=_starts_with_radix_2(points))


def transform_cost(type: str, multiplies: int, context: Context) -> Cost:
    has_vectors = type == "float32" and context.target.backend.templates("butterflies")
    share = _SHARES_OF_WORK.get("vectors" if has_vectors else type, 1)
    work = {f"{_stored_type(type)} Fourier product": share * multiplies}
    if _form(type, context) == "int16":
        # The core's own price may be that of packed numbers, which this build cannot use.
        unpacked = {"step": _UNPACKED_STEPS * multiplies}
        work = max(work, unpacked, key=lambda each: context.chip.prices.of(**each))
    return Cost(work=work, code_bytes=_CODE_BYTES[_form(type, context)], flash_bytes=2 * multiplies)


class SignalTransform(Operator):
    """A transform along the last axis. A spectrum is fft_length / 2 + 1 pairs of a real and an imaginary part."""

    fft_length: int

    @valid_only_if
    def operands_agree(self) -> bool:
        """The input has an axis and is not empty, and the output has its type."""
        return bool(self.input.shape) and self.input.count > 0 and self.output.type == self.input.type

    @supported_only_if
    def length_is_a_power_of_two(self) -> bool:
        """fft_length is a power of two from 4 to 131,072."""
        return is_power_of_two(self.fft_length) and 4 <= self.fft_length <= LONGEST

    def layer(self, macro: str, context: Context, arguments: dict[str, Argument]) -> Candidate:
        frames = math.prod(self.input.shape[:-1])
        rows = self.output.rows if frames > 1 else 1
        operands: dict[str, Argument] = {"input": Read(self.input, "rows"), "output": Write(self.output, "rows")}
        multiplies = frames * real_multiplies(self.fft_length)
        cost = transform_cost(self.variant, multiplies + frames * _PRODUCTS_AROUND_A_FRAME, context)
        return Candidate(
            transform_code(macro, self.variant, self.fft_length // 2, context),
            {**operands, "frames": RowCount(frames // rows), **arguments},
            rows=rows,
            multiplies=multiplies,
            cost=cost,
        )


@register("SignalRfft", types=["int16", "int32", "float32"], custom=True)
class SignalRfft(SignalTransform):
    @valid_only_if
    def frame_fits(self) -> bool:
        """The input's last axis is no longer than fft_length."""
        return self.input.shape[-1] <= self.fft_length

    def output_shapes(self) -> Sequence[Shape]:
        return [(*self.input.shape[:-1], self.fft_length + 2)]

    def lower(self, context: Context) -> Iterator[Candidate]:
        tables = real_tables(self.fft_length, self.variant)
        yield self.layer("real_fft", context, {"samples": self.input.shape[-1], **tables})


@register("SignalIrfft", types=["int16", "int32", "float32"], custom=True)
class SignalIrfft(SignalTransform):
    @valid_only_if
    def spectrum_fits(self) -> bool:
        """The input's last axis has fft_length + 2 elements."""
        return self.input.shape[-1] == self.fft_length + 2

    def output_shapes(self) -> Sequence[Shape]:
        return [(*self.input.shape[:-1], self.fft_length)]

    def lower(self, context: Context) -> Iterator[Candidate]:
        yield self.layer("inverse_real_fft", context, real_tables(self.fft_length, self.variant, direction=-1))


@register("RFFT2D", types=["float32"])
class Rfft2d(Operator):
    """A transform along the last two axes, each cropped or padded with zeros to its length in the second input."""

    required_inputs = 2

    @property
    def lengths(self) -> list[int]:
        return [int(length) for length in self.inputs[1].value]

    @valid_only_if
    def operands_agree(self) -> bool:
        """The input has two axes or more and is not empty, the lengths are two int32, and the output is complex64."""
        lengths = self.inputs[1]
        is_image = len(self.input.shape) > 1 and self.input.count > 0
        return is_image and (lengths.type, lengths.shape, self.output.type) == ("int32", (2,), "complex64")

    @supported_only_if
    def lengths_are_powers_of_two(self) -> bool:
        """The lengths are constant powers of two up to 65,536, and the second is at least 2."""
        is_known = self.inputs[1].is_constant
        return is_known and all(is_power_of_two(n) and n <= LONGEST // 2 for n in self.lengths) and self.lengths[1] > 1

    def output_shapes(self) -> Sequence[Shape]:
        height, width = self.lengths
        return [(*self.input.shape[:-2], height, width // 2 + 1)]

    def lower(self, context: Context) -> Iterator[Candidate]:
        (height, width), (*outer, input_height, input_width) = self.lengths, self.input.shape
        images = math.prod(outer)
        rows = self.output.rows if images > 1 else 1
        is_one_row = (height, input_height) == (1, 1)
        is_block = is_one_row and context.target.backend.has_soft_floats and width <= _LONGEST_BLOCK
        type = "block" if is_block else "float32"
        arguments = real_tables(width, type)
        arguments |= {"frames": RowCount(images // rows), "samples": input_width}
        arguments |= {"input": Read(self.input, "rows"), "bins" if is_block else "output": Write(self.output, "rows")}
        kernel = transform_code("real_fft", type, width // 2, context)
        if not is_one_row:
            kernel = Code("signal/fourier.real_fft_2d", rows=kernel, mixed_radix=_starts_with_radix_2(height))
            arguments |= {
                "input_height": input_height,
                "height": height,
                "column_positions": Constant("positions", _positions(height)),
                "column_twiddles": Constant("twiddles", _on_unit_circle(_pass_angles(height, "float32"), "float32")),
                "column": Scratch(8 * height),
            }
        per_image = min(height, input_height) * real_multiplies(width) + (width // 2 + 1) * _multiplies(height)
        # A short transform spends more on loading and converting its samples than on its few products.
        overhead = min(height, input_height) * max(
            0, round(_LEAST_PRODUCTS_PER_SAMPLE * width) - real_multiplies(width)
        )
        overhead += min(height, input_height) * _PRODUCTS_AROUND_A_FRAME
        if not is_one_row:
            overhead += (width // 2 + 1) * (_PRODUCTS_AROUND_A_FRAME + height * _PRODUCTS_TO_MOVE_A_POINT)
        cost = transform_cost(type, images * (per_image + overhead), context)
        yield Candidate(kernel, arguments, rows=rows, multiplies=images * per_image, cost=cost)


@register("COMPLEX_ABS", "REAL", "IMAG", types=["complex64"])
class ComplexPart(Operator):
    typed_outputs = gives("float32")

    def lower(self, context: Context) -> Iterator[Candidate]:
        part = {"COMPLEX_ABS": "magnitude", "REAL": "real", "IMAG": "imaginary"}[self.kind]
        rows, count = self.output.rows, self.output.count
        work = (
            {"instruction": 80, "long_multiply_add": 11, "float_operation": 12}
            if part == "magnitude"
            else {"instruction": 8}
        )
        yield Candidate(
            Code("signal/complex.take", part=part),
            {
                "input": Read(self.input, "rows"),
                "output": Write(self.output, "rows"),
                "count": RowCount(count // rows),
            },
            rows=rows,
            cost=Cost(work={unit: each * count for unit, each in work.items()}, code_bytes=40),
        )
