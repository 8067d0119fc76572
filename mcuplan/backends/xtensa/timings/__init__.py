"""What instructions and compiled C cost on Xtensa cores. Nothing here was checked against a chip."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from mcuplan.backends.xtensa.timings import disassembly
from mcuplan.chips.pipeline import Kind, Pipeline, Timing
from mcuplan.chips.prices import Prices, read_prices

__all__ = ["PIPELINES", "PRICES", "disassembly", "prices"]


class XtensaLx(Pipeline):
    """Five stages are assumed, as in the ESP8266 and the ESP32: a load or a product is ready a cycle late."""

    usual_refill = 2
    timings: ClassVar[Mapping[Kind, Timing]] = dict.fromkeys([Kind.LOAD, Kind.MULTIPLY], Timing(delay=1))


PRICES = Path(__file__).with_name("prices.toml")
PIPELINES = {"lx6": XtensaLx, "lx106": XtensaLx}


def prices(core: str, has_float_unit: bool) -> Prices:
    """Only the lx106 can be traced, and the lx6 runs the same integer code. Its FPU is priced like a Cortex-M4's."""
    return read_prices(PRICES, "lx106", floats_of=core)
