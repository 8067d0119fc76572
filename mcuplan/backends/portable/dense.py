"""An int8 dense layer with one row. Each weight is used once, so packing the input would gain nothing.

Where there are registers for it, the weights are the lanes of lanes.py instead: a word holds four channels' weights.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from mcuplan.backends.portable.excess import Rounds, rounds_for
from mcuplan.backends.portable.lanes import BOTH_LIFTS, LIFT
from mcuplan.backends.portable.measures import ENTRY_STEPS, bytes_of, loop_waits
from mcuplan.backends.portable.outputs import Requantizer, channel_records
from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.arguments import Constant, Packing, c_type
from mcuplan.ir.graph import Array
from mcuplan.kernels.common import padded
from mcuplan.kernels.kernel import table_of
from mcuplan.kernels.product import ProductKernel
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.sizes import Measures
from mcuplan.kernels.tiles import Tiles

_SMALL_LAYER = 8192
"""With fewer weights, writing out several rounds would add a tenth to a layer's flash, and save 3% of its time."""


@dataclass(frozen=True)
class DenseLoops:
    """What templates/backends/portable/dense.c.j2 needs to know of a layer."""

    depth: int
    channels: int
    width: int
    """The channels of a full tile."""
    unroll: int
    loads_ahead: bool
    type: str
    """As which the weights are loaded."""
    round: int
    """The taps of a round, or 0 if the weights are loaded one by one."""
    has_excess: bool
    lift = BOTH_LIFTS

    def block(self, width: int) -> int:
        """The inputs in one pass of a tile's loop."""
        if self.round:
            is_small = self.channels * self.depth < _SMALL_LAYER
            return self.round if is_small else max(self.round, self.unroll // self.width)
        return max(1, self.unroll // width)

    def products(self, each: Measures, width: int, inputs: int) -> float:
        if self.round:
            words, lanes = ceil_div(width, 4), 2 * (width // 4) + min(2, width % 4)
            rounds = ceil_div(inputs, self.round) * (each.multiply_add + 3 * lanes * each.step)
            return rounds + inputs * ((1 + words) * each.load + lanes * each.multiply_add + (1 + 3 * words) * each.step)
        # Unlike an input's, an unsigned weight's load needs no register for its offset.
        return inputs * (each.load + width * (each.multiply_add + each.load * (1 if self.type == "int8" else 2 / 3)))


class ScalarDense(ProductKernel):
    name = "scalar dense"

    def applies(self) -> bool:
        return super().applies() and self.geometry.is_one_vector

    def ways(self) -> Iterator[Tiles]:
        sizes, weights = table_of(self.chip).sizes, self.problem.weights_by_channel
        yield self._way(Rounds(weights, 2), "int8" if sizes.loads_signed_bytes else "uint8")
        # The last word of each input is filled up, which must not take much flash.
        if sizes.longest_round > 2 and -len(weights) % 4 <= len(weights) // 16:
            yield from (self._way(rounds, "uint32") for rounds in rounds_for(weights, sizes.longest_round))

    def _way(self, rounds: Rounds, type: str) -> Tiles:
        sizes, (count, depth), in_words = table_of(self.chip).sizes, rounds.weights.shape, type == "uint32"
        tiles = sizes.dense_channels, sizes.unroll, sizes.loads_ahead
        layer = DenseLoops(depth, count, *tiles, type, rounds.taps * in_words, rounds.entries > 0)
        requantizer, records = channel_records(self.problem, self.chip, LIFT * ceil_div(depth, rounds.taps) * in_words)
        bias, factors = records[:, 0], records[:, 1:]
        is_per_tensor = bool((factors == factors[0]).all())
        parameters = ["const int8_t *input", "int8_t *restrict output", f"const {c_type(type)} *weights"]
        parameters += ["const int32_t *bias", "const int32_t *factors", *["const uint8_t *excess"] * layer.has_excess]
        routine = Routine.in_c(
            "portable/dense.dense",
            f"dense_{depth}_to_{count}",
            parameters,
            *self._cost(layer, rounds.entries, requantizer),
            layer=layer,
            is_per_tensor=is_per_tensor,
            requantizer=requantizer,
        )
        packing = Packing(round_up(count, np.dtype(type).itemsize) * depth, partial(_packed, rounds, layer))
        data = {"weights": packing, "bias": bias, "factors": factors[0] if is_per_tensor else factors}
        operands = {name: Constant(name, each) for name, each in data.items()} | rounds.operands
        return Tiles(pixels=1, routines=lambda _: [routine], operands=operands)

    def _cost(self, layer: DenseLoops, excess_entries: int, requantizer: Requantizer) -> tuple[float, float]:
        """The cycles of one row, and the bytes of code."""
        chip, prices, depth = self.chip, self.chip.prices, layer.depth

        def tile(each: Measures, width: int, inputs: int) -> float:
            testing = layer.has_excess * (each.load + 4 * each.step)
            return layer.products(each, width, inputs) + width * (each.output + 3 * each.load + testing)

        # Unsigned weights take one more pass over the input, for its sum.
        summing = depth * prices.of(load=1, step=1, loop=1) * (layer.type == "uint8")
        cycles = (
            ENTRY_STEPS * prices.step + summing + excess_entries * prices.of(load=3, step=2, multiply_add=1, loop=1)
        )
        size, each = 60.0, requantizer.cycles(chip)
        if chip.target.backend.has_few_registers:  # Unlike a larger tile's, these few sums need no moves in and out.
            each = each._replace(multiply_add=each.multiply_add - 1)
        full, rest = divmod(layer.channels, layer.width)
        for width, times in (layer.width, full), (rest, 1):
            if width and times:
                block = layer.block(width)
                own = tile(bytes_of(chip), width, min(depth, block + depth % block))
                each_pass = prices.of(step=1, loop=1) + loop_waits(chip, layer.products(bytes_of(chip), width, block))
                cycles += times * (tile(each, width, depth) + depth // block * each_pass + loop_waits(chip, own))
                size += own
        return cycles, size


def _packed(rounds: Rounds, layer: DenseLoops) -> Array:
    """[tile, input, channel]. The unsigned types have 128 added to each weight."""
    type = np.dtype(layer.type)
    weights = padded(rounds.kept, type.itemsize)
    packed = np.concatenate(
        [tile.T.ravel() for tile in np.split(weights, range(layer.width, len(weights), layer.width))]
    )
    return packed if type.kind == "i" else (packed ^ -128).view(type.newbyteorder("<"))
