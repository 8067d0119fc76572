"""Every float operator that has an integer form gets it, and LiteRT and TFLM then compute what the float model does."""

import numpy as np
import pytest

from tests.quantization.support import Network, normal, quantized, ratios, types_in

WINDOW = {"stride_h": 2, "stride_w": 1, "filter_height": 3, "filter_width": 2}
BORDER = [[0, 0], [1, 2], [2, 0], [0, 0]]


def in_both_runtimes(net, x, y):
    op, positive = net.op, net.op("ADD", net.op("ABS", y), 0.5)
    halves = net.add("SPLIT", [3, x], [net.tensor(()), net.tensor(())], num_splits=2)
    one_kind = "TANH LOGISTIC RELU RELU6 HARD_SWISH ELU NEG SQUARE ABS"
    pooling = "AVERAGE_POOL_2D", "MAX_POOL_2D"
    return {
        **{kind: op(kind, x) for kind in one_kind.split()},
        **{kind: op(kind, x, y) for kind in ("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")},
        **{kind: op(kind, x, **WINDOW) for kind in pooling},
        **{kind: op(kind, x, [1, 2], keep_dims=True) for kind in ("MEAN", "SUM", "REDUCE_MAX")},
        "convolution": net.convolution(x, (5, 3, 2, 4), stride=2, fused_activation_function="RELU6"),
        "dilated": net.convolution(x, (3, 2, 2, 4), dilation_h_factor=2, padding="VALID"),
        "grouped": net.convolution(x, (6, 3, 3, 2)),
        "depthwise": net.convolution(x, (4, 3, 3, 1), "DEPTHWISE_CONV_2D", depth_multiplier=1),
        "multiplied": net.convolution(x, (8, 2, 3, 1), "DEPTHWISE_CONV_2D", 2, depth_multiplier=2),
        "transposed": op("TRANSPOSE_CONV", [1, 12, 10, 3], net.filters(3, 3, 3, 4), x, stride_h=2, stride_w=2),
        "dense": net.dense(x, 4, 7),
        "constant matrix": op("BATCH_MATMUL", x, net.values(4, 3)),
        "two matrices": op("BATCH_MATMUL", x, y, adjoint_rhs=True),
        "global average": op(
            "AVERAGE_POOL_2D", x, stride_h=1, stride_w=1, filter_height=6, filter_width=5, padding="VALID"
        ),
        "softmax": op("SOFTMAX", x, beta=0.7),
        "leaky": op("LEAKY_RELU", x, alpha=0.2),
        "prelu": op("PRELU", x, net.values(4)),
        "rsqrt": op("RSQRT", positive),
        "divided": op("DIV", x, positive),
        "divided by a root": op("DIV", x, op("SQRT", positive)),
        "divided by a constant": op("DIV", x, net.values(4) ** 2 + 1),
        "three terms": op("ADD_N", x, y, positive),
        "cube": op("POW", op("TANH", x), 3.0),
        "joined": op("CONCATENATION", op("TANH", x), y, axis=3),
        "half": op("SUB", *halves),
        "padded": op("PAD", x, BORDER),
        "padded with 2": op("PADV2", x, BORDER, 2.0),
        "sliced": op("STRIDED_SLICE", x, [0, 1, 0, 0], [1, 6, 5, 4], [1, 2, 1, 1]),
        "turned": op("TRANSPOSE", x, [0, 3, 1, 2]),
        "nearest": op("RESIZE_NEAREST_NEIGHBOR", x, [9, 7]),
        "selected": op("SELECT_V2", np.arange(4) % 2 == 0, x, op("ADD", y, 1.0)),
        "unit length": op("L2_NORMALIZATION", x),
        "log softmax": op("LOG_SOFTMAX", x),
    }


def in_litert_only(net, x, y):
    op, positive = net.op, net.op("ADD", net.op("ABS", y), 0.5)
    return {
        "bilinear": op("RESIZE_BILINEAR", x, [9, 7], half_pixel_centers=True),
        "gelu": op("GELU", x),
        "exp": op("EXP", op("TANH", x)),
        "log": op("LOG", positive),
        "sqrt": op("SQRT", positive),
        "mirrored": op("MIRROR_PAD", x, BORDER),
        "tiled": op("TILE", x, [1, 2, 1, 1]),
        "gathered": op("GATHER", x, [3, 0, 3], axis=1),
        "gate": op("MUL", x, op("CAST", op("GREATER", op("SUB", positive, 9.0), -20.0, type="bool"))),
        "zeros": op("ADD", x, op("ZEROS_LIKE", y)),
    }


@pytest.mark.parametrize(("activations", "least"), [(8, 22), (16, 27)])
@pytest.mark.parametrize(("cases", "runtimes"), [(in_both_runtimes, ["litert", "tflm"]), (in_litert_only, ["litert"])])
def test_operators_become_integer_ones(cases, runtimes, activations, least):
    net = Network()
    outputs = cases(net, net.input((1, 6, 5, 4)), net.input((1, 6, 5, 4)))
    net.output(*outputs.values())
    result = quantized(net, [normal(48, 6, 5, 4, seed=seed) for seed in (1, 2)], activations=activations)
    assert types_in(result) <= {"int8", "int16", "bool"}
    assert {tensor.type for tensor in result.plan.inputs} <= {f"int{activations}", "int16"}
    fresh = [normal(12, 6, 5, 4, seed=seed).clip(-3, 3) for seed in (3, 4)]
    for runtime in runtimes:
        found = dict(zip(outputs, ratios(net, result, fresh, runtime), strict=True))
        assert {name: ratio for name, ratio in found.items() if not ratio > least} == {}, runtime
