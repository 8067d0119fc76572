"""float32 convolutions and fully connected layers.

A tile is 1, 2 or 4 pixels by 4 output channels. Each `VFMA` adds one input, from a core register, times the weights of
those channels. For each block of four channels the weights hold the biases, and then such a vector for each input.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from mcuplan.backends.arm.assembler import Register, after, at, shifted
from mcuplan.backends.arm.assembler.operands import LR
from mcuplan.backends.arm.assembler.vectors import LANES, VECTOR_BYTES, VectorAssembler
from mcuplan.backends.helium.convolution import HeliumProduct, Multiplier, Pixels
from mcuplan.backends.helium.floats import Bounds, bounds_of, clamp_floats, with_plain_c
from mcuplan.backends.helium.taps import Taps
from mcuplan.chips.chip import Chip
from mcuplan.integers import round_up
from mcuplan.ir.arguments import Constant, Packing
from mcuplan.ir.graph import Array
from mcuplan.kernels.common import padded
from mcuplan.kernels.kernel import RoundsOtherwise
from mcuplan.kernels.layouts import LaidOutWeights, WeightLayout

UNROLLED_INPUTS = 8


class FloatConvolution(RoundsOtherwise, HeliumProduct):
    name = "Helium float products"
    variants = ("float32",)

    def multiplier(self, pixels: Pixels) -> tuple[Multiplier, Constant, Mapping[str, int]]:
        channels = self.geometry.output_channels
        matrix = FloatMatrix(self.depth, pixels.pitch, pixels.tiles, channels % LANES > 0, bounds_of(self.problem))
        size = 4 * round_up(channels, LANES) * (1 + self.depth)
        return _multiplier(matrix, self.chip), LaidOutWeights("weights", Packing(size, self._packed), self._layout), {}

    def _layout(self) -> WeightLayout:
        places, length = tuple((LANES * (1 + k), 1) for k in range(self.depth)), LANES * (1 + self.depth)
        return WeightLayout("float32", LANES, length, places, biases=(0, length))

    def taps(self) -> tuple[Taps, Packing]:
        problem, count = self.problem, self.depth // self.problem.depth
        taps = Taps(count, problem.depth, len(problem.bias), "float32", "float32", bounds_of(problem))
        weights = problem.weights.swapaxes(1, 2).reshape(-1, self.depth)
        words = [each.astype(np.float32).view(np.int32) for each in (problem.bias, weights)]
        return taps, Packing(taps.packed_bytes, lambda: taps.packed(*words).view(np.float32))

    def _packed(self) -> Array:
        weights = self.problem.weights.swapaxes(1, 2).reshape(-1, self.depth)
        by_channel = padded(np.column_stack([self.problem.bias, weights]).astype(np.float32), LANES)
        return by_channel.reshape(-1, LANES, 1 + self.depth).swapaxes(1, 2).ravel()


@dataclass(frozen=True)
class FloatMatrix:
    depth: int
    pitch: int
    tiles: tuple[int, ...]
    is_ragged: bool
    bounds: Bounds


@cache
def _multiplier(matrix: FloatMatrix, chip: Chip) -> Multiplier:
    asm = VectorAssembler(chip)
    declarations = ["const float *input", "float *output", "int32_t pixels", "const float *weights"]
    declarations += ["int32_t channels", "int32_t output_pitch"]
    input, output, count, weights, left, pitch = map(asm.parameter, declarations)
    asm.op("lsl", pitch, pitch, 2)
    next_output, pixels_left, first_block, channels = asm.keep(output, count, weights, left)
    cycles = {}
    for pixels in matrix.tiles:
        asm.comment(f"Tiles of {pixels} by {LANES}")
        with asm.loop(times=0) as rows:
            asm.op("ldr", count, pixels_left)
            asm.op("subs", count, count, pixels)
            asm.skip_to(end := asm.label(), "lt")
            asm.op("str", count, pixels_left)
            for target, slot in ((output, next_output), (weights, first_block), (left, channels)):
                asm.op("ldr", target, slot)
            asm.op("add", count, output, shifted(pitch, "lsl", pixels // 2))
            asm.op("str", count, next_output)
            asm.release(count)
            with asm.borrow(pixels - 1, "the tile's other pixels") as others, asm.loop(times=0) as blocks:
                sums = _sums(asm, matrix, [input, *others], weights)
                with asm.interleaved(), asm.borrow(1, "the other pixels' outputs") as (spare,):
                    asm.add(input, input, -4 * matrix.depth)
                    clamp_floats(asm, sums, matrix.bounds)
                    _store(asm, sums, output, pitch, spare, left if matrix.is_ragged else None)
                asm.release(*sums)
                asm.op("subs", left, left, LANES)
                asm.repeat(blocks, "gt")
            asm.add(input, input, 4 * pixels * matrix.pitch)
            asm.repeat(rows)
        asm.place(end)
        count = asm.take_one("pixels")
        cycles[pixels] = rows.cycles, blocks.cycles
    function = asm.finish(
        f"multiply_float32_depth{matrix.depth}",
        f"Multiplies pixels of {matrix.depth} inputs, which lie {matrix.pitch} apart, by packed weights. A tile is "
        f"{' or '.join(map(str, matrix.tiles))} of them by {LANES} output channels.",
    )
    return Multiplier(with_plain_c("multiply", function, matrix=matrix), function, LANES, cycles)


def _sums(asm: VectorAssembler, matrix: FloatMatrix, pixels: Sequence[Register], weights: Register) -> list[Register]:
    """Leaves each pointer behind its pixel."""
    sums = asm.take(len(pixels), "a pixel's sums in each", "q")
    with asm.interleaved():
        asm.step("vldrw.32", sums[0], weights, VECTOR_BYTES)
        for index in range(1, len(pixels)):
            asm.add(pixels[index], pixels[0], 4 * index * matrix.pitch)
            asm.op("vmov", sums[index], sums[0])
    with asm.borrow(2, "weights", "q") as vectors, asm.borrow(4, "inputs", where=lambda each: each != LR) as scalars:

        def multiply(inputs: int) -> None:
            turn = 0
            for first in range(0, inputs, 2):
                pair = vectors[: inputs - first]
                for vector in pair:
                    asm.step("vldrw.32", vector, weights, VECTOR_BYTES)
                for pointer, total in zip(pixels, sums, strict=True):
                    values, turn = scalars[turn : turn + len(pair)], 2 - turn
                    asm.op("ldrd" if len(pair) > 1 else "ldr", *values, after(pointer, 4 * len(pair)))
                    for vector, value in zip(pair, values, strict=True):
                        asm.op("vfma.f32", total, vector, value)

        rounds = matrix.depth // UNROLLED_INPUTS if matrix.depth >= 2 * UNROLLED_INPUTS else 0
        if rounds:
            with asm.repeated(rounds), asm.interleaved():
                multiply(UNROLLED_INPUTS)
        with asm.interleaved():
            multiply(matrix.depth - rounds * UNROLLED_INPUTS)
    return sums


def _store(
    asm: VectorAssembler,
    sums: Sequence[Register],
    output: Register,
    pitch: Register,
    spare: Register,
    channels_left: Register | None,
) -> None:
    if channels_left:
        asm.op("vctp.32", channels_left)
    for index, total in enumerate(sums):
        if index:
            asm.op("add", spare, spare if index > 1 else output, pitch)
        (asm.predicated if channels_left else asm.op)("vstrw.32", total, at(spare if index else output))
    asm.add(output, output, VECTOR_BYTES)
