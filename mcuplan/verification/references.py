"""Where expected values come from: the runtimes that can be trusted with the model, or stored outputs."""

from collections.abc import Sequence
from pathlib import Path

from mcuplan.errors import UsageError
from mcuplan.ir.graph import Array
from mcuplan.plans import Plan
from mcuplan.verification.onnx_runtime import OnnxRuntime, quantized_results
from mcuplan.verification.runtime import Runtime
from mcuplan.verification.tflite_runtime import TfliteRuntime

RUNTIMES = ("tflm", "litert", "onnxruntime")


class Stored:
    """Outputs that the user computed, with a first axis of samples."""

    def __init__(self, source: object, outputs: Sequence[Array]) -> None:
        self.name = Path(source).name if isinstance(source, Path | str) else "the given outputs"
        self.notes: list[str] = []
        self.outputs = outputs


def runtimes_for(plan: Plan, wish: str | None, timeout: float) -> list[Runtime]:
    """The code must agree with all of these. The first is the one that it follows most exactly."""
    if plan.model.format != "onnx" and wish == "onnxruntime":
        raise UsageError(f"onnxruntime runs only ONNX models, and {plan.model.path} is none")
    if plan.model.format != "onnx" or wish in ("tflm", "litert"):
        return [TfliteRuntime(wish, plan, timeout)]
    # onnxruntime rounds integers in its own way, so only the lowered graph can show that every bit is right.
    exact = [TfliteRuntime(None, plan, timeout)] if wish is None and quantized_results(plan.graph) else []
    return [*exact, OnnxRuntime(plan, timeout)]
