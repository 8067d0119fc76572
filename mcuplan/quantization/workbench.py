"""Takes the graphs that quantising makes through the rest of mcuplan: to a file, to a plan, and to C that runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mcuplan.embedding.limits import store_limits
from mcuplan.formats.samples import Samples
from mcuplan.formats.tflite.graphs import ModelReader
from mcuplan.formats.tflite.schema import Schema
from mcuplan.formats.tflite.writer import write_tflite
from mcuplan.ir.graph import Array, Graph, Model, Signature, Tensor
from mcuplan.ir.grids import Grid
from mcuplan.ops.tables import real
from mcuplan.options import Options
from mcuplan.planning import make_plan
from mcuplan.plans import Plan
from mcuplan.quantization.simulation import Examples, can_simulate
from mcuplan.verification.running import execute


def on_host(options: Options) -> Options:
    """Keeps only the options that decide what the model computes."""
    names = "signature", "input_shape", "outputs", "feedback", "rounding", "custom", "custom_spec"
    return Options(name="net", **{name: getattr(options, name) for name in names})


@dataclass(frozen=True)
class Workbench:
    path: Path
    """What messages call the models."""
    signature: Signature
    feedback: Sequence[tuple[int, int]]
    """The positions of each output that is fed back, and of the input that it becomes."""
    user_options: Options
    is_sequence: bool

    @property
    def options(self) -> Options:
        """The options for the new models, which are already cut and sized."""
        pairs = [f"{source}:{target}" for source, target in self.feedback]
        return replace(self.user_options, signature=None, input_shape=(), outputs=(), feedback=pairs)

    def model(self, graph: Graph) -> Model:
        """The graph written to a file and read back, so that every figure is that of the file which the user gets."""
        signatures = [replace(self.signature, subgraph=0)] if self.signature.key else []
        content = store_limits(write_tflite([graph], signatures).content, self.user_options)
        reader = ModelReader(content, Schema("tflite"))
        return Model(self.path, "tflite", content, reader.graphs(), reader.signatures())

    def plan(self, graph: Graph, options: Options | None = None) -> Plan:
        """Plans the graph, by default for the user's target, and within the limits."""
        return make_plan(self.model(graph), options or self.options)

    def host_plan(self, graph: Graph) -> Plan:
        return self.plan(graph, on_host(self.options))

    def fed(self, inputs: Sequence[Tensor]) -> dict[int, Tensor]:
        """The inputs that samples give, by position."""
        return {n: tensor for n, tensor in enumerate(inputs) if all(n != target for _, target in self.feedback)}

    def run(self, plan: Plan, samples: Samples) -> Sequence[Array]:
        """Runs the generated C, and returns what it stores. Float samples are quantised for an integer input."""
        inputs = self.fed(plan.inputs).values()

        def stored(values: Array, tensor: Tensor) -> Array:
            return values if values.dtype == tensor.dtype else Grid.of(tensor).stored(values)

        converted = replace(samples, read=lambda size: (list(map(stored, each, inputs)) for each in samples.read(size)))
        return execute(plan, converted, is_fresh=not self.is_sequence)

    def examples(self, graph: Graph, given: Sequence[Array]) -> Examples:
        """Adds to the samples what only the float model's own C can tell: its state, and what NumPy cannot compute."""
        values = dict(zip(self.fed(graph.inputs).values(), given, strict=True))
        recorded = [tensor for each in graph.operators if not can_simulate(each) for tensor in each.outputs]
        if recorded or self.feedback:
            outputs = (*graph.outputs, *(tensor for tensor in recorded if tensor not in graph.outputs))
            found = dict(
                zip(outputs, self.run(self.host_plan(replace(graph, outputs=outputs)), Samples.of(given)), strict=True)
            )
            values |= {tensor: found[tensor] for tensor in recorded}
            for source, target in self.feedback:
                results, state = found[graph.outputs[source]], graph.inputs[target]
                values[state] = np.zeros((len(results), *state.shape), state.dtype)
                if self.is_sequence:
                    values[state][1:] = results[:-1].reshape(-1, *state.shape)
        return Examples(values, self.is_sequence)


def in_reals(stored: Array, tensor: Tensor) -> Array:
    return real(stored, tensor) if tensor.quantization else stored
