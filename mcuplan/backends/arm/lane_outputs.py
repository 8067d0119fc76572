"""The assembly that requantises and stores one channel of a tile, in the fused form of kernels/requantization.

`record` is the slot that points to the channel's bias, multiplier and shift. The slot above it points to its output.
"""

from collections.abc import Sequence

from mcuplan.backends.arm.assembler import Assembler, Register, Slot, after, at, shifted
from mcuplan.backends.arm.assembler.encoding import LONGEST_OFFSET
from mcuplan.backends.portable.lanes import LaneTile
from mcuplan.kernels.requantization import OutputFormat


def store_thumb2(
    asm: Assembler,
    products: LaneTile,
    sums: Sequence[Register],
    stage: OutputFormat,
    spare: Register,
    record: Slot,
    pitch: int,
) -> None:
    asm.comment("Take the lanes apart, requantise and store.")
    with asm.borrow(5, "the output, and requantisation") as (output, bias, multiplier, shift, offset):
        for first, *second in products.lanes:
            if second:
                asm.op("sub", sums[first], sums[first], shifted(sums[second[0]], "lsl", 16))
            else:
                asm.constant(offset, products.total_lift)
                asm.op("add", sums[first], offset)
        asm.op("ldrd", spare, output, record)
        asm.load_next(spare, [bias, multiplier, shift])
        asm.op("str", spare, record)
        _offset(asm, stage, offset, shift)
        base = 1
        for pixel, sum in enumerate(sums):
            asm.op("add", sum, bias, shifted(sum, "lsl", 2))
            asm.op("smull", spare, sum, sum, multiplier)
            if stage.corrects_sign:
                asm.op("asrs", spare, sum, 31)
                asm.op("add", sum, sum, shifted(spare, "lsl", 1))
            asm.op("add", sum, offset)
            asm.op("asrs", sum, shift)
            asm.op("ssat", sum, 8, shifted(sum, "asr", 1))
            tighten_int8(asm, sum, stage.low, stage.high)
            if pixel * pitch - base > LONGEST_OFFSET:
                asm.add(output, output, pixel * pitch - base)
                base = pixel * pitch
            asm.op("strb", sum, at(output, pixel * pitch - base) if pixel else after(output, 1))
            if pixel == 0:
                asm.op("str", output, Slot(record.depth - 4))
    asm.release(*sums)


def store_thumb1(
    asm: Assembler,
    products: LaneTile,
    sums: Sequence[Register],
    stage: OutputFormat,
    pointers: tuple[Register, Register],
    record: Slot,
    next_output: Slot,
    pitch: int,
) -> None:
    """The sums already hold the bias. `pointers` are to the columns, which are spent, and to the weights."""
    asm.comment("Take the lanes apart, requantise and store. Meanwhile the weights' pointer waits on the stack.")
    sum, output = pointers
    with asm.borrow(6, "requantisation") as (value, spare, lower, upper, shift, offset):
        asm.op("ldr", spare, record)
        asm.op("ldr", upper, at(spare, 4))
        asm.op("ldr", shift, at(spare, 8))
        asm.op("adds", spare, 12)
        asm.op("str", spare, record)
        asm.op("uxth", lower, upper)
        asm.op("asrs", upper, upper, 16)
        _offset(asm, stage, offset, shift)
        asm.op("adds", shift, 1)
        asm.op("ldr", spare, next_output)
        asm.op("adds", value, spare, 1)
        asm.op("str", value, next_output)
        asm.op("push", [output])
        asm.op("mov", output, spare)
        partners = {lane[0]: lane[1] for lane in products.lanes if len(lane) == 2}
        for pixel, own in enumerate(sums):
            done = asm.label()
            if stage.clamps_negatives:
                asm.op("movs", value, stage.low % 256)
            asm.op("mov", sum, own)
            if pixel in partners:
                asm.op("mov", spare, sums[partners[pixel]])
                asm.op("lsls", spare, spare, 16)
                asm.op("subs", sum, sum, spare)
            elif stage.clamps_negatives:
                asm.op("cmp", sum, 0)
            if stage.clamps_negatives:
                asm.skip_to(done, "mi")
            with asm.counted(0.65 if stage.clamps_negatives else 1):
                _upper_product(asm, value, sum, spare, lower, upper)
                if stage.corrects_sign:
                    asm.op("asrs", spare, value, 31)
                    asm.op("adds", value, value, spare)
                    asm.op("adds", value, value, spare)
                asm.op("adds", value, value, offset)
                asm.op("asrs", value, shift)
                if stage.low > stage.zero_point or not stage.clamps_negatives:
                    _clamp_thumb1(asm, value, spare, stage.low, "ge")
                _clamp_thumb1(asm, value, spare, stage.high, "le")
            asm.place(done)
            is_in_reach = (len(sums) - 1) * pitch < 32
            asm.add(output, output, 0 if is_in_reach or not pixel else pitch)
            asm.op("strb", value, at(output, pixel * pitch * is_in_reach))
        asm.op("pop", [output])
    asm.release(*sums)


def tighten_int8(asm: Assembler, value: Register, low: int, high: int) -> None:
    """Clamps to those of the two bounds that are tighter than an int8's, in Thumb-2. SSAT takes care of the others."""
    for bound, beyond, is_tighter in (low, "lt", low > -128), (high, "gt", high < 127):
        if is_tighter:
            asm.op("cmp", value, bound)
            asm.op("it", beyond)
            asm.op(f"mov{beyond}", value, bound)


def _offset(asm: Assembler, stage: OutputFormat, offset: Register, shift: Register) -> None:
    """Both roundings and the zero point, for a final shift by one more than `shift`."""
    asm.constant(offset, 2 * stage.zero_point + 1)
    asm.op("lsls", offset, shift)
    if not stage.rounds_once:
        asm.op("adds", offset, 1)


def _upper_product(
    asm: Assembler, value: Register, sum: Register, spare: Register, lower: Register, upper: Register
) -> None:
    """value = sum * multiplier >> 30, from 16-bit halves. Most sums have no upper half, and skip its products."""
    asm.op("sxth", value, sum)
    asm.op("subs", sum, sum, value)
    asm.op("movs", spare, value)
    asm.op("muls", spare, lower, spare)
    asm.op("asrs", spare, spare, 16)
    asm.op("muls", value, upper, value)
    asm.op("adds", value, value, spare)
    asm.op("asrs", sum, sum, 16)
    asm.skip_to(short := asm.label(), "eq")
    with asm.counted(0.4):
        asm.op("movs", spare, sum)
        asm.op("muls", spare, lower, spare)
        asm.op("adds", value, value, spare)
        asm.op("muls", sum, upper, sum)
        asm.op("lsls", sum, sum, 2)
    asm.place(short)
    asm.op("asrs", value, value, 14)
    asm.op("adds", value, value, sum)


def _clamp_thumb1(asm: Assembler, value: Register, spare: Register, bound: int, is_within: str) -> None:
    if bound < 0:
        asm.constant(spare, bound)
    asm.op("cmp", value, spare if bound < 0 else bound)
    asm.skip_to(within := asm.label(), is_within)
    asm.op("movs", value, spare if bound < 0 else bound)
    asm.place(within)
