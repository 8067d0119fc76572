"""What instructions and compiled C cost on RISC-V cores."""

from pathlib import Path

from mcuplan.backends.riscv.timings import cores, disassembly
from mcuplan.chips.prices import Prices, read_prices

__all__ = ["PIPELINES", "PRICES", "disassembly", "prices"]

PRICES = Path(__file__).with_name("prices.toml")
PIPELINES = {"cv32e40p": cores.CV32E40P, "ibex": cores.Ibex, "hazard3": cores.Hazard3}


def prices(core: str, has_float_unit: bool) -> Prices:
    return read_prices(PRICES, core, floats_of="cv32e40p with FPU" if has_float_unit else core)
