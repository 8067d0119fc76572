"""Decides whether the values that a program recorded are right."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mcuplan.errors import UnsupportedModelError
from mcuplan.ir.graph import Array, Tensor
from mcuplan.passes.derived import Values
from mcuplan.plans import Plan
from mcuplan.verification.compare import Margins, Observed, first_difference
from mcuplan.verification.disagreements import Steps, doubt
from mcuplan.verification.hops import whole_inputs
from mcuplan.verification.margins import Spread, float_margins, largest_margins
from mcuplan.verification.references import Stored
from mcuplan.verification.result import Difference
from mcuplan.verification.rounding import fused_results
from mcuplan.verification.runtime import TITLES, Runtime, port_tensors
from mcuplan.verification.trace import Recording


@dataclass
class Judge:
    plan: Plan
    inputs: Sequence[Array]
    reference: Runtime | Stored
    tolerance: float
    notes: list[str] = field(default_factory=list)

    def check_operators(self, checked: Recording) -> Difference | None:
        """Compares each operator with the reference's, which is handed the inputs that this one really got."""
        if isinstance(self.reference, Stored):
            return self.check_outputs(checked)
        given = self._inputs_of(checked) | {seen.tensor: seen.values for seen in checked.inner}
        # An output that no layer computes, such as a view, is not among the inner tensors.
        observations = [*checked.inner, *checked.outputs]
        expected = self.reference.expect(self.plan, given, [seen.tensor for seen in observations])
        if steps := self.reference.rounding_steps(self.plan, given):
            self.notes.append(self.reference.rounding_note(self.plan, steps))
        difference = self._compare([seen for seen in observations if seen.tensor in expected], given, expected, steps)
        if difference:
            self._refuse_if_in_doubt(difference)
        return difference

    def check_outputs(self, recording: Recording) -> Difference | None:
        """Holds the outputs to those of the reference on the whole model, as strictly as those of one operator."""
        given = self._inputs_of(recording)
        return self._compare(recording.outputs, given, self._expected_outputs(given), {})

    def check_plain(self, plain: Recording, checked: Recording | None) -> Difference | None:
        """Checks the plain build's outputs, once every operator of the checked build, if any, has passed."""
        if isinstance(self.reference, Stored) or checked is None:
            return self.check_outputs(plain)
        verified = {seen.tensor: seen.values for seen in checked.outputs}
        mismatch = first_difference(plain.outputs, verified, self._own_margins)
        if self.rounds_differently:
            return mismatch
        difference = self.check_outputs(plain)
        if not difference or mismatch:
            return difference
        if excess := self.check_accumulated(plain):
            self.notes.append("each operator agrees, but their errors add up to more than float rounding explains")
            return excess
        self.notes.append(f"each operator agrees, and float rounding over the whole model explains that {difference}")
        return None

    def check_accumulated(self, recording: Recording) -> Difference | None:
        """Allows the outputs, integers too, as much more as rounding errors can grow on their way through the model."""
        given = self._inputs_of(recording)
        expected = self._expected_outputs(given)
        spreads = self._spreads(given, expected)

        def margins(tensor: Tensor, rows: Array) -> Array | float:
            return self._own_margins(tensor, rows) + (spreads[tensor].margins if spreads else 0)

        return self._first_difference(recording.outputs, expected, margins)

    @property
    def rounds_differently(self) -> bool:
        """Whether the model has an integer operator that the reference rounds in another way than the code."""
        return isinstance(self.reference, Runtime) and bool(self.reference.rounding_steps(self.plan, ()))

    def _compare(
        self, observations: Sequence[Observed], given: Values, expected: Values, steps: Steps
    ) -> Difference | None:
        """Integers may differ only by their `steps`."""
        # It takes more runs of the reference to learn the spreads, and most comparisons pass without them.
        spreads = functools.cache(lambda: self._spreads(given, expected))
        ports = port_tensors(self.plan)
        # The cap is for one operator. Where no operator is compared, `check_accumulated` does without it.
        has_inner = any(seen.operator for seen in observations)
        fused = fused_results(self.plan.graph, expected) if has_inner else set()

        def margins(tensor: Tensor, rows: Array, with_spread: bool) -> Array | float:
            own = ports.get(tensor, tensor)
            allowed = steps.get(own, (0,))[0]
            if rows.dtype.kind != "f":
                return allowed
            spread = spreads()[tensor].margins if with_spread and spreads() else 0
            most = np.inf if own in fused else largest_margins(rows, self.tolerance)
            return np.asarray(allowed + np.minimum(float_margins(rows, self.tolerance) + spread, most))

        if not self._first_difference(observations, expected, functools.partial(margins, with_spread=False)):
            return None
        return self._first_difference(observations, expected, functools.partial(margins, with_spread=True))

    def _first_difference(
        self, observations: Sequence[Observed], expected: Values, margins: Margins
    ) -> Difference | None:
        is_exact_at_infinity = isinstance(self.reference, Stored) or self.reference.clamps_infinities
        return first_difference(observations, expected, margins, is_exact_at_infinity)

    def _own_margins(self, tensor: Tensor, rows: Array) -> Array | float:
        return float_margins(rows, self.tolerance) if rows.dtype.kind == "f" else 0

    def _spreads(self, given: Values, expected: Values) -> Mapping[Tensor, Spread]:
        if isinstance(self.reference, Stored):
            return {}
        return self.reference.spreads(self.plan, given, expected, self.tolerance)

    def _expected_outputs(self, given: Values) -> Values:
        if isinstance(self.reference, Stored):
            return dict(zip(self.plan.outputs, self.reference.outputs, strict=True))
        return self.reference.expect(self.plan, given, self.plan.outputs)

    def _refuse_if_in_doubt(self, difference: Difference) -> None:
        assert isinstance(self.reference, Runtime)
        for operator in self.plan.graph.operators:
            if str(operator) == difference.operator and (fault := doubt(operator, self.reference.runtime)):
                raise UnsupportedModelError(
                    f"{self.plan.model.path}: {operator} cannot be judged: {TITLES[self.reference.name]} is known to "
                    f"be wrong where {fault}; give the outputs with --against Y.npz"
                )

    def _inputs_of(self, recording: Recording) -> dict[Tensor, Array]:
        """An input that is fed back starts at zero, and is then the output of the sample before."""
        if isinstance(self.reference, Stored):
            return {}
        inputs = whole_inputs(self.plan, self.inputs)
        outputs = {seen.tensor: seen.values for seen in recording.outputs}
        for entry in self.plan.entries:
            for port in (port for port in entry.inputs if port.fed_from is not None):
                inputs[port.tensor] = earlier = np.roll(outputs[entry.outputs[port.fed_from or 0].tensor], 1, axis=0)
                earlier[0] = port.tensor.zero_point
        return inputs
