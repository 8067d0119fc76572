"""Multiplies a tile's columns by the filters, in C: templates/backends/portable/products.c.j2.

The unrolled loops are long, so they take their sizes as arguments, and the layers of a model share them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from mcuplan.backends.portable.columns import LaneGathering
from mcuplan.backends.portable.lanes import LaneTile
from mcuplan.backends.portable.measures import ENTRY_STEPS, bytes_of, cycles_of, loop_waits
from mcuplan.backends.portable.outputs import Requantizer
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Code, Constant
from mcuplan.kernels.common import largest_divisor
from mcuplan.kernels.kernel import table_of
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.sizes import Measures

_BYTES_PER_MULTIPLICATION = 32
"""At most, with its loads and additions, once a loop has been rounded up to a power of two of rounds."""


@dataclass(frozen=True, eq=False)
class Scheme:
    """One way to gather and multiply a convolution, for which its constants are packed."""

    gathering: LaneGathering
    tile: LaneTile
    excess_entries: int
    requantizer: Requantizer
    pitch: int
    operands: Mapping[str, Constant]

    def of_pixels(self, pixels: int) -> Self:
        return replace(self, tile=replace(self.tile, pixels=pixels))

    @property
    def filters(self) -> int:
        return self.gathering.geometry.output_channels

    @property
    def parameters(self) -> list[str]:
        """The parameters of a function that multiplies the columns by every filter, and stores the outputs."""
        parameters = ["const uint32_t *columns", "const int8_t *weights", "const int32_t *channels", "int8_t *output"]
        return parameters + ["const uint8_t *excess"] * self.tile.has_excess

    @property
    def finish(self) -> Code:
        """Requantises sums that lie in memory."""
        facts = {"pixels": self.tile.pixels, "pitch": self.pitch, "requantizer": self.requantizer}
        return Code("portable/products.finish", name=f"finish_{self.tile.pixels}x{self.pitch}", **facts)

    def with_outputs(self, code: Code, cycles: float, size: float, channels: int, chip: Chip) -> Routine:
        """Adds the cost of requantising in C, which is written out for so many channels."""
        each, pixels = self.requantizer.cycles(chip), self.tile.pixels
        cycles += self.filters * (3 * each.load + pixels * (each.output + 4 * (self.gathering.slices > 1)))
        size += pixels * channels * bytes_of(chip).output * (1 if self.requantizer.is_fused else 2)
        return Routine(code, tuple(self.parameters), cycles, size)


def multiply(scheme: Scheme, chip: Chip) -> Routine:
    """One call for the full tiles of filters, and perhaps one for a last tile of fewer."""
    tile, slices, prices, sizes = scheme.tile, scheme.gathering.slices, chip.prices, bytes_of(chip)
    last, full_pixels, unroll = scheme.filters % tile.channels, scheme.gathering.pixels, table_of(chip).sizes.unroll
    if chip.flash.wait_states and chip.flash.code_cache_bytes:
        unroll = min(unroll, chip.flash.code_cache_bytes // _BYTES_PER_MULTIPLICATION)
    cycles, size, calls = 0.0, 0.0, []
    for channels, first, count in (tile.channels, 0, scheme.filters - last), (last, scheme.filters - last, last):
        if count:
            part = replace(tile, channels=channels)
            # The last filters and the last pixels are little of the work, and get less code.
            halvings = (first > 0) + (tile.pixels < full_pixels) + (2 * tile.pixels < full_pixels)
            body, passes, rest = _loop(part, max(1, unroll >> halvings))
            calls.append(_call(scheme, replace(part, steps=rest), body, passes, first, count))
            own = 80 + _products(part, sizes, body + rest) + channels * (_excess(tile, sizes) + 14) * tile.has_excess
            waits = loop_waits(chip, own + channels * tile.pixels * sizes.output)
            waits += max(0, passes - 1) * loop_waits(chip, _products(part, sizes, body))
            around = waits + prices.of(step=channels * (tile.pixels + 1), loop=1 + passes)
            each_tile = around + _products(part, cycles_of(chip), tile.steps)
            cycles += slices * (ENTRY_STEPS * prices.step + count / channels * each_tile)
            size += own
    if tile.has_excess:
        cycles += slices * scheme.filters * prices.of(load=1, step=2, loop=1)
        cycles += scheme.excess_entries * (_excess(tile, cycles_of(chip)) + prices.loop)
    parameters = scheme.parameters
    if slices > 1:
        parameters[2:4] = "uint32_t *sums", "int32_t count"
    facts = {"parameters": ", ".join(parameters), "calls": tuple(calls), "has_excess": tile.has_excess}
    code = Code("portable/products.in_turn", name=tile.name(scheme.filters), **facts)
    return scheme.with_outputs(code, cycles, size, tile.channels + last, chip)


def _loop(tile: LaneTile, multiplications: int) -> tuple[int, int, int]:
    """The steps in the body of the loop, its passes, and the steps after it. A shorter body may leave none of those."""
    rounds = ceil_div(multiplications, 2 * tile.round_steps * tile.channels * len(tile.lanes))
    most = 1 << (rounds - 1).bit_length()  # A power of two suits most layers, which then share the code.
    divisor = largest_divisor(tile.rounds, most)
    body = tile.round_steps * (divisor if 2 * divisor >= most else min(most, tile.rounds // 2))
    return (body, *divmod(tile.steps, body)) if tile.rounds > most else (0, 0, tile.steps)


def _call(
    scheme: Scheme, rest: LaneTile, body: int, passes: int, first: int, count: int
) -> tuple[Code, tuple[str, ...]]:
    """The function and the arguments for `count` filters from `first` on. `rest` has the steps after the loop."""
    name = f"{rest.pixels}_pixels_by_{rest.channels}_filters"
    if scheme.gathering.slices > 1:
        code = Code("portable/products.accumulate", name=f"accumulate_{name}", products=rest, body=body)
        arguments = ["columns", "weights", "sums", "count"]
    else:
        requantizer = scheme.requantizer.shared
        facts = {"products": rest, "body": body, "requantizer": requantizer}
        code = Code("portable/products.multiply", name=f"multiply_{name}", **facts)
        steps = {"weights": 2 * scheme.tile.steps, "channels": 3, "output": 1}
        arguments = ["columns", *(f"{name} + {first * step}" if first else name for name, step in steps.items())]
        arguments += [str(count), *[str(scheme.pitch)] * (rest.pixels > 1)]
        arguments += [str(scheme.requantizer.stage.zero_point)] * requantizer.takes_zero_point
    return code, (*arguments, *[str(passes)] * bool(body), *["excess"] * rest.has_excess)


def _products(tile: LaneTile, each: Measures, steps: int) -> float:
    """What so many steps of a tile take."""
    lanes = len(tile.lanes)
    tap = (lanes + tile.channels) * each.load + lanes * tile.channels * each.multiply_add
    return 2 * steps * tap + replace(tile, steps=steps).rounds * tile.channels * (tile.pixels // 2) * 3 * each.step


def _excess(tile: LaneTile, each: Measures) -> float:
    """What one excess weight takes."""
    lanes = len(tile.lanes)
    return (2 + lanes) * each.load + lanes * each.multiply_add + (4 + 3 * (tile.pixels // 2)) * each.step
