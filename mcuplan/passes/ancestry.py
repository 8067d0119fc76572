"""Ties helper tensors to the tensors of the file whose values they hold, so that verification can compare them.

An ONNX convolution becomes a channels-last one and a TRANSPOSE. Only the latter's output is a value of the file, and
that is the very tensor which `cancel_transposes` removes.
"""

from mcuplan.ir.graph import Graph, Tensor
from mcuplan.ops.rearrange import Transpose
from mcuplan.passes.derived import in_file, reshaped, transposed
from mcuplan.passes.shuffles import inverse


def tie_to_file(graph: Graph) -> Graph:
    """Makes each helper that is only shuffled into a tensor of the file a `Derived` of that tensor."""
    tied: dict[Tensor, Tensor] = {}
    written = graph.writers()
    for operator in reversed(graph.operators):
        if operator.kind not in ("TRANSPOSE", "RESHAPE"):
            continue
        helper, result = operator.input, tied.get(operator.output, operator.output)
        if helper not in written or in_file(helper).origin or not in_file(result).origin:
            continue
        if helper.variable or helper.quantization != result.quantization:
            continue
        if not isinstance(operator, Transpose):
            tied[helper] = reshaped(result, helper.shape)
        elif operator.inputs[1].is_constant:
            tied[helper] = transposed(result, inverse(tuple(operator.axes)))
    return graph.substituted(tied)
