"""What the tiled convolution and the tiled depthwise convolution share."""

from functools import cached_property

import numpy as np

from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Argument, Constant
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.common import as_ordinary, shape_name
from mcuplan.kernels.kernel import Kernel, only_if
from mcuplan.kernels.tiled.outputs import Outputs
from mcuplan.kernels.windows import padding_row, ring_arguments


class TiledKernel(Kernel[Contraction]):
    solves = Contraction
    defers = True

    def __init__(self, problem: Contraction, chip: Chip) -> None:
        super().__init__(as_ordinary(problem), chip)
        self.geometry = problem.geometry

    @cached_property
    def outputs(self) -> Outputs:
        return Outputs(self.problem)

    @only_if
    def filter_is_constant(self) -> bool:
        """The weights and the bias are constant."""
        return self.problem.is_constant

    @only_if
    def padding_adds_nothing(self) -> bool:
        """The weights of a padded layer are finite."""
        return not self.geometry.is_padded or bool(np.isfinite(self.problem.weights).all())

    @only_if
    def totals_are_exact(self) -> bool:
        """A hybrid filter whose input has a zero point has fewer than 2^17 weights for each output."""
        return not self.outputs.zero_point_varies or self.outputs.weights.shape[1] < 2**17

    def window_arguments(self) -> dict[str, Argument]:
        return ring_arguments(self.problem, self.problem.window)

    def padding(self, length: int) -> Constant:
        return padding_row(self.problem.input, length, self.problem.input.zero_point)


def code_name(problem: Contraction) -> str:
    """Such as "int16_depthwise_3x3_25x5x64" or "hybrid_pointwise_64_to_12"."""
    geometry, type = problem.geometry, str(problem).split()[0]
    if geometry.is_pointwise and not problem.is_depthwise:
        return f"{type}_pointwise_{geometry.input_channels}_to_{geometry.output_channels}"
    return f"{type}_{'depthwise' if problem.is_depthwise else 'convolve'}_{shape_name(geometry)}"
