"""The products of mcuplan/backends/portable/lanes.py in assembly, for Thumb-1 and Thumb-2.

Compilers cannot be trusted to keep such a tile in registers, and on Thumb-1 they do not use the high ones for sums.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

from mcuplan.backends.arm.assembler import Assembler, CodeBlock, Function, Register, Slot, at, shifted
from mcuplan.backends.arm.lane_outputs import store_thumb1, store_thumb2
from mcuplan.backends.portable.lanes import LaneTile
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div
from mcuplan.kernels.requantization import OutputFormat

_BESIDE_LOOP_BYTES = 264
"""The requantisation, which must stay in the code cache with the loop."""
_THUMB1_LOOP_BYTES = 244
"""What a conditional branch reaches."""
_SHARING = "A word holds two pixels' inputs, so that one multiplication serves both."


@lru_cache(maxsize=512)
def multiply(products: LaneTile, count: int, pitch: int, stage: OutputFormat, chip: Chip) -> Function:
    """Computes `count` channels of pixels that lie `pitch` bytes apart."""
    asm = Assembler(chip)
    declarations = "const uint32_t *columns", "const int8_t *weights", "const int32_t *channels", "int8_t *output"
    columns, weights, channels, output = map(asm.parameter, declarations)
    record, next_output = asm.keep(channels, output)
    asm.constant(channels, 2 * products.steps * count)
    asm.release(output)
    loops = _Loops(asm, products, columns, weights, weight_bytes=channels)
    with asm.loop(count) as each_channel:
        if asm.is_thumb1:
            sums = loops.add_products(record)
            store_thumb1(asm, products, sums, stage, columns, record, next_output, pitch)
        else:
            sums = loops.add_products()
            store_thumb2(asm, products, sums, stage, columns, record, pitch)
        loops.repeat(each_channel)
    summary = f"Multiplies the columns of {products.pixels} pixels by {count} filters. {_SHARING}"
    return asm.finish(products.name(count), summary)


@lru_cache(maxsize=512)
def accumulate(products: LaneTile, usual_count: int, chip: Chip) -> Function:
    """Adds the products to sums in memory, by channel and then by pixel."""
    asm = Assembler(chip)
    declarations = "const uint32_t *columns", "const int8_t *weights", "uint32_t *sums", "int32_t count"
    columns, weights, totals, count = map(asm.parameter, declarations)
    (next_total,) = asm.keep(totals)
    asm.constant(totals, 2 * products.steps)
    asm.op("muls", totals, count, totals)
    asm.release(count)
    loops = _Loops(asm, products, columns, weights, weight_bytes=totals)
    with asm.loop(usual_count) as each_channel:
        sums = loops.add_products()
        with asm.borrow(3, "sums on their way to memory") as (total, first, second):
            asm.op("ldr", columns, next_total)
            for pixel, *other in products.lanes:
                asm.op("mov", first, sums[pixel])
                if other:
                    asm.op("mov", second, sums[other[0]])
                    asm.op("lsls", total, second, 16)
                else:
                    asm.constant(total, -products.total_lift)
                asm.op("subs", first, first, total)
                for index, value in zip((pixel, *other), (first, second), strict=False):
                    asm.op("ldr", total, at(columns, 4 * index))
                    asm.op("adds", total, total, value)
                    asm.op("str", total, at(columns, 4 * index))
            asm.add(columns, columns, 4 * products.pixels)
            asm.op("str", columns, next_total)
        asm.release(*sums)
        loops.repeat(each_channel)
    summary = f"Adds the products of {products.pixels} pixels' columns and `count` filters to their sums. {_SHARING}"
    return asm.finish(f"accumulate_{products.pixels}x{2 * products.steps}", summary)


class _Loops:
    """The loop over the steps of one filter, and the end of the loop over filters."""

    def __init__(
        self, asm: Assembler, products: LaneTile, columns: Register, weights: Register, weight_bytes: Register
    ) -> None:
        self._asm, self._products, self._columns, self._weights = asm, products, columns, weights
        asm.op("add", weight_bytes, weights)
        self._first_column, self._weights_end = asm.keep(columns, weight_bytes)
        asm.release(weight_bytes)
        self._lift = asm.take_one("the lift")
        asm.constant(self._lift, products.lift)
        self._kept: Sequence[Slot] = ()
        if asm.is_thumb1:  # Requantising needs every low register, so the constants are loaded again for each filter.
            with asm.borrow(1, "the lifts of all steps") as (total,):
                asm.constant(total, products.total_lift)
                self._kept = asm.keep(self._lift, total)
            asm.release(self._lift)

    def add_products(self, record: Slot | None = None) -> list[Register]:
        """Takes registers for the sums. They start from 0, or on Thumb-1 from the bias that `record` points to."""
        return self._thumb1(record) if self._asm.is_thumb1 else self._thumb2()

    def repeat(self, each_channel: CodeBlock) -> None:
        asm = self._asm
        with asm.borrow(1, "the end of the weights") as (end,):
            asm.op("ldr", self._columns, self._first_column)
            asm.op("ldr", end, self._weights_end)
            asm.op("cmp", self._weights, end)
            asm.repeat(each_channel, "ne")

    def _steps(self, step: Callable[[int], None], most: int, end: Register) -> None:
        """At most `most` steps are written out, in a loop and after it."""
        asm, weights, steps = self._asm, self._weights, self._products.steps
        bodies = (body for body in range(most, 0, -1) if asm.is_thumb1 or body + steps % body <= most)
        body = next(bodies) if steps > most else steps + 1
        rounds, rest = divmod(steps, body)

        def write_out(count: int) -> None:
            for index in range(count):
                step(index)
            asm.add(weights, weights, 2 * count)

        if rounds > 1:
            if asm.is_thumb1:
                asm.constant(end, 2 * body * rounds)
                asm.op("add", end, weights)
            else:
                asm.add(end, weights, 2 * body * rounds)
            with asm.loop(rounds) as loop:
                write_out(body)
                asm.op("cmp", weights, end)
                asm.repeat(loop, "ne")
        elif rounds:
            write_out(body)
        write_out(rest)

    def _thumb2(self) -> list[Register]:
        asm, products = self._asm, self._products
        words = [(lane, tap) for lane in products.lanes for tap in (0, 1)]
        # Both words of a lane of two pixels must be loaded together.
        room = asm.free() - products.pixels - 3
        at_once = min(len(words), 3 if products.pixels == 5 and room == 3 else min(room, 4) // 2 * 2)
        loaded, sums = asm.take(at_once, "inputs"), asm.take(products.pixels, "the pixels' sums")
        *taps, end = others = asm.take(3, "two taps' weights, and the end of the loop")
        for sum in sums:
            asm.op("movs", sum, 0)

        def step(index: int) -> None:
            for first in range(0, len(words), at_once):
                group = words[first : first + at_once]
                asm.load_next(self._columns, loaded[: len(group)])
                for tap, weight in enumerate(taps if first == 0 else ()):
                    asm.op("ldrsb", weight, at(self._weights, 2 * index + tap))
                for place, ((pixel, *other), tap) in enumerate(group):
                    word = loaded[place]
                    if not other:
                        asm.op("mla", sums[pixel], word, taps[tap], sums[pixel])
                    elif tap == 0:
                        asm.op("mla", word, word, taps[0], self._lift)
                    else:
                        asm.op("mla", word, word, taps[1], loaded[place - 1])
                        asm.op("add", sums[pixel], word)
                        asm.op("add", sums[other[0]], sums[other[0]], shifted(word, "lsr", 16))

        step_bytes = 2 * ceil_div(len(words), at_once) + 8 + 4 * len(words) + 6 * (products.pixels // 2)
        self._steps(step, asm.chip.loop_bytes(beside=_BESIDE_LOOP_BYTES) // step_bytes, end)
        asm.release(*loaded, *others)
        return sums

    def _thumb1(self, record: Slot | None) -> list[Register]:
        asm, products = self._asm, self._products
        lift, end, *taps, a, b = low = asm.take(6, "the lift, the end of the loop, two taps' weights and their inputs")
        sums = asm.take(products.pixels, "the pixels' sums")
        self._start_thumb1(sums, record, a, b)
        asm.op("ldr", lift, self._kept[0])

        def step(index: int) -> None:
            for tap, weight in enumerate(taps):
                asm.op("ldrb", weight, at(self._weights, 2 * index + tap))
            for weight in taps:
                asm.op("sxtb", weight, weight)
            for pixel, *other in products.lanes:
                asm.load_next(self._columns, [a, b])
                asm.op("muls", a, taps[0], a)
                asm.op("muls", b, taps[1], b)
                asm.op("adds", a, a, b)
                if other:
                    asm.op("adds", a, a, lift)
                    asm.op("lsrs", b, a, 16)
                    asm.op("add", sums[other[0]], b)
                asm.op("add", sums[pixel], a)

        self._steps(step, min(16, _THUMB1_LOOP_BYTES // (8 + 16 * len(products.lanes))), end)
        asm.release(*low)
        return sums

    def _start_thumb1(self, sums: Sequence[Register], record: Slot | None, bias: Register, other: Register) -> None:
        asm, lanes = self._asm, self._products.lanes
        if record is None:
            asm.op("movs", bias, 0)
            for sum in sums:
                asm.op("mov", sum, bias)
            return
        asm.op("ldr", bias, record)
        asm.op("ldr", bias, at(bias))
        # The first pixel of a lane will have the second one's sum taken out of it, bias and all.
        asm.op("lsls", other, bias, 16)
        asm.op("adds", other, other, bias)
        for first, second in (lane for lane in lanes if len(lane) == 2):
            asm.op("mov", sums[first], other)
            asm.op("mov", sums[second], bias)
        for (alone,) in (lane for lane in lanes if len(lane) == 1):
            asm.op("ldr", other, self._kept[1])
            asm.op("adds", other, other, bias)
            asm.op("mov", sums[alone], other)
