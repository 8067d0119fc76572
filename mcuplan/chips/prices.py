"""What compiled C costs on one core.

A kernel in C counts its work in units, and each back end has a table of the cycles that one unit takes on each of its
cores. Shared units, such as a load, follow from the core's `Pipeline`, and benchmarks/prices.py traces the others
through it.
"""

import functools
import tomllib
from collections.abc import Callable, Container, Mapping
from pathlib import Path

Work = Mapping[str, float]
"""How many units of each kind. A unit is an attribute of `Prices`, or one of a single kernel, such as "pooled row"."""


class Prices:
    def __init__(self, cycles: Mapping[str, float]) -> None:
        self.by_unit = cycles
        self.step = cycles["step"]
        """An integer operation that is one instruction on a Cortex-M4. Simpler cores need more."""
        self.load, self.store = cycles["load"], cycles["store"]
        self.loop = cycles["loop"]
        """One pass of a loop: its count, its comparison and its branch."""
        self.multiply_add = cycles["multiply_add"]
        self.long_multiply_add = cycles["long_multiply_add"]
        """The product of two int32, added to an int64."""
        self.division = cycles["division"]
        self.float_operation, self.float_division = cycles["float_operation"], cycles["float_division"]
        self.library_call = cycles["library_call"]
        """What a float function such as the logistic takes beside its arithmetic."""

    def of(self, **work: float) -> float:
        """The cycles of this work. A unit that the table lacks is an error."""
        return sum(count * self.by_unit[unit] for unit, count in work.items())

    def with_slower_floats(self, factor: float) -> "Prices":
        return Prices({unit: cycles * (factor if "float" in unit else 1) for unit, cycles in self.by_unit.items()})

    def without_unaligned_words(self, *, has_own_loop: bool, may_be_odd: bool) -> "Prices":
        """For C that may not access unaligned words, so that even a copy of a known length is a call of memcpy.

        That goes byte by byte unless both ends are aligned. `has_own_loop` is true under --aligned-access, where the
        shortest copies do so too. If buffers `may_be_odd` in their addresses, no copy is known to be aligned.
        """
        cycles, byte = dict(self.by_unit), self.of(load=1, store=1, loop=0.75)
        if has_own_loop:
            cycles["memcpy call"] += (test := self.of(step=6))
            cycles |= self._short_copies(lambda length: max(cycles["memcpy call"], test + length * byte))
        for function in "memcpy", "memmove":
            cycles[f"{function} byte, unaligned"] = slow = max(cycles[f"{function} byte, unaligned"], byte)
            cycles[f"{function} byte, in halfwords"] = slow
            if may_be_odd:
                cycles[f"{function} byte"] = slow
        return Prices(cycles).without_inline_copies()

    def without_inline_copies(self) -> "Prices":
        """For a compiler that calls memcpy even for a short length that it knows, or else moves it byte by byte."""
        cycles = dict(self.by_unit)
        cycles |= {f"inline {unit}": each for unit, each in self.by_unit.items() if unit.startswith("memcpy")}
        cycles["inline memcpy call, unaligned"] = cycles["memcpy call"]
        call, bytewise = cycles["memcpy call"], self.of(load=1, store=1)
        return Prices(
            cycles | self._short_copies(lambda length: length * bytewise + self.loop if length <= 4 else call)
        )

    def with_calls_for_short_copies(self, inline: Container[int]) -> "Prices":
        """For C that saves flash by leaving short runs to memcpy, except for the lengths that stay `inline`."""
        call, byte = self.by_unit["memcpy call"], self.by_unit["memcpy byte, unaligned"]
        return Prices({**self.by_unit, **self._short_copies(lambda n: 0 if n in inline else call + n * byte)})

    def _short_copies(self, least: Callable[[int], float]) -> dict[str, float]:
        """The prices of the copies of 2 to 7 bytes, each raised to the `least` for its length."""
        units = ((length, f"copy of {length}{form}") for length in range(2, 8) for form in ("", ", unrolled"))
        return {unit: max(self.by_unit[unit], least(length)) for length, unit in units if unit in self.by_unit}

    def product(self, sum_type: str) -> float:
        """The cycles of multiplying two values and adding the product to a sum of this type."""
        if sum_type == "float32":
            return 2 * self.float_operation
        return self.long_multiply_add if sum_type == "int64" else self.multiply_add


@functools.cache
def read_prices(path: Path, core: str, floats_of: str) -> Prices:
    """One column of a table. Work on floats comes from another if the core's FPU is optional and the target differs."""
    table = tomllib.loads(path.read_text("utf-8"))
    own, floats = map(table["cores"].index, (core, floats_of))
    return Prices({unit: row[floats if "float" in unit else own] for unit, row in table["cycles"].items()})
