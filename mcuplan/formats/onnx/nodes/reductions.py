"""Reductions, rankings, and the normalisations that are made of them."""

import math
from collections.abc import Sequence

import numpy as np

from mcuplan.formats.onnx.builder import Builder
from mcuplan.formats.onnx.constants import Numbers, int32, integer, integers
from mcuplan.formats.onnx.registry import refuse, translates
from mcuplan.ir.graph import Tensor
from mcuplan.ops.movement import axis_of
from mcuplan.ops.windows import Padding

_REDUCTIONS = {
    "ReduceSum": (None, "SUM", None),
    "ReduceMean": (None, "MEAN", None),
    "ReduceMax": (None, "REDUCE_MAX", None),
    "ReduceMin": (None, "REDUCE_MIN", None),
    "ReduceProd": (None, "REDUCE_PROD", None),
    "ReduceL1": ("ABS", "SUM", None),
    "ReduceL2": ("SQUARE", "SUM", "SQRT"),
    "ReduceSumSquare": ("SQUARE", "SUM", None),
    "ReduceLogSum": (None, "SUM", "LOG"),
}
"""What is applied to each element, the reduction, and what is applied to its result."""
_OF_BOOLS = {"REDUCE_MAX": "REDUCE_ANY", "REDUCE_MIN": "REDUCE_ALL"}


@translates(" ".join([*_REDUCTIONS, "ReduceLogSumExp"]))
def reduction(b: Builder, x: Tensor, axes: Numbers = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Tensor:
    over = integers(axes) or ([] if noop_with_empty_axes else range(len(x.shape)))
    if b.node.op_type != "ReduceLogSumExp":
        return reduced(b, b.node.op_type, x, over, bool(keepdims))
    top = b.reduce("REDUCE_MAX", x, over)  # Taking it out keeps exp from overflowing.
    total = reduced(b, "ReduceLogSum", b.apply("EXP", b.apply("SUB", x, top)), over, bool(keepdims))
    return b.apply("ADD", total, b.reshape(top, total.shape))


def reduced(b: Builder, op_type: str, x: Tensor, axes: Sequence[int], keep_dims: bool = True) -> Tensor:
    before, kind, after = _REDUCTIONS[op_type]
    x = b.apply(before, x) if before else x
    x = b.reduce(_OF_BOOLS.get(kind, kind) if x.type == "bool" else kind, x, axes, keep_dims)
    return b.apply(after, x) if after else x


@translates("ArgMax ArgMin")
def position(b: Builder, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    axis, kind = axis_of(axis, len(x.shape)), "ARG_MIN" if b.node.op_type == "ArgMin" else "ARG_MAX"
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    x = b.slice(x, {axis: range(length)[::-1]}) if select_last_index else x
    found = b.emit(kind, [x, int32(axis)], before + after, "int64")
    found = b.apply("SUB", length - 1, found) if select_last_index else found
    return b.reshape(found, (*before, 1, *after)) if keepdims else found


@translates("TopK", ignores="sorted")
def top_k(b: Builder, x: Tensor, k: Numbers, *, axis: int = -1, largest: int = 1) -> tuple[Tensor, ...]:
    def flipped(values: Tensor) -> Tensor:
        """Reverses the order of values, and is its own inverse. For integers, -1 - x cannot overflow."""
        return values if largest else b.apply("NEG", values) if x.type == "float32" else b.apply("SUB", -1, values)

    rows = flipped(b.move_axis(x, axis, -1))
    values, indices = (b.tensor(type, (*rows.shape[:-1], integer(k))) for type in (x.type, "int32"))
    b.add("TOPK_V2", [rows, int32(integer(k))], [values, indices])
    return b.move_axis(flipped(values), -1, axis), b.move_axis(b.cast(indices, "int64"), -1, axis)


@translates("CumSum")
def running_sum(b: Builder, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    if x.is_constant and not exclusive and not reverse:
        b.reserve(x.type, x.shape)
        return b.constant(x.value.cumsum(integer(axis)), x.type)
    return b.emit("CUMSUM", [x, int32(integer(axis))], x.shape, exclusive=bool(exclusive), reverse=bool(reverse))


def _per_channel(b: Builder, values: Tensor, x: Tensor) -> Tensor:
    return b.reshape(values, (*values.shape, *[1] * (len(x.shape) - 1 - len(values.shape))))


@translates("BatchNormalization", ignores="momentum spatial")
def batch_normalization(
    b: Builder, x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, *, epsilon: float = 1e-5
) -> Tensor:
    factor = b.apply("DIV", scale, b.apply("SQRT", b.apply("ADD", variance, epsilon)))
    offset = b.apply("SUB", bias, b.apply("MUL", mean, factor))
    return b.apply("ADD", b.apply("MUL", x, _per_channel(b, factor, x)), _per_channel(b, offset, x))


def _inverse_root_mean_square(b: Builder, x: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    return b.apply("RSQRT", b.apply("ADD", b.reduce("MEAN", b.apply("SQUARE", x), axes), epsilon))


def _standardized(b: Builder, x: Tensor, axes: Sequence[int], epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """The result, the mean, and the inverse of the standard deviation."""
    mean = b.reduce("MEAN", x, axes)
    centred = b.apply("SUB", x, mean)
    factor = _inverse_root_mean_square(b, centred, axes, epsilon)
    return b.apply("MUL", centred, factor), mean, factor


@translates("LayerNormalization", ignores="stash_type")
def layer_normalization(
    b: Builder, x: Tensor, scale: Tensor, bias: Tensor | None = None, *, axis: int = -1, epsilon: float = 1e-5
) -> tuple[Tensor, ...]:
    y, mean, factor = _standardized(b, x, range(axis_of(axis, len(x.shape)), len(x.shape)), epsilon)
    y = b.apply("MUL", y, scale)
    return b.apply("ADD", y, bias) if bias else y, mean, factor


@translates("RMSNormalization", ignores="stash_type")
def rms_normalization(b: Builder, x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5) -> Tensor:
    axes = range(axis_of(axis, len(x.shape)), len(x.shape))
    return b.apply("MUL", b.apply("MUL", x, _inverse_root_mean_square(b, x, axes, epsilon)), scale)


@translates("InstanceNormalization")
def instance_normalization(b: Builder, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    """PyTorch exports a GroupNorm as this operator, on an image that is reshaped so that each group is a channel."""
    image = next(iter(b.operands_of(x, "RESHAPE")), x)
    if len(image.shape) < 3 or image.shape[0] != x.shape[0] or image.shape[1] % x.shape[1]:
        image = x
    return b.reshape(group_normalization(b, image, scale, bias, num_groups=x.shape[1], epsilon=epsilon), x.shape)


@translates("GroupNormalization", ignores="stash_type")
def group_normalization(
    b: Builder, x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5
) -> Tensor:
    """The scale and the bias have one value for each channel or for each group. It works with the channels last."""
    last, channels = b.move_axis(x, 1, -1), x.shape[1]
    groups = b.reshape(last, (x.shape[0], -1, num_groups, channels // num_groups))
    y = b.reshape(_standardized(b, groups, (1, 3), epsilon)[0], last.shape)
    for kind, values, neutral in ("MUL", scale, 1), ("ADD", bias, 0):
        if not (values.is_constant and (values.value == neutral).all()):
            y = b.apply(kind, y, b.gather(values, int32(np.arange(channels) * values.count // channels), 0))
    return b.move_axis(y, -1, 1)


@translates("LpNormalization")
def unit_vectors(b: Builder, x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    refuse(p not in (1, 2), f"the norm of order {p}")
    return divided_unless_zero(b, x, reduced(b, f"ReduceL{p}", x, [axis]))


def divided_unless_zero(b: Builder, x: Tensor, norm: Tensor) -> Tensor:
    return b.apply("DIV", x, b.apply("SELECT_V2", b.apply("EQUAL", norm, 0), 1, norm))


@translates("LRN")
def local_response_normalization(
    b: Builder, x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    """The mean over neighbouring channels is a pool over an image whose rows are the channels."""
    image = b.reshape(b.apply("SQUARE", x), (*x.shape[:2], 1, math.prod(x.shape[2:])))
    padded = b.pad(image, [(0, 0), ((size - 1) // 2, size // 2), (0, 0), (0, 0)])
    window = {"filter_height": size, "filter_width": 1, "stride_h": 1, "stride_w": 1, "padding": Padding.VALID}
    mean = b.reshape(b.move("AVERAGE_POOL_2D", padded, [], image.shape, **window), x.shape)
    return b.apply("MUL", x, b.apply("POW", b.apply("ADD", b.apply("MUL", mean, alpha), bias), -beta))
