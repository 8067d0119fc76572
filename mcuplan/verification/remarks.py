"""What is worth telling about a verification, though it has no say in whether the code is right."""

from collections.abc import Iterator

import numpy as np

from mcuplan.errors import UsageError
from mcuplan.ir.graph import Graph, Tensor
from mcuplan.verification.budgets import unheld_slices
from mcuplan.verification.case import Case
from mcuplan.verification.compare import Observed
from mcuplan.verification.result import TargetResult
from mcuplan.verification.trace import Recording

_HUGE = 1e30
"""Many operators clamp an infinity to the largest float, so anything beyond this counts as what is left of one."""


def remarks(result: TargetResult, case: Case, checked: Recording | None) -> Iterator[str]:
    yield from _accuracy(result, case)
    if result.plan and checked:
        yield from _infinities(result.plan.graph, checked)
    yield from _constant_outputs(result)
    if result.plan and result.plan.options.slice_cycles and (reason := unheld_slices(result.plan.options)):
        yield f"{reason}, so they were not held to --max-slice"


def _accuracy(result: TargetResult, case: Case) -> Iterator[str]:
    if case.labels and result.outputs:
        try:
            yield f"the labels give {case.labels.score(result.outputs)}; `mcuplan run` can require a least accuracy"
        except UsageError as error:
            yield f"the labels were not used: {error}"


def _infinities(graph: Graph, checked: Recording) -> Iterator[str]:
    """Names the operator whose infinity or NaN a QUANTIZE had to saturate, which is usually a flaw of the model."""
    inner = {seen.tensor: seen for seen in checked.inner}
    causes: dict[Tensor, Observed] = {}
    for operator in graph.operators:
        inherited = next((causes[tensor] for tensor in operator.inputs if tensor in causes), None)
        if inherited and operator.kind == "QUANTIZE":
            values = inherited.values.reshape(len(inherited.values), -1)
            sample, index = np.argwhere(~np.isfinite(values))[0]
            yield (
                f"{inherited.operator} gives {values[sample, index]} in sample {sample}, which {operator} can only "
                "saturate. If real inputs can cause that too, keep the value finite, such as by adding a small constant"
            )
            return
        for tensor in (each for each in operator.outputs if each.dtype.kind == "f"):
            seen = inner.get(tensor)
            if inherited and not (seen and (np.abs(seen.values) < _HUGE).all()):
                causes[tensor] = inherited
            elif seen and not np.isfinite(seen.values).all():
                causes[tensor] = seen


def _constant_outputs(result: TargetResult) -> Iterator[str]:
    constant = [str(i) for i, values in enumerate(result.outputs) if len({sample.tobytes() for sample in values}) == 1]
    if result.samples > 1 and constant:
        which = "the outputs" if len(constant) == len(result.outputs) else f"output {', '.join(constant)}"
        yield f"{which} did not vary with the inputs, so a match there proves little: give real samples with --inputs"
