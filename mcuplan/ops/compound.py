"""Operators that no model format has, but that can be spelt out in operators which .tflite files do have."""

from collections.abc import Sequence

from mcuplan.ir.graph import Operator


class Compound(Operator):
    """It is compiled as one operator, and written to a .tflite file as its `parts`."""

    def parts(self) -> Sequence[Operator]:
        """The operators that compute its outputs from its inputs, in the order in which they run."""
        raise NotImplementedError
