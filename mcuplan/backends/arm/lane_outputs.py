"""The assembly that requantises and stores one channel of a tile, in the fused form of kernels/requantization.

`record` is the slot that points to the channel's bias, multiplier and shift. The slot above it points to its output.
"""

from collections.abc import Sequence

from mcuplan.backends.arm.assembler import Assembler, Register, Slot, after, at, shifted
from mcuplan.backends.arm.assembler.encoding import LONGEST_OFFSET
from mcuplan.backends.arm.thumb1_outputs import OutputWriter, Thumb1Stage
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
    spare: Register,
    record: Slot,
    next_output: Slot,
    pitch: int,
) -> None:
    """The sums already hold the bias."""
    asm.comment("Take the lanes apart, requantise and store.")
    with asm.borrow(6, "requantisation") as registers:
        outputs = OutputWriter(asm, Thumb1Stage(stage), spare, registers)
        outputs.load_factor(record, 4, step=12)
        outputs.next_output(next_output, step=1)
        partners = {lane[0]: sums[lane[1]] for lane in products.lanes if len(lane) == 2}
        for pixel, sum in enumerate(sums):
            outputs.store(sum, pixel * pitch, partners.get(pixel))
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
