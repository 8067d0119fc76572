"""Turns a float graph, its grids and its rounded weights into a graph of integer operators."""

from dataclasses import replace

import numpy as np

from mcuplan.ir.graph import OMITTED, Graph, Operator, Quantization, Tensor, constant
from mcuplan.ir.grids import Grid
from mcuplan.ops.conversion import Dequantize, Quantize
from mcuplan.ops.lstm import Lstm
from mcuplan.ops.weighted import Weighted
from mcuplan.quantization import layers
from mcuplan.quantization.fitting import FittedWeights
from mcuplan.quantization.precision import Precision
from mcuplan.quantization.rules import FLOAT


def integer_graph(graph: Graph, precision: Precision, fitted: FittedWeights) -> Graph:
    return _Conversion(precision, fitted).graph(graph)


class _Conversion:
    def __init__(self, precision: Precision, fitted: FittedWeights) -> None:
        self._precision, self._fitted = precision, fitted
        self._forms: dict[Tensor, dict[Grid | None, Tensor]] = {}
        """Each tensor on each grid that something wants it on. The first form is the one that its writer gives."""
        self._weights: dict[Tensor, Tensor] = {}

    def graph(self, graph: Graph) -> Graph:
        operators: list[Operator] = []
        inputs = tuple(self._written(None, tensor) for tensor in graph.inputs)
        for operator in graph.operators:
            operands = tuple(self._read(operator, tensor, operators) for tensor in operator.inputs)
            results = tuple(self._written(operator, tensor) for tensor in operator.outputs)
            converted = replace(operator.with_subgraphs(self.graph), inputs=operands, outputs=results)
            has_weights = layers.weights_of(operator) and self._precision.width(operator) != FLOAT
            operators.append(self._with_integer_weights(converted) if has_weights else converted)
        outputs = tuple(self._read(None, tensor, operators) for tensor in graph.outputs)
        return Graph(inputs, outputs, tuple(operators))

    def _written(self, writer: Operator | None, tensor: Tensor) -> Tensor:
        grid = self._precision.grid(writer, tensor)
        self._forms[tensor] = {grid: _on_grid(tensor, grid)}
        return self._forms[tensor][grid]

    def _read(self, reader: Operator | None, tensor: Tensor, operators: list[Operator]) -> Tensor:
        """Appends a conversion to `operators` if the tensor is not yet on the reader's grid."""
        grid, forms = self._precision.grid(reader, tensor), self._forms.setdefault(tensor, {})
        if grid not in forms:
            # The runtimes start an LSTM's state at its zero point, but other variables need that as their first value.
            needs_zeros = tensor.variable and tensor.data is None and not isinstance(reader, Lstm)
            given = replace(tensor, data=np.zeros(tensor.shape, tensor.dtype)) if needs_zeros and grid else tensor
            source, forms[grid] = next(iter(forms.values()), None), _on_grid(given, grid)
            if source and not (tensor.is_constant or tensor.variable):
                cls, kind = (Quantize, "QUANTIZE") if grid else (Dequantize, "DEQUANTIZE")
                operators.append(cls(kind=kind, inputs=(source,), outputs=(forms[grid],)))
        return forms[grid]

    def _with_integer_weights(self, layer: Operator) -> Operator:
        """The layer's activations are integers already."""
        if isinstance(layer, Lstm):
            weights = [self._rounded(layer, each, axis=None) for each in layer.weights]
            biases = [self._bias(*pair, layer.input) for pair in zip(layer.biases, weights, strict=False)]
            inputs = (layer.input, *weights, *layer.inputs[9:12], *biases, *layer.inputs[16:])
            # LiteRT wants five tensors for intermediate results, and takes the hidden state's grid from the last.
            unused = [Tensor("gate", "int16", (0,), Quantization((2**-12,), (0,))) for _ in range(4)]
            hidden = Tensor("hidden", "int8", (0,), layer.hidden.quantization)
            return replace(layer, inputs=inputs, intermediates=(*unused, hidden))
        assert isinstance(layer, Weighted)
        filters = self._rounded(layer, layer.weights, layer.channel_axis)
        return layer.substituted({layer.weights: filters, layer.bias: self._bias(layer.bias, filters, layer.input)})

    def _rounded(self, layer: Operator, weights: Tensor, axis: int | None) -> Tensor:
        """Without an axis, all channels have the same scale."""
        if weights not in self._weights:
            steps, scales = self._fitted.rounded[weights]
            values = np.ascontiguousarray(layers.as_weights(layer, steps, weights), np.int8)
            quantization = Quantization.symmetric(scales.ravel()[: 1 if axis is None else None], axis or 0)
            self._weights[weights] = constant(weights.name, values, quantization)
        return self._weights[weights]

    def _bias(self, bias: Tensor, weights: Tensor, input: Tensor) -> Tensor:
        assert weights.quantization
        quantization = Quantization.symmetric(input.scale * np.array(weights.quantization.scales))
        type, largest = ("int32", 2**30) if input.type == "int8" else ("int64", 2**46)
        steps = np.rint(self._fitted.real.get(bias, bias.value) / np.array(quantization.scales))
        return constant(bias.name, steps.clip(-largest, largest).astype(type), quantization)


def _on_grid(tensor: Tensor, grid: Grid | None) -> Tensor:
    if grid is None or tensor is OMITTED:
        return tensor
    data = None if tensor.data is None else grid.stored(tensor.data)
    return Tensor(tensor.name, grid.type, tensor.shape, grid.quantization, data, tensor.variable)
