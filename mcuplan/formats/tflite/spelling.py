"""Spells out what a graph can say and a .tflite file cannot: such as compound operators and absorbed padding."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mcuplan.ir.graph import OMITTED, Graph, Operator, Quantization, Tensor, constant
from mcuplan.ops.composer import Composer
from mcuplan.ops.compound import Compound
from mcuplan.ops.convolution import Conv2D, DepthwiseConv2D
from mcuplan.ops.functions import Unary
from mcuplan.ops.registry import make_operator
from mcuplan.ops.reshape import Reshape
from mcuplan.ops.variables import AssignVariable, CallOnce, ReadVariable, VariableHandle
from mcuplan.ops.windows import Windowed

_NO_PADDING = ((0, 0), (0, 0))
_ERF_POLYNOMIAL = 1.5896328e-07, -5.9857411e-06, 8.9712875e-05, -6.2572028e-04, -1.8438294e-04, 0.10276548, 1.1283797
"""A fit, with the highest power first."""


def resource_names(graphs: Sequence[Graph]) -> dict[Tensor, str]:
    """A different name for each variable that operators read or assign without a handle."""
    users = (each for graph in graphs for each in graph.walk() if isinstance(each, ReadVariable | AssignVariable))
    variables = dict.fromkeys(each.input for each in users if each.input.variable)
    is_unique = len({variable.name for variable in variables}) == len(variables)
    return {variable: variable.name if is_unique else f"{i}/{variable.name}" for i, variable in enumerate(variables)}


def initialiser(resources: Mapping[Tensor, str]) -> CallOnce:
    """The operator that gives the variables their first values. LiteRT cannot read one that was never assigned."""

    def assignment(variable: Tensor) -> Operator:
        value = np.full(variable.shape, variable.zero_point, variable.dtype) if variable.data is None else variable.data
        first = constant(f"first {variable.name}", value, variable.quantization)
        return AssignVariable(kind="ASSIGN_VARIABLE", inputs=(variable, first), outputs=())

    body = Graph((), (), tuple(map(assignment, resources)))
    return CallOnce(kind="CALL_ONCE", inputs=(), outputs=(), subgraphs=(body,))


def spelt_out(operator: Operator, resources: Mapping[Tensor, str]) -> Iterator[Operator]:
    """The operators of a .tflite file that do the same. For most, that is the operator itself."""
    match operator:
        case Compound():
            parts = operator.parts()
        case Windowed() if operator.extra_padding != _NO_PADDING:
            parts = _padded_first(operator)
        case Conv2D() | DepthwiseConv2D() if operator.bias is OMITTED:  # LiteRT's convolutions need a bias.
            parts = [replace(operator, inputs=(*operator.inputs[:2], _zero_bias(operator)))]
        case Unary(kind="ERF"):
            parts = _as_tanh(operator)
        case Reshape() if operator.inputs[1] is OMITTED:
            shape = constant("shape", np.array(operator.requested_shape, np.int32))
            parts = [replace(operator, inputs=(operator.input, shape))]
        case ReadVariable() | AssignVariable() if operator.input in resources:
            name = resources[operator.input]
            handle = Tensor(name, "resource", ())
            opening = VariableHandle(kind="VAR_HANDLE", inputs=(), outputs=(handle,), shared_name=name)
            parts = [opening, operator.substituted({operator.input: handle})]
        case _:
            yield operator
            return
    for part in parts:
        yield from spelt_out(part, resources)


def _padded_first(operator: Windowed) -> list[Operator]:
    image, amounts = operator.input, np.array([(0, 0), *operator.extra_padding, (0, 0)], np.int32)
    shape = tuple((image.shape + amounts.sum(axis=1)).tolist())
    padded = Tensor(f"{image.name} padded", image.type, shape, image.quantization)
    if operator.neutral_value == image.zero_point:
        kind, filler = "PAD", OMITTED
    else:
        kind, filler = "PADV2", constant("filler", np.array(operator.neutral_value, image.dtype), image.quantization)
    pad = make_operator(kind, [image, constant("amounts", amounts), filler], [padded])
    return [pad, replace(operator, inputs=(padded, *operator.inputs[1:]), extra_padding=_NO_PADDING)]


def _as_tanh(erf: Operator) -> list[Operator]:
    """erf(x) is tanh(x * a polynomial of x * x), to within 1e-7. From 4 on, it is 1 in float32."""
    new = Composer(erf)
    x = new.add("MAXIMUM", new.add("MINIMUM", erf.input, 4.0), -4.0)
    square = new.add("SQUARE", x)
    total = new.add("MUL", square, _ERF_POLYNOMIAL[0])
    for coefficient in _ERF_POLYNOMIAL[1:-1]:
        total = new.add("MUL", new.add("ADD", total, coefficient), square)
    new.add("TANH", new.add("MUL", new.add("ADD", total, _ERF_POLYNOMIAL[-1]), x))
    return new.finished()


def _zero_bias(operator: Conv2D | DepthwiseConv2D) -> Tensor:
    if not operator.is_quantized:
        return constant("bias", np.zeros(operator.channels, np.float32))
    quantization = Quantization.symmetric(operator.input.scale * operator.weight_scales)
    return constant("bias", np.zeros(operator.channels, operator.sum_type), quantization)
