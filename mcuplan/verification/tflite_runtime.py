"""TFLM and LiteRT as references: on the model's own file, or on the graph that mcuplan made of it."""

from collections.abc import Iterable, Sequence

import numpy as np

from mcuplan.errors import UnsupportedModelError, UsageError, naming
from mcuplan.formats.tflite.graphs import needs_own_runtime
from mcuplan.formats.tflite.tables import refusing_damage
from mcuplan.ir.graph import Array, Tensor
from mcuplan.passes.derived import Values, in_file
from mcuplan.plans import Plan
from mcuplan.toolchain.tools import WHEELS
from mcuplan.verification.child import RefusedError, run_reference
from mcuplan.verification.disagreements import Steps, rounding_steps, tflm_fault
from mcuplan.verification.probe import TfliteFile, probe
from mcuplan.verification.runtime import TITLES, Runtime, port_tensors, stacked

_ON_TRUST = (
    "so the reference runs the graph as mcuplan lowered it. To check that lowering too, give the outputs of the "
    "original model with --against Y.npz"
)


class TfliteRuntime(Runtime):
    """Starts as the runtime that was asked for, and turns to LiteRT where TFLM is of no use.

    Where neither can run the file, as with any ONNX file, they get the lowered graph instead. That checks all that
    follows the passes, but it takes the reader and the passes on trust.
    """

    def __init__(self, wish: str | None, plan: Plan, timeout: float) -> None:
        super().__init__(timeout)
        self._wish = wish
        self._written: tuple[Plan, TfliteFile] | None = None
        self._refusal: str | None = None
        if len({signature.subgraph for signature in plan.signatures}) < len(plan.signatures):
            raise UsageError("two of these signatures are the same subgraph under different names: verify one of them")
        if is_foreign := plan.model.format != "onnx" and needs_own_runtime(plan.model):
            self.notes.append(f"neither TFLM nor LiteRT reads this file rightly, {_ON_TRUST}")
        self._start(plan, is_lowered=is_foreign or plan.model.format == "onnx")

    def expect(self, plan: Plan, given: Values, wanted: Sequence[Tensor]) -> dict[Tensor, Array]:
        try:
            return self._compute(plan, {}, given, wanted)
        except RefusedError as error:
            subject = "the lowered graph" if self._is_lowered else "this model"
            problem = f"{TITLES[self.runtime]} cannot run {subject} ({error})"
        if self.runtime == "tflm":
            self._turn_to_litert(problem)
        elif not self._is_lowered:
            self._refusal = "; ".join([*self.notes, problem])
            self.notes = [f"{problem}, {_ON_TRUST}"]
            self._start(plan, is_lowered=True)
        else:
            reasons = self._refusal or "; ".join([*self.notes, problem])
            raise UnsupportedModelError(f"{plan.model.path}: {reasons}; give its outputs with --against Y.npz")
        return self.expect(plan, given, wanted)

    def rounding_steps(self, plan: Plan, given: Iterable[Tensor]) -> Steps:
        if self.runtime == plan.options.rounding:
            return {}
        return rounding_steps(plan.graph, (tensor for tensor in given if self._knows(plan, tensor)))

    def rounding_note(self, plan: Plan, steps: Steps) -> str:
        allowed = ", ".join(f"{kind} by {count}" for count, kind in sorted(set(steps.values())))
        return (
            f"the code rounds as {TITLES[plan.options.rounding]} does, so each operator was compared on the inputs "
            f"that it got, and these may differ, in steps: {allowed}. With --rounding {self.runtime} the comparison "
            "is exact"
        )

    @property
    def name(self) -> str:
        return f"{self.runtime}-lowered" if self._is_lowered else self.runtime

    def _start(self, plan: Plan, is_lowered: bool) -> None:
        self.runtime, self._is_lowered = self._wish or plan.options.rounding, is_lowered
        if self._wish is None and self.runtime == "tflm" and not WHEELS["tflm"].find():
            self._turn_to_litert("tflite-micro is not installed")
        elif self.runtime == "tflm" and (fault := tflm_fault(plan.graph) if is_lowered else _fault_in_file(plan)):
            self._turn_to_litert(f"TFLM is known to be wrong where {fault}")
        WHEELS[self.runtime].require()

    def _turn_to_litert(self, reason: str) -> None:
        WHEELS["litert"].require()
        self.runtime = "litert"
        self.notes.append(f"{reason}, so LiteRT is the reference")

    def _own(self, tensor: Tensor) -> Tensor:
        return tensor if self._is_lowered else super()._own(tensor)

    def _knows(self, plan: Plan, tensor: Tensor) -> bool:
        if not self._is_lowered:
            return super()._knows(plan, tensor)
        return self._file(plan).place(tensor) is not None or tensor in port_tensors(plan)

    def _run_in_own_form(self, plan: Plan, factors: Values, given: Values, wanted: Sequence[Tensor]) -> Values:
        run = self._run if self._is_lowered else super()._run_in_own_form
        return run(plan, factors, given, wanted)

    def _file(self, plan: Plan) -> TfliteFile:
        if not self._is_lowered:
            return TfliteFile.of_model(plan)
        if self._written is None or self._written[0] is not plan:
            try:
                self._written = plan, TfliteFile.of_graph(plan.graph)
            except UnsupportedModelError as error:
                raise RefusedError(str(error)) from None
        return self._written[1]

    def _run(self, plan: Plan, factors: Values, given: Values, wanted: Sequence[Tensor]) -> Values:
        file = self._file(plan)
        distinct = list({file.place(tensor): tensor for tensor in wanted if tensor.count}.values())
        with naming(plan.model.path), refusing_damage():  # The reader skips fields that this needs.
            content, inputs = probe(file, given, distinct, factors)
        count = max(map(len, given.values()), default=1)
        samples = [[np.array(values[sample]) for values in inputs] for sample in range(count)]
        tensors = (t for graph in (plan.graph, *plan.model.graphs) for t in (*graph.inputs, *graph.writers()))
        arena_bytes = (64 << 20) + 32 * sum(tensor.count for tensor in tensors)
        results = run_reference(self.runtime, content, samples, len(distinct), arena_bytes, self.timeout)
        found = {file.place(t): stacked(t, arrays) for t, *arrays in zip(distinct, *results, strict=True)}
        return {t: found[file.place(t)] if t.count else np.zeros((count, 0), t.dtype) for t in wanted}


def _fault_in_file(plan: Plan) -> str | None:
    graphs = [plan.model.graphs[signature.subgraph] for signature in plan.signatures]
    if plan.options.input_shape:
        # TFLM infers no shapes. It can be told only those of the tensors that were compiled, in the outermost graph.
        known = {in_file(tensor).origin for tensor in plan.graph.writers()}
        for operator in (operator for graph in graphs for operator in graph.walk()):
            if any(tensor.unknown_axes and tensor.origin not in known for tensor in operator.outputs):
                return f"{operator} has an output whose shape follows from --input-shape"
    return next(filter(None, map(tflm_fault, graphs)), None)
