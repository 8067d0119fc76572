"""Flash that never waits."""

from mcuplan.chips.memory import TYPICAL_FLASH, Memory


def Flash() -> Memory:
    return TYPICAL_FLASH
