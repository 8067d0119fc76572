"""onnxruntime as the reference for an ONNX file. A tensor that has an origin is the ONNX value of its name."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from mcuplan.errors import UnsupportedModelError
from mcuplan.ir.graph import Array, Graph, Tensor
from mcuplan.ops.movement import Movement
from mcuplan.passes.derived import Values, in_file
from mcuplan.plans import Plan
from mcuplan.toolchain.tools import WHEELS
from mcuplan.verification.child import RefusedError, run_reference
from mcuplan.verification.disagreements import Steps
from mcuplan.verification.runtime import Runtime, stacked

_UINT8_OFFSET = 128
"""The reader holds a uint8 value as an int8 that is this much lower."""


class OnnxRuntime(Runtime):
    runtime = "onnxruntime"
    clamps_infinities = False

    def __init__(self, plan: Plan, timeout: float) -> None:
        super().__init__(timeout)
        WHEELS[self.name].require()
        from mcuplan.verification.onnx_probe import OnnxProbe  # The onnx package is slow to import.

        self._probe = OnnxProbe(plan.model.content)
        self._examples: dict[str, Array] = {}
        """For each value that was handed over so far, one with the type and the shape that it has in ONNX."""

    def expect(self, plan: Plan, given: Values, wanted: Sequence[Tensor]) -> dict[Tensor, Array]:
        try:
            return self._compute(plan, {}, given, wanted)
        except RefusedError as error:
            raise UnsupportedModelError(
                f"{plan.model.path}: onnxruntime cannot run this model ({error}); give its outputs with --against "
                "Y.npz, or check the lowered graph with --against tflm"
            ) from None

    def rounding_steps(self, plan: Plan, given: Iterable[Tensor]) -> Steps:
        return quantized_results(plan.graph, {tensor for tensor in given if self._knows(plan, tensor)})

    def rounding_note(self, plan: Plan, steps: Steps) -> str:
        return (
            "the code rounds halves away from zero and scales in fixed point, so each quantised node was allowed one "
            "step from onnxruntime, on the inputs that it got. Such steps can add up over the whole model"
        )

    def _run(self, plan: Plan, factors: Values, given: Values, wanted: Sequence[Tensor]) -> Values:
        count = max(map(len, given.values()), default=1)
        for tensor in map(in_file, plan.graph.inputs):
            self._examples[tensor.name] = np.zeros(tensor.shape, self._probe.input_types.get(tensor.name, tensor.dtype))
        if unknown := list({tensor.name for tensor in (*given, *factors)} - self._examples.keys()):
            inputs = {t.name: self._as_in_onnx(t, given[t][:1]) for t in given if t.name in self._probe.input_types}
            self._examples |= zip(unknown, self._session(inputs, 1, unknown, {})[0], strict=True)

        names = list(dict.fromkeys(tensor.name for tensor in wanted))
        inputs = {tensor.name: self._as_in_onnx(tensor, values) for tensor, values in given.items()}
        errors = {
            tensor.name: values.reshape(example.shape)
            for tensor, values in factors.items()
            if (example := self._examples[tensor.name]).dtype == np.float32
        }
        found = dict(zip(names, zip(*self._session(inputs, count, names, errors), strict=True), strict=True))
        return {tensor: _as_in_code(tensor, stacked(tensor, found[tensor.name])) for tensor in wanted}

    def _session(
        self, inputs: Mapping[str, Array], count: int, names: Sequence[str], factors: Mapping[str, Array]
    ) -> list[list[Array]]:
        content = self._probe.cut({name: self._examples[name] for name in inputs}, names, factors)
        samples = [[np.array(values[sample]) for values in inputs.values()] for sample in range(count)]
        return run_reference(self.name, content, samples, len(names), 0, self.timeout)

    def _as_in_onnx(self, tensor: Tensor, values: Array) -> Array:
        example = self._examples[tensor.name]
        if example.size != tensor.count:
            raise RefusedError(f"it gives {tensor.name!r} {example.size:,} elements instead of {tensor.count:,}")
        if (tensor.type, example.dtype.name) == ("int8", "uint8"):
            values = values.astype(np.int16) + _UINT8_OFFSET
        return values.astype(example.dtype).reshape(len(values), *example.shape)


def quantized_results(graph: Graph, given: Collection[Tensor] = ()) -> Steps:
    """One step for each integer that is rounded from a real number, and for each copy of it.

    Where the file leaves a quantised layer's result in float, the code rounds it to int16 all the same. A float that
    comes from such an integer, which onnxruntime cannot be `given`, may be off by the size of its step.
    """
    steps: Steps = {}
    for operator in graph.operators:
        if not (isinstance(operator, Movement) and steps.keys().isdisjoint(operator.inputs)):
            steps |= {tensor: (1, operator.kind) for tensor in operator.outputs if tensor.quantization}
        hidden = [steps[each][0] * (each.scale or 1) for each in operator.inputs if each in steps and each not in given]
        steps |= {each: (sum(hidden), operator.kind) for each in operator.outputs if hidden and each.dtype.kind == "f"}
    return steps


def _as_in_code(tensor: Tensor, values: Array) -> Array:
    if (tensor.type, values.dtype.name) == ("int8", "uint8"):
        values = values.astype(np.int16) - _UINT8_OFFSET
    return values.astype(tensor.dtype)
