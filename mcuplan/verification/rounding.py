"""Where in a model floats are rounded, so that a correct build may differ from the reference."""

from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ops.movement import Movement
from mcuplan.passes.derived import in_file
from mcuplan.plans import Plan

_STEP_FUNCTIONS = ("FLOOR", "CEIL", "ROUND", "SIGN", "FLOOR_DIV", "FLOOR_MOD")


def rounded_tensors(plan: Plan) -> list[Tensor]:
    """The operands and results of float arithmetic, as the file has them."""
    subgraphs = [signature.subgraph for signature in plan.signatures]
    rounding = filter(_rounds, plan.graph.operators)
    tensors = (in_file(tensor) for each in rounding for tensor in _floats((*each.inputs, *each.outputs)))
    by_origin = {tensor.origin: tensor for tensor in tensors if tensor.count and not tensor.variable}
    return [tensor for origin, tensor in by_origin.items() if origin and origin[0] in subgraphs]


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
