"""What all tuned kernels with a sliding window share: they find their input through a table of row pointers.

For each output row, `find_rows` in templates/kernels/rows.c.j2 fills the table with the input row under each tap. A tap
outside the image gets a row of padding in flash, so the inner loops need not know of the top and the bottom.
"""

from typing import TypeVar

import numpy as np

from mcuplan.ir.arguments import Argument, Constant, FirstRow, Read, RingRows, RowCount, Window
from mcuplan.ir.graph import Tensor
from mcuplan.ir.problems import Contraction, Geometry, Pooling
from mcuplan.kernels.kernel import Kernel, only_if
from mcuplan.targets import InstructionSet

MOST_POINTERS = 96
"""The longest table of row pointers, which lies on the stack."""

Windowed = TypeVar("Windowed", Contraction, Pooling)


def ring_arguments(problem: Contraction | Pooling, window: Window) -> dict[str, Argument]:
    """The arguments of `signature` in rows.c.j2."""
    images: dict[str, Argument] = {"ring": Read(problem.input, window), "output": problem.write}
    return images | {"first_row": FirstRow(), "rows": RowCount(), "ring_rows": RingRows(problem.input)}


def padding_row(input: Tensor, length: int, fill: float) -> Constant:
    """Its length is rounded up to a power of two, so that most layers share one."""
    return Constant("padding", np.full(1 << (length - 1).bit_length(), fill, input.dtype))


class WindowedKernel(Kernel[Windowed]):
    @property
    def geometry(self) -> Geometry:
        return self.problem.geometry

    @only_if
    def row_table_fits_the_stack(self) -> bool:
        """The window is at most 96 rows high."""
        return self.geometry.y.taps <= MOST_POINTERS

    @only_if
    def row_offsets_fit(self) -> bool:
        """An input row with its padding is shorter than 2^30 elements."""
        x = self.geometry.x
        return (x.padding + x.output * x.stride + x.extent) * self.geometry.input_channels < 2**30

    def window_arguments(self, fill: float | None, segments: int = 1) -> dict[str, Argument]:
        """The `ring_arguments`, and a row of padding that holds `fill`. With None, such a row is NULL.

        Each row of the output image is `segments` of the layer's rows.
        """
        problem, geometry, whole = self.problem, self.geometry, self.geometry.window()
        window = Window(whole.rows, whole.first.repeat(segments), whole.stop.repeat(segments))
        arguments = ring_arguments(problem, window)
        if fill is not None:
            length = (geometry.x.input if geometry.y.is_padded else 1) * geometry.input_channels
            arguments["padding"] = padding_row(problem.input, length, fill)
        return arguments

    def row_table_cycles(self) -> int:
        """For one output row. Most kernels have one caller, so `ring_rows` is a constant and needs no division."""
        taps = self.geometry.y.taps
        return 10 + 16 * taps if self.chip.target.instruction_set is InstructionSet.THUMB1 else 4 + 11 * taps
