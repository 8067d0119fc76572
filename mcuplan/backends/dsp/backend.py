"""The facts and the targets of the DSP extension."""

from mcuplan.backends.arm.backend import CORTEX_M
from mcuplan.backends.thumb2.backend import MAINLINE, Thumb2
from mcuplan.targets import Board, Feature, Target, register_backend

WITH_DSP = MAINLINE | {Feature.DSP, Feature.FPU}
_GUARD = f"{CORTEX_M} && defined(__ARM_FEATURE_DSP) && !defined(__ARM_FEATURE_MVE)"


@register_backend
class Dsp(Thumb2):
    needs = frozenset({Feature.DSP})
    packs_complex_int16 = True
    rounding_multiply_add = "dsp/simd.rounding_multiply_add"

    @classmethod
    def targets(cls) -> list[Target]:
        m4 = Target(
            name="cortex-m4",
            instruction_set=cls.instruction_set,
            features=WITH_DSP,
            guard=_GUARD,
            recognised_by=f"{_GUARD} && __ARM_ARCH < 8",
            flags="-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16",
            timings="cortex-m4",
            board=Board("arm", "mps2-an386", "mps2-an385.ld"),
        )
        m7 = Target(
            name="cortex-m7",
            instruction_set=cls.instruction_set,
            features=WITH_DSP,
            guard=_GUARD,
            flags="-mcpu=cortex-m7 -mfloat-abi=hard -mfpu=fpv5-d16",
            timings="cortex-m7",
            board=Board("arm", "mps2-an500", "mps2-an500.ld"),
        )
        m33 = Target(
            name="cortex-m33",
            instruction_set=cls.instruction_set,
            features=WITH_DSP,
            guard=_GUARD,
            recognised_by=f"{_GUARD} && __ARM_ARCH >= 8",
            flags="-mcpu=cortex-m33 -mfloat-abi=hard -mfpu=fpv5-sp-d16",
            timings="cortex-m33",
            board=Board("arm", "mps2-an505", "mps2-an505.ld"),
        )
        return [m4, m7, m33]
