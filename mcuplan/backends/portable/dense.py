"""An int8 dense layer with one row. Each weight is used once, so packing the input would gain nothing."""

from collections.abc import Iterator

import numpy as np

from mcuplan.backends.portable.measures import ENTRY_STEPS, bytes_of, cycles_of
from mcuplan.backends.portable.outputs import channel_records
from mcuplan.ir.arguments import Constant, c_type
from mcuplan.kernels.kernel import table_of
from mcuplan.kernels.product import ProductKernel
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.sizes import Measures
from mcuplan.kernels.tiles import Tiles


class ScalarDense(ProductKernel):
    name = "scalar dense"

    def applies(self) -> bool:
        return super().applies() and self.geometry.is_one_vector

    def ways(self) -> Iterator[Tiles]:
        sizes, weights = table_of(self.chip).sizes, self.problem.centred_weights
        (count, depth), width = weights.shape, sizes.dense_channels
        packed = np.concatenate([weights[first : first + width].T.ravel() for first in range(0, count, width)])
        packed = packed.astype(np.int8) if sizes.loads_signed_bytes else (packed + 128).astype(np.uint8)
        requantizer, records = channel_records(self.problem, self.chip)
        bias, factors = records[:, 0], records[:, 1:]
        is_per_tensor = bool((factors == factors[0]).all())
        parameters = ["const int8_t *input", "int8_t *restrict output", f"const {c_type(packed.dtype.name)} *weights"]
        routine = Routine.in_c(
            "portable/dense.dense",
            f"dense_{depth}_to_{count}",
            [*parameters, "const int32_t *bias", "const int32_t *factors"],
            *self._cost(count, depth),
            depth=depth,
            channels=count,
            width=width,
            unroll=sizes.unroll,
            ahead=width if sizes.loads_ahead else 1,
            type=packed.dtype.name,
            is_per_tensor=is_per_tensor,
            requantizer=requantizer,
        )
        data = {"weights": packed, "bias": bias, "factors": factors[0] if is_per_tensor else factors}
        operands = {name: Constant(name, each) for name, each in data.items()}
        yield Tiles(pixels=1, routines=lambda _: [routine], operands=operands)

    def _cost(self, count: int, depth: int) -> tuple[float, float]:
        """The cycles of one row, and the bytes of code."""
        chip, sizes = self.chip, table_of(self.chip).sizes

        def tile(each: Measures, width: int, inputs: int) -> float:
            # Unlike an input's, an unsigned weight's load needs no register for its offset.
            per_weight = each.multiply_add + each.load * (1 if sizes.loads_signed_bytes else 2 / 3)
            return inputs * (each.load + width * per_weight) + width * (each.output + 3 * each.load)

        # Unsigned weights take one more pass over the input, for its sum.
        summing = 0 if sizes.loads_signed_bytes else depth * chip.prices.of(load=1, step=1, loop=1)
        cycles, size = ENTRY_STEPS * chip.prices.step + summing, 60.0
        each = cycles_of(chip)
        if chip.target.backend.has_few_registers:  # Unlike a larger tile's, these few sums need no moves in and out.
            each = each._replace(multiply_add=each.multiply_add - 1)
        full, rest = divmod(count, sizes.dense_channels)
        for width, times in (sizes.dense_channels, full), (rest, 1):
            if width and times:
                block = max(1, sizes.unroll // width)
                cycles += times * (tile(each, width, depth) + depth // block * chip.prices.of(step=1, loop=1))
                size += tile(bytes_of(chip), width, min(depth, block + depth % block))
        return cycles, size
