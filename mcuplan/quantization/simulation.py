"""Runs a float graph on many samples at once, either exactly or with its tensors rounded as integers would be."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mcuplan.errors import UnsupportedModelError
from mcuplan.ir.graph import Array, Graph, Operator, Tensor
from mcuplan.ir.grids import Grid
from mcuplan.ops.control import ControlFlow, If
from mcuplan.ops.elementwise import Elementwise
from mcuplan.ops.lstm import Lstm
from mcuplan.quantization.formulas import elementwise_function, evaluation_of, logistic

_MOST_ROUNDS = 100_000
_INTERPOLATED = ("EXP", "GELU", "LOG", "RSQRT")
"""In 16 bits, the runtimes draw straight lines between 513 points of these functions."""


@dataclass(frozen=True)
class Examples:
    """The values that a graph needs from outside: its inputs, and the outputs of operators that cannot be simulated.

    The state that each sample starts from is among the latter, so that all samples can run at once.
    """

    values: Mapping[Tensor, Array]
    is_sequence: bool = False
    """Whether each sample follows the one before it in time."""

    def __len__(self) -> int:
        return max(map(len, self.values.values()))

    def __getitem__(self, samples: slice) -> "Examples":
        return Examples({tensor: each[samples] for tensor, each in self.values.items()}, self.is_sequence)

    def at_most(self, count: int) -> "Examples":
        """Picks samples from all over, so that a set which is sorted by class keeps every class."""
        return self[:count] if self.is_sequence else self[:: -(-len(self) // count)]


@dataclass(frozen=True)
class Hooks:
    """How a simulation departs from the float graph, and who looks on."""

    grid: Callable[[Operator | None, Tensor], Grid | None] = lambda operator, tensor: None
    """The grid on which an operator reads or writes a tensor. No operator means an input or output of a graph."""
    constants: Mapping[Tensor, Array] = field(default_factory=dict)
    """Other values for some constants."""
    watch: Callable[[Operator | None, Tensor, Array], None] = lambda operator, tensor, values: None
    """It sees each value that is written, also in each round of a loop."""


def can_simulate(operator: Operator) -> bool:
    if isinstance(operator, ControlFlow):
        inner = [each for graph in operator.subgraphs for each in graph.operators]
        return not operator.is_stateful and all(map(can_simulate, inner))
    return operator.variant == "float32" if isinstance(operator, Lstm) else evaluation_of(operator) is not None


class Simulation:
    """One run of a graph, an operator at a time. A value is dropped after its last reader, unless it is `kept`."""

    def __init__(
        self, graph: Graph, examples: Examples, hooks: Hooks | None = None, kept: Sequence[Tensor] = ()
    ) -> None:
        self._graph, self._examples, self._hooks = graph, examples, hooks or Hooks()
        self._values: dict[Tensor, tuple[Array, Grid | None]] = {}
        self._last_readers = {tensor: operator for operator in graph.operators for tensor in operator.inputs}
        self._kept = {*graph.outputs, *kept}
        for tensor in graph.inputs:
            self._write(None, tensor, examples.values[tensor])

    def __contains__(self, tensor: Tensor) -> bool:
        return tensor in self._values

    def read(self, tensor: Tensor, reader: Operator | None = None) -> Array:
        values, written_on = self._values.get(tensor) or (self._hooks.constants.get(tensor, tensor.value)[None], None)
        grid = self._hooks.grid(reader, tensor)
        return grid.snapped(values) if grid and grid != written_on else values

    def step(self, operator: Operator) -> None:
        if operator.outputs and operator.output in self._examples.values:
            results = [self._examples.values[tensor] for tensor in operator.outputs]
        else:
            with np.errstate(all="ignore"):
                results = self._results(operator) if operator.outputs else []
        for tensor, values in zip(operator.outputs, results, strict=True):
            self._write(operator, tensor, values)
        for tensor in operator.inputs:
            if self._last_readers[tensor] is operator and tensor not in self._kept:
                self._values.pop(tensor, None)

    def finish(self) -> "Simulation":
        for operator in self._graph.operators:
            self.step(operator)
        return self

    def _write(self, writer: Operator | None, tensor: Tensor, values: Array) -> Array:
        samples = values.size // tensor.count if tensor.count else 1
        values = np.asarray(values, tensor.dtype).reshape(samples, *tensor.shape) if tensor.count else _empty(tensor)
        if grid := self._hooks.grid(writer, tensor):
            values = grid.snapped(values)
        self._hooks.watch(writer, tensor, values)
        self._values[tensor] = values, grid
        return values

    def _results(self, operator: Operator) -> list[Array]:
        if isinstance(operator, Lstm):
            return [self._lstm(operator)]
        values = [self.read(tensor, operator) for tensor in operator.inputs]
        if isinstance(operator, ControlFlow):
            return self._branch(operator, values) if isinstance(operator, If) else self._loop(operator, values)
        if isinstance(operator, Elementwise) and operator.kind in _INTERPOLATED:
            grid, function = self._hooks.grid(operator, operator.input), elementwise_function(operator)
            if grid and grid.bits == 16 and function:
                points = np.linspace(-32768, 32768, 513) * grid.scale
                # Below zero, a root or a logarithm gives what it gives at zero.
                table = function(points.clip(grid.scale / 2) if operator.kind in ("LOG", "RSQRT") else points)
                return [np.interp(values[0], points, table)]
        evaluation = evaluation_of(operator)
        assert evaluation
        results = evaluation(operator, values)
        return results if isinstance(results, list) else [results]

    def _call(self, graph: Graph, arguments: Sequence[Array]) -> list[Array]:
        run = Simulation(graph, Examples(dict(zip(graph.inputs, arguments, strict=True))), self._hooks).finish()
        return [run.read(tensor) for tensor in graph.outputs]

    def _branch(self, operator: Operator, values: Sequence[Array]) -> list[Array]:
        samples = max(map(len, values))
        is_true = np.broadcast_to(values[0].ravel(), samples)
        results = [np.empty((samples, *tensor.shape), tensor.dtype) for tensor in operator.outputs]
        for branch, takes_it in zip(operator.subgraphs, (is_true, ~is_true), strict=True):
            if takes_it.any():
                _merge(results, takes_it, self._call(branch, _selected(values[1:], takes_it)))
        return results

    def _loop(self, operator: Operator, values: list[Array]) -> list[Array]:
        condition, body = operator.subgraphs
        for _ in range(_MOST_ROUNDS):
            goes_on = self._call(condition, values)[0].ravel()
            if not goes_on.any():
                return values
            if goes_on.all():
                values = self._call(body, values)
            else:
                values = [np.broadcast_to(each, (len(goes_on), *each.shape[1:])).copy() for each in values]
                _merge(values, goes_on, self._call(body, _selected(values, goes_on)))
        raise UnsupportedModelError(f"{operator} has not ended after {_MOST_ROUNDS:,} rounds on these samples")

    def _lstm(self, lstm: Lstm) -> Array:
        input = self.read(lstm.input, lstm)
        by_time = input if lstm.time_major else input.swapaxes(1, 2)
        # It runs on [lane, step, batch, depth]. Samples that follow each other form one long lane.
        lanes = by_time.reshape(1, -1, *by_time.shape[2:]) if self._examples.is_sequence else by_time
        outputs = np.stack(list(self._lstm_steps(lstm, lanes)), axis=1).reshape(*by_time.shape[:3], lstm.units)
        return outputs if lstm.time_major else outputs.swapaxes(1, 2)

    def _lstm_steps(self, lstm: Lstm, lanes: Array) -> Iterator[Array]:
        def joined(tensors: Sequence[Tensor]) -> Array:
            return np.concatenate([self.read(tensor, lstm)[0] for tensor in tensors])

        of_input, of_hidden, bias = joined(lstm.weights[:4]), joined(lstm.weights[4:]), joined(lstm.biases)
        shape, clip = (len(lanes), lstm.batch, lstm.units), lstm.cell_clip or np.inf
        hidden = cell = np.zeros(shape, np.float32)
        for vector in lanes.swapaxes(0, 1):
            enter, forget, new, show = np.split(vector @ of_input.T + hidden @ of_hidden.T + bias, 4, axis=-1)
            cell = (logistic(forget) * cell + logistic(enter) * np.tanh(new)).clip(-clip, clip)
            cell = self._write(lstm, lstm.cell, cell).reshape(shape)
            hidden = self._write(lstm, lstm.hidden, logistic(show) * np.tanh(cell)).reshape(shape)
            yield hidden


def _empty(tensor: Tensor) -> Array:
    return np.zeros((1, *tensor.shape), tensor.dtype)


def _selected(values: Sequence[Array], samples: Array) -> list[Array]:
    return [each[samples] if len(each) > 1 else each for each in values]


def _merge(results: Sequence[Array], samples: Array, values: Sequence[Array]) -> None:
    for result, each in zip(results, values, strict=True):
        result[samples] = each.reshape(len(each), *result.shape[1:])
