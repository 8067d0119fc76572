"""Measures how much a change harms a graph's results, as noise relative to the signal."""

from collections.abc import Iterator

import numpy as np

from mcuplan.ir.graph import Array, Graph, Tensor
from mcuplan.ops.reshape import Reshaping
from mcuplan.ops.softmax import LogSoftmax, Softmax
from mcuplan.quantization.scores import may_be_scores, share_lost_to_ties, telling_bounds
from mcuplan.quantization.simulation import Examples, Hooks, Simulation, can_simulate

_FEWEST_SAMPLES, _MOST_SAMPLES = 8, 256
_VALUES_PER_RUN = 5_000_000
"""A search takes dozens of runs, so each uses only as many samples as make about this many values."""


def noise_share(exact: Array, actual: Array) -> float:
    """The power of the error, as a share of the power with which the exact values vary."""
    is_finite = np.isfinite(exact)
    exact, actual = (np.broadcast_to(each, exact.shape)[is_finite].astype(np.float64) for each in (exact, actual))
    if not exact.size:
        return 0.0
    signal = exact.var() or np.square(exact).mean() or 1.0
    return float(np.nan_to_num(np.square(actual - exact).mean() / signal, nan=1e6, posinf=1e6))


class Yardstick:
    """It looks at a classifier's scores before the softmax, which show harm long before a class changes."""

    def __init__(self, graph: Graph, examples: Examples) -> None:
        values = sum(tensor.count for operator in graph.walk() for tensor in operator.outputs)
        self._graph = graph
        self._examples = examples.at_most(min(max(_VALUES_PER_RUN // max(values, 1), _FEWEST_SAMPLES), _MOST_SAMPLES))
        self._betas = dict(_probes(graph))
        self._exact = self._run(Hooks())

    def loss(self, hooks: Hooks) -> float:
        """The noise of the worst of the tensors that leave the simulated part of the graph."""
        worst = 0.0
        for tensor, actual in self._run(hooks).items():
            exact = self._exact[tensor]
            if beta := self._betas[tensor]:
                clipped = np.clip(np.broadcast_arrays(exact, actual), *telling_bounds(exact, beta))
                exact, actual = clipped - clipped.mean(-1, keepdims=True)
            worst = max(worst, noise_share(exact, actual))
        return worst

    @property
    def sees_only_scores(self) -> bool:
        return all(beta or self._may_be_scores(tensor) for tensor, beta in self._betas.items())

    def ties(self, tensor: Tensor, step: float) -> float:
        """How often that step would change the class, if the tensor may be scores that no softmax follows."""
        if self._betas.get(tensor) != 0 or not self._may_be_scores(tensor):
            return 0
        return share_lost_to_ties(self._exact[tensor].reshape(-1, tensor.count), step)

    def _may_be_scores(self, tensor: Tensor) -> bool:
        return may_be_scores(self._graph, tensor, self._exact[tensor])

    def _run(self, hooks: Hooks) -> dict[Tensor, Array]:
        run = Simulation(self._graph, self._examples, hooks, kept=list(self._betas)).finish()
        return {tensor: run.read(tensor) for tensor in self._betas}


def _probes(graph: Graph) -> Iterator[tuple[Tensor, float]]:
    """The tensors to compare, each with the beta of the softmax that follows it, or 0 if none does."""
    writers = graph.writers()
    for tensor in graph.outputs:
        while (writer := writers.get(tensor)) and (isinstance(writer, Reshaping) or writer.kind == "ARG_MAX"):
            tensor = writer.input
        if isinstance(writer, Softmax | LogSoftmax):
            yield writer.input, writer.beta if isinstance(writer, Softmax) else 1
        else:
            yield tensor, 0
    for operator in graph.operators:
        if not can_simulate(operator):
            yield from ((t, 0) for t in operator.inputs if t.type == "float32" and t.data is None and not t.variable)
