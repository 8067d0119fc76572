"""What the compact kernels share: their arguments, and a requantisation that takes 8 bytes for a channel, or 4."""

from collections.abc import Mapping

import numpy as np

from mcuplan.ir.arguments import Argument, Code, Constant, FirstRow, Read, RowCount, Struct
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Array
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.product import FilterKernel

SHIFT_BITS = 5
"""A channel's right shift lies in the lowest bits of its bias's word."""


class CompactKernel(FilterKernel):
    """Its loops take the geometry at run time, unlike those of `Strips` and `Tiles`."""

    is_tuned = False

    def applies(self) -> bool:
        return self.chip.saves_flash and super().applies()

    @only_if
    def scales_down(self) -> bool:
        """Every channel's sum is scaled by less than 1/2."""
        return bool((self.problem.requantization.right_shifts > 0).all())

    @only_if
    def bias_leaves_room(self) -> bool:
        """Every bias fits 27 bits, and every sum 30."""
        fits = np.abs(self.problem.bias.astype(np.int64)).max() < 2 ** (31 - SHIFT_BITS)
        return bool(fits and self.problem.largest_sums.max() < 2**29)

    @property
    def rounds_once(self) -> bool:
        return self.problem.requantization.rounds_once

    @property
    def output_cycles(self) -> float:
        """To requantise and store one sum."""
        return self.chip.prices.of(step=26, load=1, long_multiply_add=1)

    @property
    def window_operands(self) -> dict[str, Argument]:
        images: dict[str, Argument] = {
            "ring": Read(self.problem.input, self.problem.window),
            "output": self.problem.write,
        }
        return images | {"first_row": FirstRow(), "rows": RowCount()}

    def layer(
        self, code: Code, weights: Array, per_pixel: float, code_bytes: int, operands: Mapping[str, Argument]
    ) -> Candidate:
        problem, geometry, requantization = self.problem, self.geometry, self.problem.requantization
        is_per_tensor = not np.ptp(requantization.multipliers)
        multipliers = requantization.multipliers[:1] if is_per_tensor else requantization.multipliers
        channels = np.append(problem.bias.astype(np.int64) << SHIFT_BITS | requantization.right_shifts, multipliers)
        fields = {
            "pitch": problem.pixel_pitch,
            "input_zero_point": problem.input.zero_point,
            "output_zero_point": requantization.zero_point,
            "low": requantization.low,
            "high": requantization.high,
            "multiplier_step": int(not is_per_tensor),
        }
        arguments: dict[str, Argument] = {
            **operands,
            "layer": Struct(
                Code("compact/layer.compact_layer"), {"geometry": geometry.struct(problem.input), **fields}
            ),
            "weights": Constant("weights", weights.ravel().astype(np.int8)),
            "channels": Constant("channels", channels.astype(np.int32)),
        }
        constant_bytes = weights.size + 4 * channels.size
        waits = self.chip.flash_waits(constant_bytes) if constant_bytes > self.chip.flash.data_cache_bytes else 0
        per_pixel += waits + geometry.output_channels * self.output_cycles
        per_row = geometry.batch * (50 + geometry.x.output * per_pixel)
        cost = Cost(per_call=60 + self.chip.code_waits(code_bytes), per_row=per_row, code_bytes=code_bytes)
        return Candidate(
            code, arguments, geometry.y.output, batch=geometry.batch, multiplies=problem.multiplies, cost=cost
        )
