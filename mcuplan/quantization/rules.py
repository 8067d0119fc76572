"""What the integer form of each operator demands, so that both LiteRT and TFLM accept it."""

from collections.abc import Iterator, Mapping, Sequence

from mcuplan.ir.graph import OMITTED, Operator, Tensor
from mcuplan.ir.grids import Grid
from mcuplan.ops.control import ControlFlow, If
from mcuplan.ops.gather import Gather
from mcuplan.ops.logic import Comparison, Select
from mcuplan.ops.lstm import Lstm
from mcuplan.ops.movement import Movement
from mcuplan.ops.pooling import PoolOperator
from mcuplan.ops.reduction import Extreme
from mcuplan.ops.registry import OPERATORS
from mcuplan.ops.variables import AssignVariable, ReadVariable
from mcuplan.quantization.layers import has_filters
from mcuplan.quantization.simulation import can_simulate

FLOAT = 32
"""The width of a tensor or an operator that stays in float. The others are 8 and 16."""

FIXED_GRIDS: Mapping[str, Mapping[int, Grid]] = {
    "LOGISTIC": {8: Grid("int8", 1 / 256, -128), 16: Grid("int16", 2**-15)},
    "SOFTMAX": {8: Grid("int8", 1 / 256, -128), 16: Grid("int16", 2**-15)},
    "TANH": {8: Grid("int8", 1 / 128), 16: Grid("int16", 2**-15)},
    "LOG_SOFTMAX": {8: Grid("int8", 1 / 16, 127)},
    "L2_NORMALIZATION": {8: Grid("int8", 1 / 128)},
}
"""The outputs whose grid the format prescribes, by width."""

_FEWER_WIDTHS: Mapping[str, tuple[int, ...]] = {
    **dict.fromkeys(("UNIDIRECTIONAL_SEQUENCE_LSTM", "REDUCE_MAX", "REDUCE_MIN", "FILL"), (8,)),
    **dict.fromkeys(("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"), (8,)),
    **dict.fromkeys(("CAST", "DIV", "FLOOR_DIV", "FLOOR_MOD", "REDUCE_PROD", "SCATTER_ND", "CUMSUM"), ()),
}
"""mcuplan compiles more types of these than are of use here. Either a runtime lacks the type, or the operator works on
stored values and ignores their scale, or it stops the run on a divisor that is stored as 0."""


def integer_widths(operator: Operator) -> Sequence[int]:
    """The widths in which the operator can compute, from the narrowest."""
    if isinstance(operator, ControlFlow):
        return 8, 16
    if not (can_simulate(operator) or isinstance(operator, ReadVariable | AssignVariable)):
        return ()
    if isinstance(operator, Gather) and not operator.indices.shape:
        return (8,)  # TFLM gathers no 16-bit values, but it slices them.
    types = OPERATORS[operator.kind].types
    return _FEWER_WIDTHS.get(operator.kind, [bits for bits in (8, 16) if f"int{bits}" in types])


def activations_of(operator: Operator) -> Sequence[Tensor]:
    """Its float operands and results, but for weights and biases."""
    inputs = operator.inputs
    if has_filters(operator):
        inputs = (operator.input,)
    elif isinstance(operator, Lstm):
        inputs = operator.input, operator.hidden, operator.cell
    return [t for t in (*inputs, *operator.outputs) if t.type == "float32" and t is not OMITTED]


def keeps_grid(operator: Operator) -> bool:
    """Whether it passes stored values on without rescaling them. TFLM's RELU6 does, whatever the file says."""
    classes = Movement | PoolOperator | Extreme | Select | ReadVariable | AssignVariable | ControlFlow
    return isinstance(operator, classes) or operator.kind in ("MAXIMUM", "MINIMUM", "RELU6")


def sharing_grids(operator: Operator) -> Iterator[Sequence[Tensor]]:
    """Sets of tensors that must have one grid."""
    if isinstance(operator, If):
        yield from zip(operator.arguments, *(branch.inputs for branch in operator.subgraphs), strict=True)
        yield from zip(operator.outputs, *(branch.outputs for branch in operator.subgraphs), strict=True)
    elif isinstance(operator, ControlFlow):
        condition, body = operator.subgraphs
        yield from zip(operator.inputs, operator.outputs, condition.inputs, body.inputs, body.outputs, strict=True)
    elif isinstance(operator, Lstm):
        yield operator.hidden, operator.output
    elif (keeps_grid(operator) or isinstance(operator, Comparison)) and integer_widths(operator):
        yield activations_of(operator)
