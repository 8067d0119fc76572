"""A dense layer with one row and 4-bit weights. Each is used once, so it is unpacked in a register, not into scratch.

A word holds eight weights of one channel, each plus 8 so that a mask extracts it. Eight times the sum of the inputs is
taken from every channel's sum again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from mcuplan.backends.arm.assembler import Assembler, Function, Register, Slot, after, at, shifted
from mcuplan.backends.dsp.outputs import FusedRequantizer, store
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Constant
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.graph import Array
from mcuplan.kernels.common import records
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.product import ProductKernel
from mcuplan.kernels.requantization.fused import LEAST_HEADROOM, FusedFactors, fuse
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.tiles import Tiles

TILE_CHANNELS = 4
STEPS_IN_LOOP = 3
FEWEST_WEIGHTS = 1024
"""Fewer would not repay the code."""
_INPUT_ORDER = (0, 1, 4, 5, 2, 3, 6, 7)
"""The input of a step that each nibble of a word belongs to, from the lowest up."""


@dataclass(frozen=True)
class _Layer:
    depth: int
    channels: int
    is_per_tensor: bool
    requantizer: FusedRequantizer

    @property
    def first_step(self) -> int:
        """A step takes 8 inputs. If the depth is no multiple of 8, the second step starts inside the first."""
        return (self.depth - 1) % 8 + 1

    @property
    def steps(self) -> int:
        return ceil_div(self.depth, 8)


class DspDenseInt4(ProductKernel):
    name = "DSP dense int4"

    def applies(self) -> bool:
        weights = self.problem.weights
        is_dense = super().applies() and self.geometry.is_one_vector and weights.size >= FEWEST_WEIGHTS
        return is_dense and weights.min() >= -8 and weights.max() <= 7

    @only_if
    def can_load_words(self) -> bool:
        """The input has at least 8 values, and words may be loaded from any address."""
        return self.problem.depth >= 8 and self.chip.reads_unaligned

    @only_if
    def is_exact(self) -> bool:
        """One multiplication and one shift give exactly the reference's output for every possible sum."""
        return self.fused is not None

    @cached_property
    def fused(self) -> FusedFactors | None:
        return fuse(self.problem, LEAST_HEADROOM)

    def ways(self) -> Iterator[Tiles]:
        assert self.fused
        shape = _Layer(self.depth, len(self.problem.weights), self.fused.is_per_tensor, FusedRequantizer.of(self.fused))
        routine, weights = Routine.of(_function(shape, self.chip)), Constant("weights", self._packed(shape, self.fused))
        yield Tiles(pixels=1, routines=lambda _: [routine], operands={"weights": weights})

    def candidates(self) -> Iterator[Candidate]:
        return (replace(layer, is_packed=True) for layer in super().candidates())

    def _packed(self, shape: _Layer, fused: FusedFactors) -> Array:
        """For each tile its biases, its words step by step, and its factors; or those first, if they are shared."""
        weights = np.insert(self.problem.centred_weights, [shape.first_step] * (8 - shape.first_step), 0, axis=1)
        nibbles = (weights + 8).reshape(shape.channels, -1, 8)[..., _INPUT_ORDER]
        words = (nibbles << 4 * np.arange(8)).sum(axis=2)
        parts = [fused.factors[0]] if shape.is_per_tensor else []
        for tile in (slice(first, first + TILE_CHANNELS) for first in range(0, shape.channels, TILE_CHANNELS)):
            parts += [fused.bias[tile], words[tile].T, *([] if shape.is_per_tensor else [fused.factors[tile]])]
        return records(*(part[np.newaxis] for part in parts)).ravel()


@lru_cache(maxsize=256)
def _function(shape: _Layer, chip: Chip) -> Function:
    asm = Assembler(chip)
    asm.requirements.add("unaligned")
    input, weights, output = map(asm.parameter, ("const int8_t *input", "const int32_t *weights", "int8_t *output"))
    full, rest = divmod(shape.channels, TILE_CHANNELS)
    with asm.borrow(3, "the factors of all channels") as factors:
        asm.load_next(weights, factors * shape.is_per_tensor)
        shared = asm.keep(*factors) if shape.is_per_tensor else []
    with asm.borrow(4, "the first values of the frame") as (start, end, output_end, excess):
        asm.op("mov", start, input)
        asm.add(end, input, shape.depth)
        asm.add(output_end, output, full * TILE_CHANNELS)
        _sum_inputs(asm, shape, input, end, excess)
        next_output, first_input, input_end, last_output, kept_excess = asm.keep(output, start, end, output_end, excess)
    asm.release(output)
    mask = asm.take_one("the mask of two nibbles")
    asm.constant(mask, 0x000F000F)

    def compute(channels: int) -> None:
        with asm.borrow(channels, "the sums") as sums:
            asm.op("ldr", input, first_input)
            asm.load_next(weights, sums)
            _multiply(asm, shape, sums, input, weights, mask, input_end)
            asm.comment(f"Requantise and store. Meanwhile {input} points to the output.")
            with asm.borrow(1 + shape.requantizer.registers, "requantisation") as (excess, *registers):
                asm.op("ldr", excess, kept_excess)
                asm.op("ldr", input, next_output)
                for factor, slot in zip(registers, shared, strict=False):
                    asm.op("ldr", factor, slot)
                for channel, sum in enumerate(sums):
                    asm.load_next(weights, [] if shared else registers[:3])
                    asm.op("rsb", sum, excess, shifted(sum, "lsl", LEAST_HEADROOM))
                    shape.requantizer.apply(asm, sum, registers)
                    store(asm, sum, input, channel, channels)

    if full:
        with asm.loop(full) as loop:
            compute(TILE_CHANNELS)
            with asm.borrow(1, "the end of the full tiles' outputs") as (end,):
                asm.op("str", input, next_output)
                asm.op("ldr", end, last_output)
                asm.op("cmp", input, end)
                asm.repeat(loop, "ne")
    if rest:
        asm.comment("The channels that are left.")
        compute(rest)
    summary = f"Computes {shape.channels} channels of one row. A word holds eight weights, each plus 8."
    return asm.finish(f"multiply_1x{shape.depth}_by_{shape.channels}_int4_filters", summary)


def _sum_inputs(asm: Assembler, shape: _Layer, input: Register, end: Register, excess: Register) -> None:
    """Leaves in `excess` what every weight's 8 adds to a sum, with the headroom. Overlapping inputs count twice."""
    with asm.borrow(3, "inputs, and zero") as (first, second, zero):

        def step(bytes: int) -> None:
            asm.op("ldr", second, at(input, 4))
            asm.op("ldr", first, after(input, bytes))
            for word in (first, second):  # USADA8 adds up unsigned bytes, so each input gets 128 added.
                asm.op("eor", word, word, 0x80808080)
                asm.op("usada8", excess, word, zero, excess)

        asm.op("movs", zero, 0)
        asm.constant(excess, -128 * 8 * shape.steps)
        step(shape.first_step)
        if shape.steps > 1:
            with asm.loop(shape.steps - 1) as loop:
                step(8)
                asm.op("cmp", input, end)
                asm.repeat(loop, "ne")
        asm.op("lsls", excess, excess, 3 + LEAST_HEADROOM)


def _multiply(
    asm: Assembler,
    shape: _Layer,
    sums: Sequence[Register],
    input: Register,
    weights: Register,
    mask: Register,
    end: Slot,
) -> None:
    pairs, nibbles = asm.take(4, "eight inputs"), asm.take_one("two weights")
    words = asm.take(min(asm.free(), len(sums)), "weights")

    def step(bytes: int) -> None:
        asm.op("ldr", pairs[1], after(input, bytes))
        asm.op("ldr", pairs[3], at(input, 4 - bytes))
        for even, odd in (pairs[:2], pairs[2:]):
            asm.op("sxtb16", even, odd)
            asm.op("sxtb16", odd, shifted(odd, "ror", 8))
        for first in range(0, len(sums), len(words)):
            asm.load_next(weights, words[: len(sums) - first])
            for sum, word in zip(sums[first:], words, strict=False):
                for index, pair in enumerate(pairs):
                    asm.op("and", nibbles, mask, shifted(word, "lsr", 4 * index))
                    asm.op("smlad", sum, pair, nibbles, sum)

    is_partial = shape.first_step < 8
    rounds, head = divmod(shape.steps - is_partial, STEPS_IN_LOOP)
    for bytes in [shape.first_step] * is_partial + [8] * head:
        step(bytes)
    if rounds:
        with asm.loop(rounds) as loop:
            for _ in range(STEPS_IN_LOOP):
                step(8)
            asm.op("ldr", nibbles, end)
            asm.op("cmp", input, nibbles)
            asm.repeat(loop, "ne")
    asm.release(*pairs, nibbles, *words)
