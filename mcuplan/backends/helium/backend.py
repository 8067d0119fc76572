"""The facts and the targets of Helium."""

from mcuplan.backends.arm.backend import CORTEX_M
from mcuplan.backends.dsp.backend import WITH_DSP, Dsp
from mcuplan.targets import Board, Feature, Target, register_backend

_GUARD = f"{CORTEX_M} && defined(__ARM_FEATURE_MVE)"


@register_backend
class Helium(Dsp):
    needs = Dsp.needs | {Feature.HELIUM}
    channel_multiple = 8
    block_copy = block_move = "helium/copying.copy_vectors"
    needs_fpu_enabled = True

    @classmethod
    def targets(cls) -> list[Target]:
        m55 = Target(
            name="cortex-m55",
            instruction_set=cls.instruction_set,
            features=WITH_DSP | cls.needs,
            guard=_GUARD,
            recognised_by=_GUARD,
            flags="-mcpu=cortex-m55 -mfloat-abi=hard",
            timings="cortex-m55",
            board=Board("arm", "mps3-an547", "mps3-an547.ld", "cortex-m55"),
        )
        m85 = Target(
            name="cortex-m85",
            instruction_set=cls.instruction_set,
            features=m55.features,
            guard=_GUARD,
            flags="-march=armv8.1-m.main+mve.fp+fp.dp -mfloat-abi=hard",  # gcc 12 has no -mcpu=cortex-m85.
            timings="cortex-m85",
            board=Board(
                "arm", "mps3-an547", "mps3-an547.ld", "cortex-m55", stand_in="a Cortex-M55, which has the same Helium"
            ),
        )
        return [m55, m85]

    @property
    def pack_conditions(self) -> list[str]:
        return [*super().pack_conditions, '<deny Dmve="NO_MVE"/>']
