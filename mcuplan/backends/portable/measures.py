"""The cycles and the bytes of the steps that tiles in C are made of."""

from mcuplan.chips.chip import Chip
from mcuplan.kernels.kernel import table_of
from mcuplan.kernels.sizes import Measures

ENTRY_STEPS = 19
"""What a function that holds a tile spends on saving and restoring its registers."""


def cycles_of(chip: Chip, sum_type: str = "int32") -> Measures:
    prices = chip.prices
    products = 1 if chip.target.backend.has_long_multiply else 2
    output = prices.of(step=7, store=1, multiply_add=products)
    # The price of a load includes waiting for its result. One that comes early enough takes as long as a store.
    load = prices.store if table_of(chip).sizes.loads_ahead and sum_type == "int32" else prices.load
    return Measures(load, prices.product(sum_type), prices.step, output)


def bytes_of(chip: Chip) -> Measures:
    return table_of(chip).sizes.bytes


def loop_waits(chip: Chip, code_bytes: float) -> float:
    """The cycles that each pass of a loop waits for its code, if that is too long for the flash's cache."""
    return chip.code_waits(code_bytes) if code_bytes > chip.flash.code_cache_bytes else 0
