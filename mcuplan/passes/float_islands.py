"""Quantises floats before they are moved and stored, where every one of them ends in the same QUANTIZE anyway.

Converters keep the history of an int8 streaming model in a float variable: each run dequantises the newest rows,
appends them, and quantises the whole window again. Moving values commutes with quantising them, so this is exact.
"""

from collections.abc import Sequence
from dataclasses import replace

from mcuplan.ir.graph import OMITTED, Graph, Operator, Tensor, constant
from mcuplan.ops.concatenation import Joining
from mcuplan.ops.conversion import Dequantize, Quantize
from mcuplan.ops.reshape import Reshaping
from mcuplan.ops.scalings import has_one_scale
from mcuplan.ops.strided import Strided
from mcuplan.ops.variables import AssignVariable, ReadVariable
from mcuplan.passes.rewriting import connected, reshape


def quantize_before_moving(graph: Graph, *, owns_variables: bool) -> Graph:
    """`owns_variables` says that no other signature uses its variables."""
    movers = {operator for operator in graph.operators if _floats_moved_by(operator)}
    readers, writers = graph.readers(), graph.writers()
    nested = (operator for each in graph.operators for inner in each.subgraphs for operator in inner.walk())
    fixed = {*graph.outputs, *(tensor for operator in nested for tensor in operator.inputs)}
    grids: dict[Tensor, Tensor] = {}
    """For each float that is to be quantised, a tensor with the type and the scale that it gets."""
    for island in connected(_floats_moved_by(operator) for operator in graph.operators):
        exits = [reader for tensor in island for reader in readers.get(tensor, ()) if reader not in movers]
        entries = [writers.get(t) for t in island if not t.variable and writers.get(t) not in movers]
        variables = [tensor for tensor in island if tensor.variable]
        if not _quantize_alike(exits) or not fixed.isdisjoint(island):
            continue
        if owns_variables if variables else all(isinstance(entry, Dequantize) for entry in entries):
            grids |= dict.fromkeys(island, exits[0].output)
    return _rewritten(graph, movers, grids) if grids else graph


def _floats_moved_by(operator: Operator) -> list[Tensor]:
    """The float operands, other than constants, of an operator that does nothing but move them."""
    is_access = isinstance(operator, ReadVariable | AssignVariable)
    if not (is_access or (isinstance(operator, Strided | Reshaping | Joining) and not operator.is_stateful)):
        return []
    return [t for t in (*operator.inputs, *operator.outputs) if t.type == "float32" and not t.is_constant]


def _quantize_alike(operators: Sequence[Operator]) -> bool:
    if not all(
        isinstance(each, Quantize) and has_one_scale(each.output) and not each.is_stateful for each in operators
    ):
        return False
    return len({(each.output.type, each.output.quantization) for each in operators}) == 1


def _rewritten(graph: Graph, movers: set[Operator], grids: dict[Tensor, Tensor]) -> Graph:
    stored = {tensor: _quantized(tensor, like) for tensor, like in grids.items()}

    def entering(tensors: Sequence[Tensor]) -> list[Operator]:
        return [Quantize(kind="QUANTIZE", inputs=(t,), outputs=(stored[t],)) for t in tensors if t in stored]

    operators = entering(graph.inputs)
    for operator in graph.operators:
        if operator in movers and (like := grids.get(_floats_moved_by(operator)[0])):
            floats = (tensor for tensor in (*operator.inputs, *operator.outputs) if tensor.type == "float32")
            own = {t: stored.get(t) or _quantized(t, like) for t in floats if t is not OMITTED}
            operators.append(operator.substituted(own))
        elif isinstance(operator, Quantize) and operator.input in stored:
            operators.append(reshape(stored[operator.input], operator.output, operator))
        else:
            operators += [operator, *entering(operator.outputs)]
    return replace(graph, operators=tuple(operators))


def _quantized(tensor: Tensor, like: Tensor) -> Tensor:
    """A constant's values are quantised too, and so are the first values of a variable."""
    result = Tensor(tensor.name, like.type, tensor.shape, like.quantization, variable=tensor.variable)
    if tensor.data is None:
        return result
    return Quantize(kind="QUANTIZE", inputs=(constant(tensor.name, tensor.data),), outputs=(result,)).folded()[result]
