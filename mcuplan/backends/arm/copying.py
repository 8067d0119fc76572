"""Copies weights from flash to RAM, several words at a time."""

from functools import lru_cache

from mcuplan.backends.arm.assembler import Assembler, moving
from mcuplan.chips.chip import Chip
from mcuplan.kernels.routine import Routine


@lru_cache(maxsize=256)
def copy_words(count: int, chip: Chip) -> Routine:
    asm = Assembler(chip)
    source, to = asm.parameter("const int32_t *from"), asm.parameter("void *to")
    end, words = asm.take_one("where the loop ends"), asm.take(5 if asm.is_thumb1 else 8, "words on their way")

    def move(length: int) -> None:
        asm.load_next(source, words[:length])
        asm.op("stm", moving(to), words[:length])

    rounds, rest = divmod(count, 2 * len(words))
    if rounds:
        asm.add(end, source, 4 * (count - rest))
        with asm.loop(rounds) as loop:
            move(len(words))
            move(len(words))
            asm.op("cmp", source, end)
            asm.repeat(loop, "ne")
    for first in range(0, rest, len(words)):
        move(min(len(words), rest - first))
    return Routine.of(asm.finish(f"copy_{count}_words", f"Copies {count} words."))
