"""What `portable` runs on is not known, so it has no pipeline, and reports give it no time.

Its candidates must still be ranked, and for that it borrows the prices of a Cortex-M4.
"""

from mcuplan.backends.arm import timings as arm
from mcuplan.chips.prices import Prices

PIPELINES = {"portable": None}


def prices(core: str, has_float_unit: bool) -> Prices:
    return arm.prices("cortex-m4", has_float_unit=True)
