"""The facts and the targets of Thumb-1."""

from dataclasses import replace

from mcuplan.backends.arm.backend import CORTEX_M, CortexM
from mcuplan.targets import Board, Feature, InstructionSet, Target, register_backend

_GUARD = f"{CORTEX_M} && __ARM_ARCH_ISA_THUMB == 1"


@register_backend
class Thumb1(CortexM):
    instruction_set = InstructionSet.THUMB1
    divides_slowly = True
    has_few_registers = True
    has_long_multiply = False
    block_copy = block_move = "portable/copying.copy_words_or_bytes"
    inline_copies = (1,)

    @classmethod
    def targets(cls) -> list[Target]:
        m0 = Target(
            name="cortex-m0",
            instruction_set=cls.instruction_set,
            guard=_GUARD,
            recognised_by=f"{_GUARD} && __ARM_ARCH < 8",
            flags="-mcpu=cortex-m0",
            timings="cortex-m0plus",
            board=Board("arm", "mps2-an385", "mps2-an385.ld", stand_in="a Cortex-M3 that traps unaligned access"),
        )
        m23 = Target(
            name="cortex-m23",
            instruction_set=cls.instruction_set,
            features=frozenset({Feature.DIVIDE}),
            guard=f"{_GUARD} && __ARM_ARCH >= 8",
            recognised_by=f"{_GUARD} && __ARM_ARCH >= 8",
            flags="-mcpu=cortex-m23",
            timings="cortex-m23",
            board=Board("arm", "mps2-an505", "mps2-an505.ld", stand_in="a Cortex-M33 that traps unaligned access"),
        )
        return [m0, replace(m0, name="cortex-m0plus", recognised_by=None, flags="-mcpu=cortex-m0plus"), m23]
