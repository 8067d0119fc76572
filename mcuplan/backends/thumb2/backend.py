"""The facts and the targets of Thumb-2 without extensions."""

from mcuplan.backends.arm.backend import CORTEX_M, CortexM
from mcuplan.targets import Board, Feature, InstructionSet, Target, register_backend

MAINLINE = frozenset({Feature.DIVIDE, Feature.UNALIGNED})
_GUARD = f"{CORTEX_M} && __ARM_ARCH_ISA_THUMB == 2 && !defined(__ARM_FEATURE_DSP)"


@register_backend
class Thumb2(CortexM):
    instruction_set = InstructionSet.THUMB2
    saturate = "thumb2/saturation.saturate"

    @classmethod
    def targets(cls) -> list[Target]:
        m3 = Target(
            name="cortex-m3",
            instruction_set=cls.instruction_set,
            features=MAINLINE,
            guard=_GUARD,
            recognised_by=f"{_GUARD} && __ARM_ARCH < 8",
            flags="-mcpu=cortex-m3",
            timings="cortex-m3",
            board=Board("arm", "mps2-an385", "mps2-an385.ld"),
        )
        m33 = Target(
            name="cortex-m33-nodsp",
            instruction_set=cls.instruction_set,
            features=MAINLINE,
            guard=_GUARD,
            recognised_by=f"{_GUARD} && __ARM_ARCH >= 8",
            flags="-mcpu=cortex-m33+nodsp",
            timings="cortex-m33",
            board=Board("arm", "mps2-an505", "mps2-an505.ld", stand_in="a Cortex-M33 with the DSP extension"),
        )
        return [m3, m33]

    @property
    def pack_conditions(self) -> list[str]:
        """The Cortex-M33 is made both with and without the DSP extension."""
        dsp = "DSP" if Feature.DSP in self.target.features else "NO_DSP"
        return super().pack_conditions + [f'<require Ddsp="{dsp}"/>'] * (self.core == "Cortex-M33")
