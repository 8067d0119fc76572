"""Operators that are inserted into the tables of a .tflite file before a reference runtime gets it.

Most of them keep a runtime's arithmetic from overflowing. They only clamp values that saturate the result anyway.
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from circle_schema import circle

from mcuplan.ir.graph import Array

_CODES, _TYPES = circle.BuiltinOperator.BuiltinOperator, circle.TensorType.TensorType
_SATURATING_STEPS = 1 << 17
_MOST_BROADCAST_AXES = 5


def multiply(root: Any, subgraph: Any, index: int, factors: Array) -> None:
    """Makes the readers of a tensor read its product with the factors."""
    if readers := [operator for operator in subgraph.operators if index in operator.inputs]:
        before = _Inserter(root, subgraph, readers[0])
        product = before.add("MUL", [index, before.constant(factors.astype(np.float32))], "MulOptions")
        for operator in readers:
            operator.inputs = [product if each == index else each for each in operator.inputs]


def prevent_overflows(root: Any) -> None:
    for subgraph in root.subgraphs:
        for operator in list(subgraph.operators or ()):
            code = root.operatorCodes[operator.opcodeIndex]
            guard = _GUARDS.get(max(code.builtinCode, code.deprecatedBuiltinCode))
            if guard and operator.inputs is not None and operator.outputs is not None:
                first, *others = operator.inputs
                operator.inputs = [guard(_Inserter(root, subgraph, operator), operator, first), *others]


def _bounded_floats(before: "_Inserter", operator: Any, index: int) -> int:
    """Both runtimes convert to int32 before they saturate, which is undefined for infinity, NaN and huge values."""
    scales, input = _scales(before.tensors[operator.outputs[0]]), before.tensors[index]
    if input.type != _TYPES.FLOAT32 or not scales or len(numbers_in(input.shape)) > _MOST_BROADCAST_AXES:
        return index
    most = np.array(min(_SATURATING_STEPS * max(scales), 1e38), np.float32)
    return before.add("MINIMUM", [before.add("MAXIMUM", [index, before.constant(-most)]), before.constant(most)])


def _bounded_differences(before: "_Inserter", operator: Any, index: int) -> int:
    """An int16 SOFTMAX shifts each distance from the maximum left, which overflows where a step is 5 or more.

    Its table of exponentials ends at a distance of 10, so there two steps give the same result as any more.
    """
    input = before.tensors[index]
    beta = operator.builtinOptions.beta if operator.builtinOptions else 0
    if input.type != _TYPES.INT16 or max(_scales(input), default=0) * beta <= 5:
        return index
    values = before.add("CAST", [index], type=_TYPES.FLOAT32, quantization=None)
    last_axis, kept = (
        before.constant(np.array([len(numbers_in(input.shape)) - 1], np.int32)),
        [*numbers_in(input.shape)[:-1], 1],
    )
    largest = before.add("REDUCE_MAX", [values, last_axis], "ReducerOptions", shape=kept, shapeSignature=None)
    before.last.builtinOptions.keepDims = True
    lowest = before.add("ADD", [largest, before.constant(np.array(-2, np.float32))], "AddOptions")
    bounded = before.add("MAXIMUM", [values, lowest])
    return before.add("CAST", [bounded], type=input.type, quantization=input.quantization)


_GUARDS = {_CODES.QUANTIZE: _bounded_floats, _CODES.SOFTMAX: _bounded_differences}


class _Inserter:
    """Adds operators to a subgraph, just before the given one."""

    def __init__(self, root: Any, subgraph: Any, operator: Any) -> None:
        self._root, self._operators, self._before = root, subgraph.operators, operator
        self.tensors = subgraph.tensors

    @property
    def last(self) -> Any:
        return self._operators[self._operators.index(self._before) - 1]

    def constant(self, values: Array) -> int:
        tensor, data = circle.Tensor.TensorT(), circle.Buffer.BufferT()
        data.data = np.frombuffer(values.tobytes(), np.uint8)
        tensor.type, tensor.shape = getattr(_TYPES, values.dtype.name.upper()), list(values.shape)
        tensor.buffer = len(self._root.buffers)
        self._root.buffers.append(data)
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def add(self, kind: str, inputs: Sequence[int], options: str | None = None, **changes: Any) -> int:
        """Returns the index of its output, which is like its first input but for `changes`."""
        output, operator = copy.copy(self.tensors[inputs[0]]), circle.Operator.OperatorT()
        vars(output).update(changes, buffer=0, isVariable=False)
        self.tensors.append(output)
        operator.opcodeIndex = self._code(getattr(_CODES, kind))
        operator.inputs, operator.outputs = list(inputs), [len(self.tensors) - 1]
        if options:
            operator.builtinOptionsType = getattr(circle.BuiltinOptions.BuiltinOptions, options)
            operator.builtinOptions = getattr(getattr(circle, options), f"{options}T")()
        self._operators.insert(self._operators.index(self._before), operator)
        return len(self.tensors) - 1

    def _code(self, number: int) -> int:
        code = circle.OperatorCode.OperatorCodeT()
        code.builtinCode = code.deprecatedBuiltinCode = number
        self._root.operatorCodes.append(code)
        return len(self._root.operatorCodes) - 1


def _scales(tensor: Any) -> list[float]:
    scales = tensor.quantization and tensor.quantization.scale
    return [] if scales is None else [float(scale) for scale in scales]


def numbers_in(vector: Any) -> list[int]:
    """The integers in a table's vector, which may be absent."""
    return [] if vector is None else [int(number) for number in vector]
