"""Finds the candidates for an ordinary convolution that stands in for another contraction."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from mcuplan.chips.chip import Chip
from mcuplan.ir.candidate import PLAIN_C, Candidate, Refusal
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.inner import candidates_for
from mcuplan.kernels.kernel import kernel_types
from mcuplan.kernels.sums import SumKernel


def ordinary_candidates(problem: Contraction, chip: Chip) -> list[Candidate]:
    """Where no tuned int8 kernel does without scratch, the tiles of the other types are added, which do."""
    chip = replace(chip, longest_call=None)  # The outer kernel calls whole rows, so none may be cut for a slice.
    layers = candidates_for(problem, chip)
    if problem.is_int8 and not any(layer.kernel_name != PLAIN_C and not layer.scratches for layer in layers):
        layers += tile_candidates(problem, chip)
    return layers


def tile_candidates(problem: Contraction, chip: Chip) -> list[Candidate]:
    """Those of the back end's tiles of sums, which take int8 too, but do not offer themselves for it."""
    nearest_first = sorted(kernel_types(chip), key=lambda pair: pair[1])
    kernels = (kind(problem, chip) for kind, _ in nearest_first if issubclass(kind, SumKernel))
    tiles = next((kernel.offer() for kernel in kernels if kernel.takes_sums), list[Candidate]())
    return [] if isinstance(tiles, Refusal) else tiles


def fastest_and_leanest(layers: Iterable[Candidate], rows_per_call: int) -> tuple[Candidate, Candidate]:
    """The second needs no scratch and streams row by row, so that the layer takes no more RAM than in plain C."""
    ranked = sorted(layers, key=lambda layer: layer.cost.cycles(rows_per_call))
    return ranked[0], min(ranked, key=lambda layer: (bool(layer.scratches), layer.grain))


def in_place_of(problem: Contraction, ordinary: Contraction, name: str, chip: Chip) -> Iterator[Candidate]:
    """The candidates of a convolution that gives the problem's whole output."""
    for layer in dict.fromkeys(fastest_and_leanest(ordinary_candidates(ordinary, chip), ordinary.geometry.y.output)):
        yield replace(
            layer, kernel_name=f"{name} on {layer.kernel_name}", multiplies=problem.multiplies, in_place=False
        )
