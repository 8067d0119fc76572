"""What all reference runtimes share: the values that they expect, and how far rounding can move those."""

import contextlib
import functools
from collections.abc import Iterable, Sequence

import numpy as np

from mcuplan.ir.graph import Array, Tensor
from mcuplan.passes.derived import Values, in_file, through_the_file
from mcuplan.plans import Plan
from mcuplan.verification.child import RefusedError
from mcuplan.verification.disagreements import Steps
from mcuplan.verification.margins import Spread, rows_of
from mcuplan.verification.rounding import has_steps_after_rounding, rounded_tensors
from mcuplan.verification.undefined import define_results, needed_to_define

TITLES = {
    "tflm": "TFLM",
    "litert": "LiteRT",
    "onnxruntime": "onnxruntime",
    "tflm-lowered": "TFLM on the lowered graph",
    "litert-lowered": "LiteRT on the lowered graph",
}


class Runtime:
    """A runtime that runs the model's own file. All arrays have a first axis of samples."""

    runtime: str
    """A key of WHEELS."""
    clamps_infinities = True
    """Whether its arithmetic turns an infinity into the largest float wherever the code's does."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.notes: list[str] = []

    @property
    def name(self) -> str:
        """A key of TITLES."""
        return self.runtime

    def expect(self, plan: Plan, given: Values, wanted: Sequence[Tensor]) -> dict[Tensor, Array]:
        """The values of `wanted`, if each operator reads `given`: the model's inputs, and maybe inner tensors too.

        It leaves out the tensors that the runtime does not know, and raises UnsupportedModelError if it cannot run.
        """
        raise NotImplementedError

    def rounding_steps(self, plan: Plan, given: Iterable[Tensor]) -> Steps:
        """How far each tensor may differ that this runtime rounds in another way than the code does."""
        raise NotImplementedError

    def rounding_note(self, plan: Plan, steps: Steps) -> str:
        raise NotImplementedError

    def spreads(self, plan: Plan, given: Values, expected: Values, tolerance: float) -> dict[Tensor, Spread]:
        """How far the `expected` tensors move if every rounded float is off by about a tenth of the tolerance.

        That is far more than rounding does to one value, so a few runs suffice. Each is repeated with the opposite
        errors, so that a value on the edge between two integer steps falls on both sides.
        """
        generator = np.random.default_rng(0)
        rounded = dict.fromkeys(map(self._own, rounded_tensors(plan.graph, functools.partial(self._knows, plan))))
        if not (rounded and tolerance):
            return {}
        runs = []
        for _ in range(2):
            errors = {tensor: generator.normal(0, tolerance / 10, tensor.shape) for tensor in rounded}
            for sign in (1, -1):
                factors = {tensor: np.asarray(1 + sign * error) for tensor, error in errors.items()}
                # A disturbed index may be out of range. Such a run then allows for nothing.
                with contextlib.suppress(RefusedError):
                    runs.append(self._compute(plan, factors, given, list(expected)))
        spreads, has_steps = {}, has_steps_after_rounding(plan.graph)
        for tensor, values in expected.items() if runs else ():
            rows = rows_of(tensor, values)
            spread = Spread.of(rows, (rows_of(tensor, run[tensor]) for run in runs))
            spreads[tensor] = spread if has_steps or rows.dtype.kind != "f" else spread.capped(rows, tolerance)
        return spreads

    def _compute(self, plan: Plan, factors: Values, given: Values, wanted: Sequence[Tensor]) -> dict[Tensor, Array]:
        """Raises RefusedError if the runtime cannot."""
        ports, knows = port_tensors(plan), functools.partial(self._knows, plan)
        given = {ports.get(tensor, tensor): values for tensor, values in given.items()}
        given = {tensor: values for tensor, values in given.items() if knows(tensor)}
        asked = [*(ports.get(tensor, tensor) for tensor in wanted), *needed_to_define(plan.graph)]
        found = self._run_in_own_form(plan, factors, given, [each for each in asked if knows(each) or not each.count])
        define_results(plan.graph, given, found)
        return {tensor: found[own] for tensor in wanted if (own := ports.get(tensor, tensor)) in found}

    def _own(self, tensor: Tensor) -> Tensor:
        """The tensor that stands for this one in what the runtime is given."""
        return in_file(tensor)

    def _knows(self, plan: Plan, tensor: Tensor) -> bool:
        origin = in_file(tensor).origin
        return origin is not None and any(origin[0] == signature.subgraph for signature in plan.signatures)

    def _run_in_own_form(self, plan: Plan, factors: Values, given: Values, wanted: Sequence[Tensor]) -> Values:
        return through_the_file(functools.partial(self._run, plan, factors), given, wanted)

    def _run(self, plan: Plan, factors: Values, given: Values, wanted: Sequence[Tensor]) -> Values:
        """Takes and gives only tensors that are `_own`."""
        raise NotImplementedError


def port_tensors(plan: Plan) -> dict[Tensor, Tensor]:
    """The graph's tensor for each input and output of the generated code, which may be a copy of it."""
    return dict(zip((*plan.whole_inputs, *plan.outputs), (*plan.graph.inputs, *plan.graph.outputs), strict=True))


def stacked(tensor: Tensor, arrays: Sequence[Array]) -> Array:
    if sizes := {array.size for array in arrays} - {tensor.count}:
        raise RefusedError(f"it gives {tensor.name!r} {sizes.pop():,} elements instead of {tensor.count:,}")
    return np.stack(arrays)
