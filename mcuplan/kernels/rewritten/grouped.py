"""A grouped convolution is an ordinary one whose weights are 0 outside each channel's group."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mcuplan.ir.candidate import Candidate
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.kernel import Kernel, only_if, register
from mcuplan.kernels.rewritten.ordinary import fastest_and_leanest

MOST_GROUPS = 8
"""The weights grow by as many times, and so does the work."""


@register
class GroupedAsOrdinary(Kernel[Contraction]):
    name = "groups joined"
    solves = Contraction

    def applies(self) -> bool:
        return not self.problem.simplified.is_depthwise and self.problem.groups > 1

    @only_if
    def zeros_add_nothing(self) -> bool:
        """The filter is constant, and has integer weights. A float 0 would let a NaN into other groups."""
        return self.problem.is_constant and self.problem.input.type != "float32"

    @only_if
    def groups_are_few(self) -> bool:
        """There are at most 8 groups."""
        return self.problem.groups <= MOST_GROUPS

    def candidates(self) -> Iterator[Candidate]:
        problem, groups = self.problem, self.problem.groups
        channels, *taps, depth = problem.weights.shape
        weights = np.full((channels, *taps, groups, depth), problem.weight_zero_point, problem.weights.dtype)
        weights[np.arange(channels), :, :, np.arange(channels) // (channels // groups)] = problem.weights
        ordinary = replace(problem, weights=weights.reshape(channels, *taps, -1))
        for layer in dict.fromkeys(fastest_and_leanest(ordinary, self.chip, problem.geometry.y.output)):
            name = f"{self.name} on {layer.kernel_name}"
            yield replace(layer, kernel_name=name, multiplies=problem.multiplies, in_place=False)
