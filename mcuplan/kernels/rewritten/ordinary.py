"""Finds the candidates for an ordinary convolution that stands in for another contraction."""

from mcuplan.chips.chip import Chip
from mcuplan.ir.candidate import PLAIN_C, Candidate, Refusal
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.inner import candidates_for
from mcuplan.kernels.kernel import kernel_types
from mcuplan.kernels.sums import SumKernel


def fastest_and_leanest(problem: Contraction, chip: Chip, rows_per_call: int) -> tuple[Candidate, Candidate]:
    """The second needs no scratch and streams row by row, so that the layer takes no more RAM than in plain C."""
    layers = candidates_for(problem, chip)
    if problem.is_int8 and not any(layer.kernel_name != PLAIN_C and not layer.scratches for layer in layers):
        kinds = [
            kind for kind, _ in sorted(kernel_types(chip), key=lambda pair: pair[1]) if issubclass(kind, SumKernel)
        ]
        tiles = next(kernel for kind in kinds if (kernel := kind(problem, chip)).takes_sums).offer()
        layers += [] if isinstance(tiles, Refusal) else tiles
    layers.sort(key=lambda layer: layer.cost.cycles(rows_per_call))
    return layers[0], min(layers, key=lambda layer: (bool(layer.scratches), layer.grain))
