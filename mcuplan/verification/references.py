"""Where expected values come from: a reference runtime that can be trusted with the model, or stored outputs."""

import contextlib
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mcuplan.errors import UnsupportedModelError, UsageError
from mcuplan.ir.graph import Array, Tensor
from mcuplan.passes.derived import Values, in_file, through_the_file
from mcuplan.plans import Plan
from mcuplan.toolchain.tools import WHEELS
from mcuplan.verification.child import RefusedError, run_reference
from mcuplan.verification.disagreements import tflm_fault
from mcuplan.verification.margins import Spread, rows_of
from mcuplan.verification.probe import probe
from mcuplan.verification.rounding import has_steps_after_rounding, rounded_tensors
from mcuplan.verification.unwritten import fill_unwritten

TITLES = {"tflm": "TFLM", "litert": "LiteRT"}


class Runtime:
    """Starts as the runtime that was asked for, and turns to LiteRT where TFLM is of no use."""

    def __init__(self, name: str | None, plan: Plan, timeout: float) -> None:
        self.name = name or plan.options.rounding
        self.notes: list[str] = []
        self.timeout = timeout
        if len(set(_subgraphs(plan))) < len(plan.signatures):
            raise UsageError("two of these signatures are the same subgraph under different names: verify one of them")
        if name is None and self.name == "tflm" and not WHEELS["tflm"].find():
            self._turn_to_litert("tflite-micro is not installed")
        elif self.name == "tflm" and (fault := _tflm_fault(plan)):
            self._turn_to_litert(f"TFLM is known to be wrong where {fault}")
        WHEELS[self.name].require()

    def expect(self, plan: Plan, given: Values, wanted: Sequence[Tensor]) -> dict[Tensor, Array]:
        """The values of `wanted`, if each operator reads `given`: the model's inputs, and maybe inner tensors too."""
        try:
            return through_the_file(functools.partial(self._run, plan, {}), given, wanted)
        except RefusedError as error:
            problem = f"{TITLES[self.name]} cannot run this model ({error})"
        if self.name == "litert":
            reasons = "; ".join([*self.notes, problem])
            raise UnsupportedModelError(f"{plan.model.path}: {reasons}; give its outputs with --against Y.npz")
        self._turn_to_litert(problem)
        return self.expect(plan, given, wanted)

    def spreads(self, plan: Plan, given: Values, expected: Values, tolerance: float) -> dict[Tensor, Spread]:
        """How far the `expected` tensors move if every rounded float is off by about a tenth of the tolerance.

        That is far more than rounding does to one value, so a few runs suffice. Each is repeated with the opposite
        errors, so that a value on the edge between two integer steps falls on both sides.
        """
        generator, rounded = np.random.default_rng(0), rounded_tensors(plan)
        if not (rounded and tolerance):
            return {}
        runs = []
        for _ in range(2):
            errors = {tensor: generator.normal(0, tolerance / 10, tensor.shape) for tensor in rounded}
            for sign in (1, -1):
                factors = {tensor: np.asarray(1 + sign * error) for tensor, error in errors.items()}
                # A disturbed index may be out of range. Such a run then allows for nothing.
                with contextlib.suppress(RefusedError):
                    runs.append(through_the_file(functools.partial(self._run, plan, factors), given, list(expected)))
        spreads, has_steps = {}, has_steps_after_rounding(plan.graph)
        for tensor, values in expected.items() if runs else ():
            rows = rows_of(tensor, values)
            spread = Spread.of(rows, (rows_of(tensor, run[tensor]) for run in runs))
            spreads[tensor] = spread if has_steps or rows.dtype.kind != "f" else spread.capped(rows, tolerance)
        return spreads

    def _run(self, plan: Plan, factors: Values, given: Values, wanted: Sequence[Tensor]) -> dict[Tensor, Array]:
        distinct = list({tensor.origin: tensor for tensor in wanted if tensor.count}.values())
        first, *others = _subgraphs(plan)
        content, inputs = probe(plan.model, first, plan.graph, given, distinct, factors, then=others)
        count = max(map(len, given.values()), default=1)
        samples = [[np.array(values[sample]) for values in inputs] for sample in range(count)]
        tensors = (t for graph in (plan.graph, *plan.model.graphs) for t in (*graph.inputs, *graph.writers()))
        arena_bytes = (64 << 20) + 16 * sum(tensor.count for tensor in tensors)
        results = run_reference(self.name, content, samples, len(distinct), arena_bytes, self.timeout)
        found = {t.origin: _stacked(t, arrays) for t, *arrays in zip(distinct, *results, strict=True)}
        fill_unwritten(plan.graph, found)
        return {tensor: found.get(tensor.origin, np.zeros((count, 0), tensor.dtype)) for tensor in wanted}

    def _turn_to_litert(self, reason: str) -> None:
        WHEELS["litert"].require()
        self.name = "litert"
        self.notes.append(f"{reason}, so LiteRT is the reference")


class Stored:
    """Outputs that the user computed, with a first axis of samples."""

    def __init__(self, source: object, outputs: Sequence[Array]) -> None:
        self.name = Path(source).name if isinstance(source, Path | str) else "the given outputs"
        self.notes: list[str] = []
        self.outputs = outputs


def _subgraphs(plan: Plan) -> list[int]:
    return [signature.subgraph for signature in plan.signatures]


def _tflm_fault(plan: Plan) -> str | None:
    graphs = [plan.model.graphs[number] for number in _subgraphs(plan)]
    if plan.options.input_shape:
        # TFLM infers no shapes. It can be told only those of the tensors that were compiled, in the outermost graph.
        known = {in_file(tensor).origin for tensor in plan.graph.writers()}
        for operator in (operator for graph in graphs for operator in graph.walk()):
            if any(tensor.unknown_axes and tensor.origin not in known for tensor in operator.outputs):
                return f"{operator} has an output whose shape follows from --input-shape"
    return next(filter(None, map(tflm_fault, graphs)), None)


def _stacked(tensor: Tensor, arrays: Sequence[Array]) -> Array:
    if sizes := {array.size for array in arrays} - {tensor.count}:
        raise RefusedError(f"it gives {tensor.name!r} {sizes.pop():,} elements instead of {tensor.count:,}")
    return np.stack(arrays)
