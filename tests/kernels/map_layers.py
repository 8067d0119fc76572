"""Layers for the elementwise, reduction and softmax kernels: sizes around their tiles, and extreme values."""

import itertools

import numpy as np

from tests.ops.cases import Cases

BROADCASTS = [
    ((3, 17), (3, 17)),
    ((3, 5), (3, 1)),
    ((4, 1), (4, 16)),
    ((), (5, 3)),
    ((2, 3, 7), (7,)),
    ((2, 1, 3, 1), (1, 2, 3, 4)),
]
LENGTHS = (1, 3, 4, 5, 15, 16, 17, 33)


class Maps(Cases):
    def extremes(self, shape, type, period=1):
        """Random values, of which the first are the type's ends, each `period` times."""
        values, info = self.draw(shape, type).ravel(), np.iinfo(type)
        ends = np.tile(np.repeat([info.min, info.max], period), 2)[: len(values)]
        values[: len(ends)] = ends
        return values.reshape(shape)

    def binary(self, kind, type, shapes, scales, zero_points=(0, 0, 0), right_type=None, **options):
        left = self.given(self.extremes(shapes[0], type), scale=scales[0], zero_point=zero_points[0])
        right = self.given(self.extremes(shapes[1], right_type or type, 2), scale=scales[1], zero_point=zero_points[1])
        output = self.tensor(np.broadcast_shapes(*shapes), type, scales[2], zero_points[2])
        self.add(kind, [left, right], output, **options)

    def unary(self, kind, values, source, type, *quantization, **options):
        """`source` is the input's scale and zero point."""
        input = self.given(values, **dict(zip(("scale", "zero_point"), source, strict=False)))
        self.add(kind, [input], self.tensor(values.shape, type, *quantization), **options)


def int8_arithmetic(net, kinds=("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "PRELU")):
    zero_points = itertools.cycle([(3, -7, 5), (-128, 127, -128), (127, -128, 127), (0, 0, 0), (-20, -128, 9)])
    outputs = {"MUL": 0.11, "SQUARED_DIFFERENCE": 0.23, "PRELU": 0.017}
    for kind, (index, shapes) in itertools.product(kinds, enumerate(BROADCASTS)):
        if kind == "PRELU" and shapes[0] != np.broadcast_shapes(*shapes):
            continue
        scales = (
            *[(0.0314159, 0.0123457), (0.0123457, 0.0314159), (0.02, 0.02)][index % 3],
            outputs.get(kind, 0.0432971),
        )
        options = {"fused_activation_function": "RELU6"} if index == 4 and len(kind) == 3 else {}
        net.binary(kind, "int8", shapes, scales, next(zero_points), **options)
    return net


def int16_arithmetic(net):
    usual = (3.1e-4, 1.23e-4, 4.3e-4)
    for kind, shapes in zip(itertools.cycle(["ADD", "SUB", "MUL"]), [*BROADCASTS, *BROADCASTS[1:], BROADCASTS[0]]):
        net.binary(kind, "int16", shapes, usual)
    # Powers of two make exact halves common. The others scale down by almost 2^31, and up.
    for scales in [(2**-15, 2**-15, 2**-14), (2**-15, 2**-15, 0.7), (1e-3, 1e-3, 0.9e-6)]:
        net.binary("MUL", "int16", BROADCASTS[0], scales)
    net.binary("ADD", "int16", BROADCASTS[0], (16.9, 4.9e-5, 16.9))
    net.binary("SUB", "int16", BROADCASTS[0], (1e-3, 1e-3, 4e-3))
    net.binary("SQUARED_DIFFERENCE", "int16", BROADCASTS[0], (1e-3, 1e-3, 0.1))
    for length in LENGTHS[1:4]:
        net.unary("QUANTIZE", net.extremes((length,), "int16"), (6.25e-4, 0), "int8", 0.0592 * length, -100)
    net.unary("QUANTIZE", net.extremes((256,), "int8"), (0.05, 127), "int16", 3e-4)
    net.unary("RELU", net.extremes((33,), "int16"), (1e-3, 0), "int16", 7e-4)
    return net


def tables(net):
    for length in (*LENGTHS, 256):
        net.unary("HARD_SWISH", net.extremes((length,), "int8"), (0.05, 3), "int8", 0.03, -100)
    net.unary("QUANTIZE", net.extremes((259,), "uint8"), (0.05, 131), "int8", 0.05, 3)
    net.unary("QUANTIZE", net.extremes((259,), "int8"), (0.05, 3), "uint8", 0.07, 100)
    # A comparison with a constant is a table whose entries are bools.
    values = net.given(net.extremes((259,), "int8"), scale=0.05, zero_point=3)
    net.add("GREATER_EQUAL", [values, net.constant([9], "int8", 0.05, 3)], net.tensor((259,), "bool"))
    return net


def sigmoids(net):
    every = np.arange(-32768, 32768, dtype=np.int16)
    for kind in ("LOGISTIC", "TANH"):
        net.unary(kind, every, (3.7e-4, 0), "int16", 2**-15)
        for scale in (2**-12, 16.9):
            net.unary(kind, net.extremes((33,), "int16"), (scale, 0), "int16", 2**-15)
    return net


def conversions(net):
    """The inputs lie on every half step and on the two floats at either side, where a wrong last bit shows."""
    almost_two = float(np.nextafter(np.float32(2), 0))
    for scale, zero_point in [(0.0123457, -128), (1 / 255, 5), (almost_two, 127), (0.3, 0), (2**-7, -3)]:
        halves = ((np.arange(-130, 130) - zero_point + 0.5) * np.float32(scale)).astype(np.float32)
        near = (halves.view(np.int32)[:, None] + np.arange(-2, 3, dtype=np.int32)).view(np.float32)
        net.unary("QUANTIZE", np.append(near, np.float32([0, 1e-40, -1e6])), (), "int8", scale, zero_point)
    net.unary("QUANTIZE", net.draw((35,), "float32"), (), "int16", 1.1e-4)
    for type, zero_point in [("int8", 127), ("uint8", 3), ("int16", 0)]:
        net.unary("DEQUANTIZE", net.extremes((35,), type), (0.0123457, zero_point), "float32")
    return net


def float_arithmetic(net):
    activations = itertools.cycle(["NONE", "RELU6", "NONE", "RELU"])
    for kind, shapes in zip(itertools.cycle(["SUB", "ADD", "SUB", "MUL"]), BROADCASTS):
        inputs, output = [net.operand(shape, "float32") for shape in shapes], net.tensor(np.broadcast_shapes(*shapes))
        net.add(kind, inputs, output, fused_activation_function=next(activations))
    return net


def elementary_floats(net):
    for kind, shapes in itertools.product(["MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "PRELU"], BROADCASTS[:5]):
        if kind != "PRELU" or shapes[0] == np.broadcast_shapes(*shapes):
            net.add(kind, [net.operand(shape, "float32") for shape in shapes], net.tensor(np.broadcast_shapes(*shapes)))
    special = np.float32([0, -0.0, 1, -1, 3, -3, 6, -2.9999998, 1e30, -1e30, np.inf, -np.inf, np.nan])
    values = np.append(special, np.linspace(-7, 7, 22, dtype=np.float32))
    net.unary("RELU", values[values != np.inf], (), "float32")  # Every kernel clamps to the largest float.
    for kind in ("RELU6", "HARD_SWISH"):
        net.unary(kind, values, (), "float32")
    for alpha in (0.2, -1.5):
        net.unary("LEAKY_RELU", values, (), "float32", alpha=alpha)
    for kind in ("MAXIMUM", "MINIMUM"):
        net.add(kind, [net.given(special[:, None]), net.given(special)], net.tensor((len(special),) * 2))
    return net


def integer_extremes(net, types):
    for kind, type, shapes in itertools.product(["MAXIMUM", "MINIMUM"], types, BROADCASTS[:4]):
        net.binary(kind, type, shapes, (0.03,) * 3)
    return net


def float_reductions(net):
    """With totals that are carried, that are stored at once, and that lie along the last axis."""
    cases = [((1, 3, 3, channels), (1, 2)) for channels in (3, 16, 37)]
    cases += [((2, 3, channels), (1,)) for channels in (2, 19, 32)]
    cases += [((vectors, depth), (1,)) for vectors, depth in [(2, 3), (5, 16), (3, 33)]]
    for kind, (shape, axes) in itertools.product(["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"], cases):
        # An idle lane holds 0, which must not pass for the largest or the smallest.
        values = (np.abs(net.draw(shape, "float32")) + 1) * (-1 if kind == "REDUCE_MAX" else 1)
        net.add(kind, [net.given(values), axes], net.tensor([n for axis, n in enumerate(shape) if axis not in axes]))
    return net


def sums(net):
    """The totals are carried from row to row where there are at least 8 pixels of int8."""
    cases = [((1, 3, 3, channels), (1, 2)) for channels in (3, 16, 37)]
    cases += [((2, 3, channels), (1,)) for channels in (2, 19, 32)] + [((1, 5, 12), (1,)), ((2, 3), (0, 1))]
    cases += [((vectors, depth), (1,)) for vectors, depth in [(1, 3), (17, 16), (16, 17), (3, 33)]]
    types = [("MEAN", "int8", 127), ("SUM", "int8", -3), ("MEAN", "int16", 0)]
    for (shape, axes), (kind, type, zero_point) in [
        *zip(cases, itertools.cycle(types)),
        *zip(cases[1:], itertools.cycle(types)),
    ]:
        values = net.extremes(shape, type)
        values[..., -1] = np.iinfo(type).min
        input = net.given(values, scale=0.0314159, zero_point=zero_point)
        kept = [size for axis, size in enumerate(shape) if axis not in axes]
        net.add(kind, [input, axes], net.tensor(kept, type, 0.11 if kind == "SUM" else 0.0217, zero_point))
    return net


def largest_and_smallest(net):
    """With totals that are carried, that are stored at once, and that lie along the last axis."""
    shapes = [((1, 4, 3, 19), (1, 2)), ((2, 3, 21), (1,)), ((17, 21), (1,))]
    kinds = [("REDUCE_MAX", "int8"), ("REDUCE_MIN", "int8"), ("REDUCE_MAX", "int16")]
    for (shape, axes), (kind, type) in itertools.product(shapes, kinds):
        values = net.extremes(shape, type)
        values[..., -1] = np.iinfo(type).min if kind == "REDUCE_MAX" else np.iinfo(type).max
        input = net.given(values, scale=0.03, zero_point=-7 * (type == "int8"))
        net.add(kind, [input, axes], net.like(input, shape=[n for axis, n in enumerate(shape) if axis not in axes]))
    return net


def softmaxes(net):
    for length, scale in zip((*LENGTHS, 300), itertools.cycle([0.004, 0.11, 0.9])):
        values = net.extremes((3, length), "int8")
        values[1] = -128
        net.unary("SOFTMAX", values, (scale, 3), "int8", 2**-8, -128, beta=1.0)
    net.unary("SOFTMAX", net.extremes((2, 9), "int8"), (0.07, 3), "int16", 2**-16, -32768, beta=1.0)
    return net


def float_sigmoids(net):
    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 200), np.linspace(0, 20, 300), [43.4, 86.9, 87.5, 89, 3e38]])
    for kind in ("LOGISTIC", "TANH"):
        net.unary(kind, np.append(sizes, -sizes).astype(np.float32), (), "float32")
    return net


def copies(net):
    for length in (3, 15, 16, 17, 33):
        x = net.given(net.draw((1, 2, 3, length), "int8"), scale=0.1)
        joined = net.add("CONCATENATION", [x, x], net.like(x, shape=(1, 2, 3, 2 * length)), axis=3)
        turned = net.add("TRANSPOSE", [joined, [0, 2, 1, 3]], net.like(x, shape=(1, 3, 2, 2 * length)))
        net.add("PAD", [turned, [[0, 0], [1, 0], [0, 1], [2, 1]]], net.like(x, shape=(1, 4, 3, 2 * length + 3)))
        net.add("RESIZE_NEAREST_NEIGHBOR", [x, [4, 6]], net.like(x, shape=(1, 4, 6, length)))
    return net


def float_vectors(net):
    """Softmax, with a masked input as attention has, and pools whose windows hang over the edges."""
    for length, beta in zip((1, 3, 4, 5, 33), itertools.cycle([1.0, 0.37])):
        values = net.draw((3, length), "float32")
        values[1, 0] = -1e9
        net.unary("SOFTMAX", values, (), "float32", beta=beta)
    kinds = itertools.cycle([("MAX_POOL_2D", "NONE"), ("AVERAGE_POOL_2D", "RELU6"), ("MAX_POOL_2D", "RELU")])
    for channels, (kind, activation) in zip((1, 3, 4, 5, 8, 130), kinds, strict=False):
        window = {"filter_height": 3, "filter_width": 4, "stride_h": 2, "stride_w": 2, "padding": "SAME"}
        input, output = net.operand((2, 5, 7, channels), "float32"), net.tensor((2, 3, 4, channels))
        net.add(kind, [input], output, fused_activation_function=activation, **window)
    return net


def one_of_each(net):
    """Layers that are large enough for the planner to choose each of these kernels, for the matrix of build flags."""
    x, rows = net.input((1, 5, 7, 19), "int8", 0.0314159, 3), net.input((1, 5, 7, 1), "int8", 0.0123457, -7)
    for kind in ("SUB", "MUL", "SQUARED_DIFFERENCE"):
        net.add(kind, [x, rows], net.like(x, scale=0.0432971))
    net.add("HARD_SWISH", [x], net.like(x, zero_point=-100))
    net.add("QUANTIZE", [x], net.like(x, type="uint8", zero_point=131))
    for axes, kept in [([1, 2], (1, 19)), ([2], (1, 5, 19)), ([3], (1, 5, 7))]:
        net.add("MEAN", [x, axes], net.like(x, shape=kept))
    net.add("SOFTMAX", [x], net.like(x, scale=2**-8, zero_point=-128), beta=1.0)
    net.add("PAD", [x, [[0, 0], [0, 0], [0, 0], [1, 2]]], net.like(x, shape=(1, 5, 7, 22)))
    wide = net.add("QUANTIZE", [x], net.tensor(x.shape, "int16", 1.7e-4))
    net.add("ADD", [wide, net.add("TANH", [wide], net.like(wide, scale=2**-15))], net.like(wide))
    real = net.add("DEQUANTIZE", [x], net.tensor(x.shape))
    net.add("QUANTIZE", [real], net.like(x, scale=0.0271828))
    for image in x, wide, real:
        net.add("RESIZE_BILINEAR", [image, [6, 9]], net.like(image, shape=(1, 6, 9, 19)))
    net.add("SUB", [real, net.add("LOGISTIC", [real], net.like(real))], net.like(real))
    net.add("SOFTMAX", [real], net.like(real), beta=1.0)
    net.add("MAXIMUM", [real, net.add("HARD_SWISH", [real], net.like(real))], net.like(real))
    net.add("MEAN", [real, [3]], net.tensor((1, 5, 7)))
    window = {"filter_height": 2, "filter_width": 2, "stride_h": 2, "stride_w": 2, "padding": "SAME"}
    net.add("MAX_POOL_2D", [real], net.tensor((1, 3, 4, 19)), **window)
    return net
