"""Keeps track of the integer tensors that stand in for the float ones of a quantised file."""

import math
from collections.abc import Sequence
from dataclasses import replace

from mcuplan.formats.onnx.builder import Builder
from mcuplan.formats.onnx.constants import single_value
from mcuplan.formats.onnx.grids import grid_of_constant, has_a_grid
from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ir.grids import Grid
from mcuplan.ops.activations import BOUNDS

MOVES = {
    *"RESHAPE TRANSPOSE SLICE STRIDED_SLICE SPLIT_V GATHER GATHER_ND TILE BROADCAST_TO PAD PADV2 MIRROR_PAD".split(),
    *"DEPTH_TO_SPACE SPACE_TO_DEPTH RESIZE_NEAREST_NEIGHBOR MAX_POOL_2D REDUCE_MAX REDUCE_MIN".split(),
}
"""Operators that only move or select the elements of their first input."""


def clamp_bounds(operator: Operator) -> tuple[float, float] | None:
    """The bounds to which the operator clamps its last input, or None if it does something else."""
    if operator.kind in ("MAXIMUM", "MINIMUM") and not operator.input.shape:
        bound = single_value(operator.input)
        return None if math.isnan(bound) else (bound, math.inf) if operator.kind == "MAXIMUM" else (-math.inf, bound)
    return BOUNDS.get(operator.kind)


class Twins:
    """A tensor's twin is an integer tensor that holds the same real values."""

    def __init__(self, graph: Graph) -> None:
        self.builder = Builder()
        self.found: dict[Tensor, Tensor] = {}
        self.absorbed: set[Operator] = set()
        """Operators with a constant operand, whose work an earlier one has already done."""
        self.targets: dict[Tensor, Grid | None] = {}
        """The grid to which each tensor is rounded before anything computes with it, if there is one."""
        self._readers, self._outputs = graph.readers(), set(graph.outputs)
        for operator in reversed(graph.operators):
            self.targets |= {tensor: self._target(tensor) for tensor in operator.outputs}

    def _target(self, tensor: Tensor) -> Grid | None:
        """Moves and clamps may lie on the way, since rounding before or after them gives the same integers."""

        def wanted_by(reader: Operator) -> Grid | None:
            if reader.kind == "QUANTIZE":
                return Grid.of(reader.output).as_type("int8") if has_a_grid(reader.output) else None
            passes_it_on = (reader.kind in MOVES and reader.input is tensor) or clamp_bounds(reader)
            return self.targets[reader.output] if passes_it_on and len(reader.outputs) == 1 else None

        grids = set(map(wanted_by, self._readers.get(tensor, [])))
        return grids.pop() if len(grids) == 1 and tensor not in self._outputs else None

    def only_reader(self, tensor: Tensor) -> Operator | None:
        readers = self._readers.get(tensor, [])
        return readers[0] if len(readers) == 1 and tensor not in self._outputs else None

    def of(self, tensor: Tensor) -> Tensor | None:
        if tensor not in self.found and (grid := grid_of_constant(tensor)):
            return grid.as_type("int8").nearest(tensor.name, tensor.value)
        return self.found.get(tensor, tensor if has_a_grid(tensor) else None)

    def on(self, grid: Grid, x: Tensor) -> Tensor:
        """A float or a quantised tensor, rounded to a grid."""
        if Grid.of(x) == grid:
            return x
        if x.is_constant:
            return grid.nearest(x.name, (x.value.astype(float) - x.zero_point) * x.scale)
        return self.builder.emit("QUANTIZE", [x], x.shape, grid.type, grid.quantization)

    def as_type(self, type: str, x: Tensor) -> Tensor:
        return self.on(Grid.of(x).as_type(type), x)

    def redo(self, operator: Operator, inputs: Sequence[Tensor], grid: Grid) -> list[Tensor]:
        """Emits the same operator with its first inputs replaced, and its results on this grid."""
        outputs = [self.builder.tensor(grid.type, each.shape, grid.quantization) for each in operator.outputs]
        operands = (*inputs, *operator.inputs[len(inputs) :])
        self.builder.append(replace(operator, inputs=operands, outputs=tuple(outputs)))
        return outputs
