"""What instructions and compiled C cost on each Cortex-M core."""

from pathlib import Path

from mcuplan.backends.arm.timings import cores, disassembly
from mcuplan.chips.prices import Prices, read_prices

__all__ = ["PIPELINES", "PRICES", "disassembly", "prices"]

PRICES = Path(__file__).with_name("prices.toml")
PIPELINES = {
    "cortex-m0": cores.CortexM0,
    "cortex-m0plus": cores.CortexM0Plus,
    "cortex-m23": cores.CortexM23,
    "cortex-m3": cores.CortexM3,
    "cortex-m4": cores.CortexM4,
    "cortex-m33": cores.CortexM33,
    "cortex-m7": cores.CortexM7,
    "cortex-m55": cores.CortexM55,
    "cortex-m85": cores.CortexM85,
}
_WITHOUT_FPU = ("cortex-m0", "cortex-m0plus", "cortex-m23", "cortex-m3")


def prices(core: str, has_float_unit: bool) -> Prices:
    """A larger core without its optional FPU runs the same software floats as the M3."""
    return read_prices(PRICES, core, floats_of=core if has_float_unit or core in _WITHOUT_FPU else "cortex-m3")
