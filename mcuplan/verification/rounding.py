"""Where in a model floats are rounded, so that a correct build may differ from the reference."""

from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ops.movement import Movement

_STEP_FUNCTIONS = ("FLOOR", "CEIL", "ROUND", "SIGN", "FLOOR_DIV", "FLOOR_MOD")


def rounded_tensors(graph: Graph) -> list[Tensor]:
    """The operands and results of float arithmetic."""
    tensors = (tensor for each in filter(_rounds, graph.operators) for tensor in _floats((*each.inputs, *each.outputs)))
    return [tensor for tensor in dict.fromkeys(tensors) if tensor.count and not tensor.variable]


def has_steps_after_rounding(graph: Graph) -> bool:
    """Whether the last bit of a rounded float can change a later result by a whole step, as in QUANTIZE."""
    inexact: set[Tensor] = set()
    for operator in graph.operators:
        is_inexact = bool(operator.subgraphs) or operator.is_stateful or not inexact.isdisjoint(operator.inputs)
        if is_inexact and any(map(_is_step_function, operator.walk())):
            return True
        if is_inexact or _rounds(operator):
            inexact.update(operator.outputs)
    return False


def _rounds(operator: Operator) -> bool:
    """Conversions and moves are exact with any compiler."""
    return bool(_floats(operator.inputs) and _floats(operator.outputs)) and not isinstance(operator, Movement)


def _is_step_function(operator: Operator) -> bool:
    if operator.subgraphs or not _floats(operator.inputs):
        return False
    gives_integers = any(tensor.dtype.kind in "biu" for tensor in operator.outputs)
    return gives_integers or operator.variant == "hybrid" or operator.kind in _STEP_FUNCTIONS


def _floats(tensors: tuple[Tensor, ...]) -> list[Tensor]:
    return [tensor for tensor in tensors if tensor.type == "float32" and not tensor.is_constant]
