"""The functions of assembly that convolutions and dense layers are made of."""

from dataclasses import dataclass
from functools import lru_cache

from mcuplan.backends.arm.assembler import Assembler, CodeBlock, Function, Register, Slot, after, at, moving, shifted
from mcuplan.backends.dsp.tile import PairTile
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div

_PARAMETERS = "const void *input", "const int32_t *weights", "int8_t *output"


@dataclass(frozen=True)
class FilterMatrix:
    """The product of a tile's pixels with all filters of a layer."""

    tile: PairTile
    channels: int
    pitch: int
    """Bytes from one output pixel to the next."""
    shares_factors: bool

    @property
    def tile_bytes(self) -> int:
        """The constants of one full tile of channels."""
        return self.tile.weight_bytes(self.tile.channels // 2) + (0 if self.shares_factors else 12 * self.tile.channels)

    @property
    def bytes(self) -> int:
        return self.tile.weight_bytes(ceil_div(self.channels, 2)) + 12 * (1 if self.shares_factors else self.channels)

    @property
    def name(self) -> str:
        tile = self.tile
        return f"multiply_{tile.pixels}x{2 * tile.steps}_by_{self.channels}_filters"

    @property
    def summary(self) -> str:
        tile = self.tile
        pixels = f"{tile.pixels} pixels" if tile.pixels > 1 else "one pixel"
        source = "int8 inputs" if tile.first_word_bytes else "inputs that are widened to pairs of int16"
        halfword = (
            "A halfword of weights is 256 * odd + even: its sum, less the even channel's, is 256 times the odd one's."
            if tile.is_paired
            else "A halfword of weights holds an odd channel's above an even channel's."
        )
        return f"Computes {self.channels} channels of {pixels}, {tile.channels} at a time, from {source}. {halfword}"


@lru_cache(maxsize=1024)
def multiply(matrix: FilterMatrix, chip: Chip) -> Function:
    """One tile of pixels, by one tile of channels after the other."""
    asm, tile = Assembler(chip), matrix.tile
    input, weights, output = map(asm.parameter, _PARAMETERS)
    full, rest = divmod(matrix.channels, tile.channels)
    if tile.first_word_bytes:
        asm.requirements.add("unaligned")
    shared = _shared_factors(asm, matrix, weights)
    with asm.borrow(3, "where the input starts and ends, and where the full tiles' weights end") as ends:
        asm.op("mov", ends[0], input)
        asm.add(ends[1], weights, full * matrix.tile_bytes)
        asm.add(ends[2], input, tile.input_bytes)
        next_output, first_input, _, input_end = asm.keep(output, *ends)
    asm.release(output)

    def compute(channels: int) -> None:
        sums = tile.accumulate(asm, input, weights, ceil_div(channels, 2), (input, input_end))
        asm.comment(f"Requantise and store. Meanwhile {input} points to the output.")
        asm.op("ldr", input, next_output)
        tile.requantize(asm, sums, shared or weights, input, channels, matrix.pitch)

    if full:
        with asm.loop(full) as loop:
            compute(tile.channels)
            asm.op("str", input, next_output)
            _repeat_for_next_channels(asm, loop, input, weights, first_input)
    if rest:
        asm.comment("The channels that are left.")
        compute(rest)
    return asm.finish(matrix.name, matrix.summary)


@lru_cache(maxsize=1024)
def multiply_group(matrix: FilterMatrix, tiles: int, chip: Chip) -> Function:
    """Up to so many tiles of pixels by each tile of channels, whose weights stay in the flash's cache meanwhile."""
    asm, tile = Assembler(chip), matrix.tile
    input, weights, output, count = map(asm.parameter, (*_PARAMETERS, "int32_t tiles"))
    shared = _shared_factors(asm, matrix, weights)
    with asm.borrow(5, "the first values of the frame") as values:
        asm.constant(values[0], tile.input_bytes)
        asm.op("mla", count, count, values[0], input)
        asm.op("mov", values[0], input)
        asm.add(values[1], weights, matrix.channels // tile.channels * matrix.tile_bytes)
        column, input_end, first_input, _, first_weight, weights_end, next_output = asm.keep(output, count, *values)
    asm.release(output, count)

    with asm.loop(matrix.channels // tile.channels) as each_channel_tile:
        with asm.borrow(1, "pointers on their way to the frame") as (pointer,):
            asm.add(pointer, weights, tile.weight_bytes(tile.channels // 2))
            asm.op("strd", weights, pointer, first_weight)
            asm.op("ldr", pointer, column)
            asm.op("str", pointer, next_output)
            asm.add(pointer, pointer, tile.channels)
            asm.op("str", pointer, column)
        with asm.loop(tiles) as each_pixel_tile:
            sums = tile.accumulate(asm, input, weights, tile.channels // 2, (weights, weights_end))
            asm.comment("Requantise and store.")
            with asm.borrow(1, "the output") as (pointer,):
                asm.op("ldr", pointer, next_output)
                tile.requantize(asm, sums, shared or weights, pointer, tile.channels, matrix.pitch)
                asm.add(pointer, pointer, tile.pixels * matrix.pitch - tile.channels)
                asm.op("str", pointer, next_output)
                asm.op("ldr", pointer, input_end)
                asm.op("cmp", input, pointer)
            asm.op("it", "ne")
            asm.op("ldrne", weights, first_weight)
            asm.repeat(each_pixel_tile, "ne")
        _repeat_for_next_channels(asm, each_channel_tile, input, weights, first_input)
    order = "Each pair of filters serves all `tiles` before the next is read."
    return asm.finish(f"{matrix.name}_in_groups", f"{matrix.summary} {order}")


def _shared_factors(asm: Assembler, matrix: FilterMatrix, weights: Register) -> list[Slot]:
    if not matrix.shares_factors:
        return []
    with asm.borrow(3, "the factors of all channels") as factors:
        asm.load_next(weights, factors)
        return asm.keep(*factors)


def _repeat_for_next_channels(asm: Assembler, loop: CodeBlock, input: Register, weights: Register, start: Slot) -> None:
    """`start` holds the first input, and the slot above it the end of the weights."""
    with asm.borrow(1, "the end of the weights") as (end,):
        asm.op("ldrd", input, end, start)
        asm.op("cmp", weights, end)
        asm.repeat(loop, "ne")


@lru_cache(maxsize=1024)
def widen(pixels: int, depth: int, type: str, chip: Chip) -> Function:
    """For a pointwise layer, whose pixels lie side by side and are whole words."""
    asm = Assembler(chip)
    asm.requirements.add("unaligned")
    input, to = asm.parameter(f"const {type}_t *input"), asm.parameter("uint32_t *to")
    extend = "uxtb16" if type == "uint8" else "sxtb16"
    even, odd = asm.take(pixels, "inputs 0 and 2 of each pixel's word"), asm.take(pixels, "inputs 1 and 3")
    words = next(count for count in (4, 2, 1) if depth // 4 % count == 0 and count * pixels <= 8)

    def widen_words() -> None:
        for _ in range(words):
            for pixel in range(1, pixels):
                asm.op("ldr", odd[pixel], at(input, pixel * depth))
            asm.op("ldr", odd[0], after(input, 4))
            for pixel in range(pixels):
                asm.op(extend, even[pixel], odd[pixel])
                asm.op(extend, odd[pixel], shifted(odd[pixel], "ror", 8))
            asm.op("stm", moving(to), [*even, *odd])

    if depth > 4 * words:
        asm.add(end := asm.take_one("the end of the first pixel"), input, depth)
        with asm.loop(depth // 4 // words) as loop:
            widen_words()
            asm.op("cmp", input, end)
            asm.repeat(loop, "ne")
    else:
        widen_words()
    return asm.finish(
        f"widen_{pixels}x{depth}", f"Widens {pixels} x {depth} inputs to int16, a pair from each pixel in turn."
    )
