"""Where in a model floats are rounded, so that a correct build may differ from the reference."""

from collections.abc import Callable, Container

from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ops.compound import Compound
from mcuplan.ops.movement import Movement

_STEP_FUNCTIONS = ("FLOOR", "CEIL", "ROUND", "SIGN", "FLOOR_DIV", "FLOOR_MOD")


def rounded_tensors(graph: Graph, is_known: Callable[[Tensor], bool]) -> list[Tensor]:
    """The operands and results of float arithmetic. For one that the reference lacks, the floats that it comes from."""
    rounded = {tensor for each in filter(_rounds, graph.operators) for tensor in _floats((*each.inputs, *each.outputs))}
    for operator in reversed(graph.operators):
        if any(tensor in rounded and not is_known(tensor) for tensor in operator.outputs):
            rounded.update(_floats(operator.inputs))
    tensors = (tensor for tensor in dict.fromkeys((*graph.inputs, *graph.writers())) if tensor in rounded)
    return [tensor for tensor in tensors if is_known(tensor) and tensor.count and not tensor.variable]


def fused_results(graph: Graph, compared: Container[Tensor]) -> set[Tensor]:
    """The tensors that are several roundings away from the last one that is `compared`.

    That includes the result of a hybrid recurrent layer, which quantises its own rounded state at each time step.
    """
    unseen: set[Tensor] = set()
    fused: set[Tensor] = set()
    for operator in graph.operators:
        is_later = not unseen.isdisjoint(operator.inputs)
        has_stages = isinstance(operator, Compound) or (operator.is_stateful and operator.variant == "hybrid")
        if has_stages or (is_later and (_rounds(operator) or not fused.isdisjoint(operator.inputs))):
            fused.update(operator.outputs)
        if is_later or _rounds(operator):
            unseen.update(tensor for tensor in operator.outputs if tensor not in compared)
    return fused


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
