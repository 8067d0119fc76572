"""How far a layer has got through each of its operands, in bytes, once it has done a number of rows."""

from dataclasses import dataclass

import numpy as np

from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Read, Window, Write
from mcuplan.ir.graph import Array
from mcuplan.ir.program import Layer
from mcuplan.schedule.storage import Program, Storage

MOST_CALLS = 256
"""A layer is cut into about this many calls at most, which keeps the schedule's tables small."""


@dataclass(frozen=True, eq=False)
class OperandCursor:
    """A layer's progress through one operand. Both arrays are indexed by the number of the layer's rows that are done.

    For an unpadded 3x3 filter on input rows of 10 bytes, `reached` starts 0, 30, 40 and `passed` starts 0, 10, 20.
    """

    storage: Storage
    is_write: bool
    row_bytes: int
    """The size of one row. It is 0, and the arrays are empty, if a call may touch any byte of the storage."""
    reached: Array
    """The end of the bytes touched so far."""
    passed: Array
    """The start of the bytes that will still be touched."""


def row_bytes(operand: Read | Write, layer: Layer) -> int:
    rows = operand.access.rows if isinstance(operand.access, Window) else layer.rows
    return operand.tensor.bytes // max(1, rows * layer.batch)


def cursors_of(layer: Layer, program: Program) -> list[OperandCursor]:
    return [_cursor(operand, layer, program) for operand in layer.operands]


def _cursor(operand: Read | Write, layer: Layer, program: Program) -> OperandCursor:
    storage, is_write = program.parts[operand.tensor].storage, isinstance(operand, Write)
    size = row_bytes(operand, layer)
    if operand.access == "whole" or layer.batch > 1 or not size or not program.spans(operand.tensor):
        return OperandCursor(storage, is_write, 0, np.zeros(0), np.zeros(0))
    if isinstance(operand.access, Window):
        reached, passed = np.append(0, operand.access.stop * size), np.append(operand.access.first * size, storage.size)
        return OperandCursor(storage, is_write, size, reached, passed)
    edges = np.arange(layer.rows + 1) * size
    return OperandCursor(storage, is_write, size, edges, edges)


def narrowest_band(layer: Layer, calls: int = MOST_CALLS) -> int:
    """The fewest rows for one call: a multiple of the layer's grain, and enough to finish in that many calls."""
    grains = ceil_div(layer.rows, calls * layer.grain)
    return max(1, min(layer.rows, grains * layer.grain))
