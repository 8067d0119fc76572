"""Where the two reference runtimes are known to disagree, because one is wrong or because they round differently."""

from collections.abc import Iterable

from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ops.custom import Custom
from mcuplan.ops.weighted import Weighted

ROUNDING_STEPS = {
    "ELU": {"int8": 1},
    "FULLY_CONNECTED": {"int8": 1, "int16": 1},
    "HARD_SWISH": {"int8": 1},
    "LOGISTIC": {"int8": 1},
    "RSQRT": {"int16": 65535},  # LiteRT interpolates in a table, which near zero can be off by any amount.
    "SOFTMAX": {"int16": 8},
    "TANH": {"int8": 1},
    "UNIDIRECTIONAL_SEQUENCE_LSTM": {"int8": 8},
}
"""By kind and output type, how far the two results may lie apart for the same inputs."""

Steps = dict[Tensor, tuple[float, str]]
"""How far a tensor's stored values may differ because integers are rounded, and the kind of operator that does it."""

_COMPARISONS = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
_USUAL_OUTPUTS = {"LOGISTIC": (1 / 256, -128), "TANH": (1 / 128, 0)}


def rounding_steps(graph: Graph, given: Iterable[Tensor]) -> Steps:
    """How far TFLM and LiteRT may lie apart, if both start from the same values of `given`."""
    given = set(given)
    found: Steps = {}
    for operator in graph.operators:
        causes: list[tuple[float, str]] = [
            (ROUNDING_STEPS[member.kind][member.output.type], member.kind)
            for member in operator.walk()
            if member.kind in ROUNDING_STEPS and member.output.type in ROUNDING_STEPS[member.kind]
        ]
        causes += [found[tensor] for tensor in operator.inputs if tensor in found and tensor not in given]
        if causes:
            found |= dict.fromkeys(operator.outputs, max(causes))
    return found


def tflm_fault(graph: Graph) -> str | None:
    """Why TFLM would run this graph, as the file has it, and silently give wrong numbers."""
    for operator in graph.walk():
        if operator.inputs and operator.outputs and (fault := _fault(operator)):
            return f"{operator} {fault}"
    return None


def doubt(operator: Operator, reference: str) -> str | None:
    """Where a reference is wrong for some values or shapes, and no other can take its place."""
    match operator.kind, operator.variant, reference:
        case "DIV", "int8" | "uint8" | "int16", "tflm" | "litert":
            return "a quotient is far below one step"
        case kind, "int8" | "uint8" | "int16", "litert" if kind in _COMPARISONS:
            scales = {tensor.scale for tensor in operator.inputs}
            is_unusual = max(scales) >= 1 or (operator.variant == "int16" and len(scales) > 1)
            return "a scale is 1 or more, or int16 operands differ in scale" if is_unusual else None
        case "BATCH_MATMUL", "hybrid", "litert" if len(operator.input.shape) > 3:
            return "a hybrid product has two batch axes"
        case "STRIDED_SLICE", _, "litert" if _has_option(operator, "ellipsis_mask"):
            return "an ellipsis stands for no axis"
        case "SVDF", "int8", "litert" if operator.inputs[4].type == "int8":
            return "the state is int8"
    return None


def _fault(operator: Operator) -> str | None:
    input, *others = operator.inputs
    output, kind = operator.output, operator.kind
    is_nested = operator.origin and operator.origin[0]
    if isinstance(operator, Custom) and operator.name == "TFLite_Detection_PostProcess":
        return "detects boxes, for which it needs float inputs and declared shapes"
    if any(tensor.stored_sparse for tensor in operator.inputs):
        return "has sparse weights"
    match kind, input.type:
        case "SPACE_TO_BATCH_ND", _ if output.unknown_axes and output.count < input.count:
            return "has a dynamic batch"
        case "SPACE_TO_BATCH_ND", "int8" if input.zero_point and output.count > input.count:
            return "pads with a zero point"
        case "STRIDED_SLICE", _ if _has_option(operator, "ellipsis_mask", "new_axis_mask", "offset"):
            return "has an ellipsis, a new axis or an offset"
        case "SLICE" | "STRIDED_SLICE", _ if is_nested and output.unknown_axes:
            return None if all(tensor.is_constant for tensor in others) else "has a dynamic size"
        case "EMBEDDING_LOOKUP", _ if others[0].quantization and len(others[0].quantization.scales) > 1:
            return "has a scale for each row" if output.type == "float32" else None
        case "DEQUANTIZE", _ if input.quantization and len(input.quantization.scales) > 1:
            return "has a scale for each channel"
        case "UNIDIRECTIONAL_SEQUENCE_LSTM", _ if operator.variant == "hybrid":
            return "is hybrid"
        case "TRANSPOSE_CONV" | "DEPTHWISE_CONV_2D", _ if isinstance(operator, Weighted):
            return "is 16x8 with int32 sums" if (operator.variant, operator.sum_type) == ("int16", "int32") else None
        case "LOGISTIC" | "TANH", "int8" if input.scale >= 8:
            return "has a huge input scale"
        case "LOGISTIC" | "TANH", "int8" if (output.scale, output.zero_point) != _USUAL_OUTPUTS[kind]:
            return "has an unusual output scale"
        case "RELU6", _ if input.quantization != output.quantization:
            return "changes the quantisation"
        case "ADD", "int32" if _has_option(operator, "fused_activation_function"):
            return "is int32 with a fused activation"
        case "GREATER", "int16":
            return "is int16"
        case _, "int8" if kind in _COMPARISONS and any(tensor.scale >= 1 for tensor in operator.inputs):
            return "has a scale of 1 or more"
    return None


def _has_option(operator: Operator, *names: str) -> bool:
    return any(getattr(operator, name) for name in names)
