"""Lets any kernel of a sliding window read a ring in the state. The row contract has rings, so it needs no new C."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mcuplan.ir.arguments import FirstRow, Read, RingRows, Struct, TurningRow, Window, Write
from mcuplan.ir.candidate import PLAIN_C, Candidate
from mcuplan.ir.problems.ring import RingWindows
from mcuplan.kernels.kernel import Kernel, register
from mcuplan.kernels.offers import offered


@register
class RingKernel(Kernel[RingWindows]):
    name = "ring"
    solves = RingWindows

    def candidates(self) -> Iterator[Candidate]:
        problem = self.problem
        choice = offered(problem.unrolled, replace(self.chip, longest_call=None))  # No kernel may cut the rows.
        assert choice, "plain C takes any sliding window"
        layers = choice.candidates
        # A tile of more rows than a run has would never be filled.
        if any(layer.grain <= problem.rows and layer.kernel_name != PLAIN_C for layer in layers):
            layers = [layer for layer in layers if layer.grain <= problem.rows]
        for layer in layers:
            assert layer.rows == problem.unrolled.geometry.y.output and not layer.ordered
            yield replace(
                layer,
                arguments=self._on_ring(layer.arguments),
                rows=problem.rows,
                grain=min(layer.grain, problem.rows),
                multiplies=layer.multiplies // layer.rows * problem.rows,
            )

    def _on_ring(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        problem, unrolled = self.problem, self.problem.unrolled

        def on_ring(argument: object) -> object:
            match argument:
                case Read(unrolled.input, access):
                    assert isinstance(access, Window)
                    first = np.zeros(problem.rows, int)
                    return Read(problem.ring, Window(problem.slots, first, first + problem.slots))
                case Write(unrolled.output):
                    return replace(argument, tensor=problem.output)
                case RingRows():
                    return RingRows(problem.ring)
                case FirstRow():
                    return TurningRow(problem.position)
                case Struct(type, fields):
                    return Struct(type, self._on_ring(fields))
            return argument

        return {name: on_ring(each) for name, each in arguments.items()}
