"""A front end on its own, and what its rows become in the main model's input.

The two models may need different references, and a float's last bit can move a feature by a whole step. So the front
end is verified alone first. The joined code must then give what the reference makes of the rows that it gave there.
"""

import numpy as np

from mcuplan.ir.graph import Array, Tensor
from mcuplan.passes.derived import from_file_form, retyped
from mcuplan.passes.hopping.joining import holds_stored_values
from mcuplan.planning import make_plan
from mcuplan.plans import Plan
from mcuplan.verification.hops import whole_inputs
from mcuplan.verification.margins import float_margins, rows_of
from mcuplan.verification.references import runtimes_for


def plan_alone(plan: Plan) -> Plan:
    assert plan.front_end
    return make_plan(plan.front_end.model, plan.front_end.options)


def reference_for(alone: Plan) -> str | None:
    """`--against` is for the main model. A front end mostly has operators that only one of the runtimes knows."""
    kinds = {operator.kind for operator in alone.graph.walk()}
    if any(kind.startswith("Signal") for kind in kinds):
        return "tflm"
    return "litert" if "RFFT2D" in kinds and alone.model.format != "onnx" else None


def converted_rows(plan: Plan, target: Tensor, rows: Array, runs: int) -> Array:
    """From the front end's outputs to the type and the scale of a window. Those of so many runs may begin late."""
    assert plan.front_end
    source, rows = plan.front_end.row, np.pad(rows.reshape(len(rows), -1), ((runs - len(rows), 0), (0, 0)))
    if holds_stored_values(source, target):
        return rows
    real = (rows.astype(np.float32) - source.zero_point) * np.float32(source.scale or 1)
    floats = Tensor(source.name, "float32", source.shape)
    return from_file_form(retyped(floats, target.type, target.quantization), real)


def reference_rows(plan: Plan, window: Tensor, blocks: Array, tolerance: float) -> list[Array]:
    """The converted rows that a reference gives. For floats, the lowest and the highest that are as right follow."""
    alone = plan_alone(plan)
    runtime = runtimes_for(alone, reference_for(alone), timeout=600)[0]
    given, row = whole_inputs(alone, [blocks]), alone.outputs[0]
    expected = runtime.expect(alone, given, [row])
    variants = [rows := rows_of(row, expected[row])]
    if spread := runtime.spreads(alone, given, expected, tolerance).get(row):
        margins = spread.margins + (float_margins(rows, tolerance) if row.type == "float32" else 0)
        limits = np.finfo(row.dtype) if row.type == "float32" else np.iinfo(row.dtype)
        variants += [(rows + sign * margins).clip(limits.min, limits.max).astype(row.dtype) for sign in (-1, 1)]
    return [converted_rows(plan, window, each, len(blocks)) for each in variants]
