"""Custom operators, which run only if the user binds them to a C function."""

from collections.abc import Iterator, Sequence

import numpy as np

from mcuplan.errors import UnsupportedModelError
from mcuplan.ir.arguments import Code, Constant, Read, Write
from mcuplan.ir.candidate import Candidate, Context
from mcuplan.ir.graph import Operator, Shape, Tensor

TENSOR_LIST_PREFIX = "FlexTensorList"
"""How the names of TensorFlow's operators on lists start. `passes.tensor_lists` replaces them."""


class Custom(Operator):
    name: str
    settings: bytes
    """The operator's custom options, as the file has them."""
    function: str | None = None
    """The user's C function, once the operator is bound to one."""
    declared_inputs: tuple[Tensor, ...] = ()
    """The inputs as the file has them, before their shapes are inferred."""

    acts_beyond_outputs = True

    @property
    def is_stateful(self) -> bool:
        return self.function is not None  # What the user's function does is unknown.

    @property
    def open_outputs(self) -> list[Tensor]:
        """The outputs whose size the file does not fix. An open batch is taken to be that of the inputs."""
        pairs = list(zip(self.declared_inputs, self.inputs, strict=False))
        batches = {actual.shape[:1] for declared, actual in pairs if 0 in declared.unknown_axes}

        def is_open(tensor: Tensor) -> bool:
            follows_the_inputs = tensor.unknown_axes == (0,) and batches == {tensor.shape[:1]}
            return tensor.unknown_rank or (bool(tensor.unknown_axes) and not follows_the_inputs)

        return list(filter(is_open, self.outputs))

    def output_shapes(self) -> Sequence[Shape]:
        if self.open_outputs:
            raise UnsupportedModelError(
                f"the file leaves the shape of its output {self.open_outputs[0].name!r} open, so {self.function} could "
                f"write past its end: give the output_shapes of {self.name!r} with --custom-spec"
            )
        return [tensor.shape for tensor in self.outputs]

    def lower(self, context: Context) -> Iterator[Candidate]:
        sizes = np.array([tensor.bytes for tensor in (*self.inputs, *self.outputs)], np.int32)
        yield Candidate(
            Code("custom.call", function=self.function, inputs=len(self.inputs), outputs=len(self.outputs)),
            {
                **{f"input_{i}": Read(tensor) for i, tensor in enumerate(self.inputs)},
                **{f"output_{i}": Write(tensor) for i, tensor in enumerate(self.outputs)},
                "bytes": Constant("bytes", sizes),
                "options": Constant("options", np.frombuffer(self.settings, np.uint8)),
                "option_bytes": len(self.settings),
            },
            fallible=True,
        )
