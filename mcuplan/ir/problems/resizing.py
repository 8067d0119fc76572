"""Sampling an image at places that are known at compile time."""

from dataclasses import dataclass

import numpy as np

from mcuplan.ir.arguments import Argument, Code, Constant, FirstRow, Read, RingRows, RowCount, Struct, Window, Write
from mcuplan.ir.candidate import KernelProblem
from mcuplan.ir.graph import Array, Tensor

ONE = 1 << 10
"""The value 1.0 in the shares of an int8 or int16 interpolation."""


@dataclass(frozen=True, eq=False)
class Resampling:
    input: Tensor
    output: Tensor
    input_size: tuple[int, int]
    """The height and the width."""
    rows: Array
    columns: Array
    """For each of the output's, the input's one or two that it reads."""

    def arguments(self, pixel: int) -> dict[str, Argument]:
        """Those of the kernels in templates/kernels/resize.c.j2. `pixel` is the step from one column to the next."""
        (input_height, input_width), height, width = self.input_size, len(self.rows), len(self.columns)
        sizes = {"height": height, "width": width, "input_width": input_width, "pixel": pixel}
        return {
            "input": Read(self.input, Window(input_height, self.rows[:, 0], self.rows[:, -1] + 1)),
            "output": Write(self.output, "rows"),
            "first": FirstRow(),
            "rows": RowCount(),
            "image": Struct(Code("resize.resizing"), {**sizes, "ring_rows": RingRows(self.input)}),
            "sources": Constant("sources", np.concatenate([self.rows, self.columns * pixel])),
        }


@dataclass(frozen=True, eq=False)
class Interpolation(Resampling, KernelProblem):
    shares: Array
    """Of the second input, for each row and then for each column."""

    def __str__(self) -> str:
        return f"{self.input.type} bilinear interpolation"
