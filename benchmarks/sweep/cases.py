"""The layers of the sweep, in the shapes that real models give them, and in odd ones beside those."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.sweep.floors import SERIES_STEPS, Work
from mcuplan.plans import Plan
from tests.builder import Tensor
from tests.ops.weighted_models import Net

TYPES = ("int8", "uint8", "int16", "float32")
SIGNED = ("int8", "int16", "float32")
Shape = tuple[int, ...]


class Case(NamedTuple):
    family: str
    shape: str
    add: Callable[[Net], Work]
    """Adds one operator with inputs of its own."""
    types: Sequence[str] = TYPES

    def title(self, type: str) -> str:
        return f"{type} {self.family} {self.shape}"


def model_of(cases: Iterable[Case], type: str) -> tuple[Net, list[Work]]:
    """The cases side by side. Each has its own seed, so its weights do not depend on which others are there."""
    net, works = Net(type), []
    for case in cases:
        net.random = np.random.default_rng(zlib.crc32(case.shape.encode()))
        works.append(case.add(net))
    return net, works


def layers_of(plan: Plan, case: int) -> dict[int, str]:
    """The layers of the case with this index in its model, by their positions, each with its kernel."""
    own = (pair for pair in enumerate(plan.layers) if pair[1].operator and pair[1].operator.origin[1] == case)
    return {position: layer.kernel_name or "its own C" for position, layer in own}


def _count(*tensors: Tensor) -> int:
    return sum(math.prod(each.shape) for each in tensors)


def _sums(output: Tensor, depth: int, operands: int, *, are_dots: bool = True) -> Work:
    """Of so many products each, from so many inputs and weights."""
    outputs = _count(output)
    products = {"dot_products" if are_dots and depth > 1 else "products": outputs * depth}
    return Work(**products, stages=outputs, accesses=operands + outputs)


def convolution(image: Shape, taps: Shape, channels: int, net: Net, *, groups: int = 1, **options: object) -> Work:
    input, depth = net.activations((1, *image)), math.prod(taps) * image[2] // groups
    kind = "DEPTHWISE_CONV_2D" if groups == image[2] > 1 else "CONV_2D"
    output = net.convolve(input, taps, channels, kind=kind, groups=groups, activation="RELU", **options)
    return _sums(output, depth, _count(input) + channels * depth, are_dots=kind == "CONV_2D")


def transposed(image: Shape, taps: Shape, strides: Shape, channels: int, net: Net) -> Work:
    input, depth = net.activations((1, *image)), math.prod(taps) * image[2] // math.prod(strides)
    weights = net.weights((channels, *taps, image[2]), depth, axis=0)
    output = net.result((1, image[0] * strides[0], image[1] * strides[1], channels))
    options = {"padding": "SAME", "stride_h": strides[0], "stride_w": strides[1], **net.accumulator()}
    net.add(
        "TRANSPOSE_CONV", [list(output.shape), weights, input, net.bias(channels, input, weights)], output, **options
    )
    return _sums(output, depth, _count(input, weights))


def dense(rows: int, depth: int, channels: int, net: Net) -> Work:
    input, weights = net.activations((rows, depth)), net.weights((channels, depth), depth)
    operands = [input, weights, net.bias(channels, input, weights)]
    output = net.add("FULLY_CONNECTED", operands, net.result((rows, channels)), **net.accumulator())
    return _sums(output, depth, _count(input, weights))


def product(batch: int, rows: int, depth: int, columns: int, adjoints: str, net: Net) -> Work:
    left = net.activations((batch, depth, rows) if "x" in adjoints else (batch, rows, depth))
    right = net.activations((batch, columns, depth) if "y" in adjoints else (batch, depth, columns))
    output = net.tensor((batch, rows, columns), net.type, **net.quantization(4 * math.sqrt(depth)))
    net.add("BATCH_MATMUL", [left, right], output, adjoint_lhs="x" in adjoints, adjoint_rhs="y" in adjoints)
    return _sums(output, depth, _count(left, right))


def pool(kind: str, image: Shape, taps: Shape, strides: Shape, padding: str, net: Net) -> Work:
    output = net.pool(kind, input := net.activations((1, *image)), taps, strides, padding)
    joins, accesses = _count(output) * (math.prod(taps) - 1), _count(input, output)
    if kind == "MAX_POOL_2D":
        return Work(maxima=joins, accesses=accesses)
    return Work(steps=joins, stages=_count(output), accesses=accesses)


def binary(kind: str, left: Shape, right: Shape, net: Net) -> Work:
    inputs = [net.activations(left), net.activations(right)]
    if kind == "MAXIMUM":
        inputs[1] = net.input(right, net.type, inputs[0].scale, inputs[0].zero_point)
    output = net.add(kind, inputs, net.like(inputs[0]) if kind == "MAXIMUM" else net.result(left))
    count, accesses = _count(output), _count(*inputs, output)
    if kind == "MAXIMUM":
        return Work(maxima=count, accesses=accesses)
    if net.type == "float32":
        return Work(steps=count * (1 + (kind in ("SQUARED_DIFFERENCE", "PRELU"))), accesses=accesses)
    # Each input is scaled or loses its zero point. A square, or the choice of a side, takes one more operation.
    return Work(products=count * (2 + (kind in ("SQUARED_DIFFERENCE", "PRELU"))), stages=count, accesses=accesses)


def activation(kind: str, net: Net) -> Work:
    input, is_sigmoid = net.activations((1, 12, 12, 15)), kind in ("LOGISTIC", "TANH")
    output, count = net.result(input.shape), _count(input)
    if is_sigmoid and net.type == "int16":
        output = net.like(input, scale=2**-15)
    elif is_sigmoid and net.type == "int8":
        output = net.like(input, **({"scale": 2**-7, "zero_point": 0} if kind == "TANH" else _probabilities("int8")))
    net.add(kind, [input], output, **({"alpha": 0.1} if kind == "LEAKY_RELU" else {}))
    if net.type == "int8":
        return Work(look_ups=count, accesses=2 * count)
    if net.type == "int16":  # A sigmoid scales its input, and interpolates between two entries of a table.
        extra = {"look_ups": 2 * count, "products": 2 * count, "steps": 4 * count} if is_sigmoid else {"steps": count}
        return Work(stages=count, accesses=2 * count, **extra)
    return Work(
        steps=count * (2 * SERIES_STEPS if is_sigmoid else 5 if kind == "HARD_SWISH" else 2), accesses=2 * count
    )


def conversion(kind: str, type: str, net: Net) -> Work:
    """Between the net's type and this one."""
    other = {"type": type, "scale": 0.02 if type == "int8" else 0.0001, "zero_point": 0, "shape": (1, 12, 12, 15)}
    if kind == "QUANTIZE":
        output = net.add(kind, [net.activations(other["shape"])], net.tensor(**other))
    else:
        output = net.add(kind, [net.input(**other)], net.tensor(other["shape"]))
    count = _count(output)
    if net.type == "float32":
        return Work(steps=count * (1 + 4 if kind == "QUANTIZE" else 3), accesses=2 * count)
    return Work(steps=count, stages=count, accesses=2 * count)


def _probabilities(type: str) -> dict[str, float]:
    return {"int8": {"scale": 2**-8, "zero_point": -128}, "int16": {"scale": 2**-15}}.get(type, {})


def softmax(rows: int, depth: int, net: Net) -> Work:
    """The maximum, the exponential of each difference, their sum, and each one's share of it."""
    input, count = net.activations((rows, depth)), rows * depth
    net.add("SOFTMAX", [input], net.like(input, **_probabilities(net.type)), beta=1.0)
    exponential = {"int8": (0, 1, 1), "int16": (4, 2, 2), "float32": (SERIES_STEPS, 0, 1)}
    steps, look_ups, stages = exponential[net.type]
    work = Work(steps=count * (2 + steps) + rows * SERIES_STEPS, maxima=count, stages=count * stages)
    return work._replace(look_ups=count * look_ups, accesses=4 * count)  # It takes three passes.


def reduction(kind: str, shape: Shape, axes: Shape, net: Net) -> Work:
    input, kept = net.activations(shape), [size for axis, size in enumerate(shape) if axis not in axes]
    if kind == "ARG_MAX":
        output = net.add(kind, [input, axes[0]], net.tensor(kept, "int32"), output_type="int32")
    else:
        output = net.add(kind, [input, list(axes)], net.like(input, shape=kept))
    if kind == "MEAN":
        return Work(steps=_count(input), stages=_count(output), accesses=_count(input, output))
    return Work(maxima=_count(input), steps=_count(input) * (kind == "ARG_MAX"), accesses=_count(input, output))


def _moved(output: Tensor, run: int) -> Work:
    return Work(copies=((_count(output) // run, run),))


def transpose(shape: Shape, order: Shape, net: Net) -> Work:
    input = net.activations(shape)
    output = net.add("TRANSPOSE", [input, list(order)], net.like(input, shape=[shape[axis] for axis in order]))
    return _moved(output, shape[-1] if order[-1] == len(shape) - 1 else 1)


def pad(kind: str, image: Shape, amounts: Shape, net: Net) -> Work:
    """The amounts are added on both sides of each axis."""
    input, sizes = net.activations((1, *image)), [size + 2 * each for size, each in zip(image, amounts, strict=True)]
    operands, options = [input, [[each, each] for each in (0, *amounts)]], {"mode": 0} if kind == "MIRROR_PAD" else {}
    output = net.add(kind, operands, net.like(input, shape=(1, *sizes)), **options)
    return _moved(output, sizes[2] if amounts[2] else sizes[1] * sizes[2])


def concatenation(image: Shape, net: Net) -> Work:
    first = net.activations((1, *image))
    second = net.input(first.shape, first.type, first.scale, first.zero_point)
    output = net.add("CONCATENATION", [first, second], net.like(first, shape=(1, *image[:2], 2 * image[2])), axis=3)
    return _moved(output, image[2])


def channel_slice(image: Shape, channels: int, net: Net) -> Work:
    input, shape = net.activations((1, *image)), [1, *image[:2], channels]
    return _moved(
        net.add("SLICE", [input, [0, 0, 0, image[2] - channels], shape], net.like(input, shape=shape)), channels
    )


def resize(kind: str, image: Shape, net: Net) -> Work:
    input, sizes = net.activations((1, *image)), [2 * image[0], 2 * image[1]]
    output = net.add(kind, [input, sizes], net.like(input, shape=(1, *sizes, image[2])), half_pixel_centers=True)
    if kind == "RESIZE_NEAREST_NEIGHBOR":
        return _moved(output, image[2])
    return Work(products=4 * _count(output), steps=2 * _count(output), accesses=5 * _count(output))


def _case(
    family: str, add: Callable[..., Work], *sizes: object, types: Sequence[str] = TYPES, **options: object
) -> Case:
    def text(value: object) -> str:
        return "x".join(map(str, value)) if isinstance(value, tuple) else str(value)

    words = [add.__name__ if add in (transpose, concatenation, channel_slice) else "", *map(text, sizes)]
    words += [f"{name}={text(value)}" for name, value in options.items()]
    return Case(family, " ".join(filter(None, words)), partial(add, *sizes, **options), types)


def _filters() -> Iterator[Case]:
    halved, dilated = {"strides": (2, 2)}, {"dilations": (2, 2)}
    for image, taps, channels, options in [
        ((12, 12, 32), (1, 1), 32, {}),
        ((11, 7, 19), (1, 1), 13, {}),
        ((16, 16, 8), (1, 1), 16, {}),
        ((12, 12, 16), (1, 1), 32, halved),
        ((10, 10, 16), (3, 3), 16, {}),
        ((24, 24, 3), (3, 3), 8, halved),
        ((20, 20, 1), (3, 3), 8, {"padding": "VALID"}),
        ((9, 11, 7), (5, 5), 11, {}),
        ((10, 10, 16), (3, 3), 8, dilated),
        ((16, 16, 16), (3, 3), 1, {}),
        ((1, 64, 12), (1, 5), 16, {}),
        ((1, 100, 3), (1, 7), 16, {}),
        ((1, 400, 1), (1, 9), 8, {"strides": (1, 2)}),
    ]:
        yield _case("convolution", convolution, image, taps, channels, **options)
    for image, taps, channels, groups, options in [
        ((10, 10, 32), (3, 3), 32, 2, {}),
        ((10, 10, 32), (3, 3), 32, 4, halved),
        ((8, 8, 64), (3, 3), 64, 16, {}),
        ((10, 10, 32), (3, 3), 32, 16, {}),
        ((9, 9, 15), (3, 3), 10, 5, {}),
        ((10, 10, 48), (1, 1), 48, 3, {}),
        ((10, 10, 32), (1, 1), 64, 4, {}),
        ((1, 48, 32), (1, 5), 32, 4, {}),
        ((1, 64, 8), (1, 5), 16, 4, {"padding": "VALID"}),
    ]:
        yield _case("grouped", convolution, image, taps, channels, groups=groups, types=SIGNED, **options)
    for image, taps, multiplier, options in [
        ((12, 12, 32), (3, 3), 1, {}),
        ((15, 15, 19), (3, 3), 1, halved),
        ((12, 12, 16), (5, 5), 1, {}),
        ((12, 12, 16), (3, 3), 1, dilated),
        ((1, 64, 24), (1, 9), 1, {}),
        ((20, 20, 3), (3, 3), 1, {}),
        ((1, 128, 6), (1, 5), 1, {}),
        ((12, 12, 16), (3, 3), 2, {}),
        ((20, 20, 3), (3, 3), 8, halved),
        ((1, 64, 6), (1, 7), 4, {}),
    ]:
        yield _case("depthwise", convolution, image, taps, multiplier * image[2], groups=image[2], **options)
    for sizes in ((6, 6, 32), (2, 2), (2, 2), 16), ((7, 7, 16), (3, 3), (2, 2), 8), ((1, 32, 16), (1, 4), (1, 2), 16):
        yield _case("transposed", transposed, *sizes, types=SIGNED)


def _products() -> Iterator[Case]:
    for sizes in (1, 256, 64), (1, 131, 37), (3, 64, 48), (24, 48, 32):
        yield _case("dense", dense, *sizes)
    for sizes in [
        (4, 24, 16, 24, "y"),
        (4, 24, 24, 16, ""),
        (1, 32, 64, 32, "y"),
        (2, 25, 49, 19, ""),
        (2, 16, 32, 16, "x"),
        (4, 1, 32, 48, "y"),
        (4, 1, 48, 32, ""),
    ]:
        yield _case("product", product, *sizes, types=SIGNED)


def _others() -> Iterator[Case]:
    for kind in "MAX_POOL_2D", "AVERAGE_POOL_2D":
        yield _case("pool", pool, kind, (16, 16, 16), (2, 2), (2, 2), "VALID")
        yield _case("pool", pool, kind, (15, 15, 19), (3, 3), (2, 2), "SAME")
        yield _case("pool", pool, kind, (24, 24, 3), (2, 2), (2, 2), "VALID")
        yield _case("pool", pool, kind, (1, 128, 16), (1, 4), (1, 4), "VALID")
        yield _case("pool", pool, kind, (7, 7, 64), (7, 7), (1, 1), "VALID")
    image = (1, 12, 12, 15)
    for kind in "ADD", "MUL":
        for right in image, (1, 1, 1, 15), (1, 12, 12, 1), (1,):
            yield _case("binary", binary, kind, image, right, types=TYPES if right == image else SIGNED)
    for kind, right in ("SUB", image), ("MAXIMUM", image), ("SQUARED_DIFFERENCE", (1, 12, 12, 1)):
        yield _case("binary", binary, kind, image, right, types=SIGNED)
    yield _case("binary", binary, "PRELU", image, (1, 1, 15), types=("int8", "float32"))
    for kind in "RELU", "LEAKY_RELU", "LOGISTIC", "TANH", "HARD_SWISH":
        yield _case("unary", activation, kind, types=("int8", "float32") if kind == "HARD_SWISH" else SIGNED)
    yield _case("unary", conversion, "QUANTIZE", "int8")
    yield _case("unary", conversion, "DEQUANTIZE", "int8", types=("float32",))
    for sizes in (48, 24), (4, 250):
        yield _case("softmax", softmax, *sizes, types=SIGNED)
    for kind in "MEAN", "REDUCE_MAX":
        for shape, axes in ((1, 7, 7, 64), (1, 2)), ((1, 48, 45), (2,)), ((1, 12, 12, 15), (2,)):
            yield _case("reduction", reduction, kind, shape, axes, types=SIGNED)
    yield _case("reduction", reduction, "ARG_MAX", (1, 12, 12, 21), (3,), types=("int8", "float32"))


def _movements() -> Iterator[Case]:
    move = partial(_case, types=("int8", "float32"))
    for shape, order in ((1, 24, 4, 16), (0, 2, 1, 3)), ((1, 3, 24, 24), (0, 2, 3, 1)), ((1, 49, 40), (0, 2, 1)):
        yield move("move", transpose, shape, order)
    for kind, image, amounts in [
        ("PAD", (16, 16, 16), (1, 1, 0)),
        ("PAD", (31, 31, 3), (1, 1, 0)),
        ("PAD", (12, 12, 16), (0, 0, 8)),
        ("MIRROR_PAD", (16, 16, 12), (1, 1, 0)),
    ]:
        yield move("move", pad, kind, image, amounts)
    for image in (12, 12, 16), (12, 12, 58), (24, 24, 3):
        yield move("move", concatenation, image)
    yield move("move", channel_slice, (12, 12, 48), 24)
    for image in (8, 8, 24), (12, 12, 3):
        yield move("resize", resize, "RESIZE_NEAREST_NEIGHBOR", image)
        yield _case("resize", resize, "RESIZE_BILINEAR", image, types=SIGNED)


CASES = (*_filters(), *_products(), *_others(), *_movements())
