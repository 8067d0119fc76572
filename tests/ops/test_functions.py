import itertools

import numpy as np

from tests.ops.cases import QUANTIZED, Cases, by_reference
from tests.support import covers

SPANS = [0.3, 2, 5, 9, 16, 30, 100]
FIXED_OUTPUTS = {
    ("LOGISTIC", "int8"): (2**-8, -128),
    ("LOGISTIC", "uint8"): (2**-8, 0),
    ("LOGISTIC", "int16"): (2**-15, 0),
    ("TANH", "int8"): (2**-7, 0),
    ("TANH", "uint8"): (2**-7, 128),
    ("TANH", "int16"): (2**-15, 0),
}
OPTIONS = {
    "LEAKY_RELU": [{"alpha": 0.2}, {"alpha": 1.7}, {"alpha": -0.3}],
    "GELU": [{"approximate": False}, {"approximate": True}],
}


def add_function(net, against, kind, type, quantization, **options):
    values = net.draw((4, 256) if type == "int16" else (1, 16, 16), type)
    if kind in ("SQRT", "RSQRT") or (kind, type) == ("LOG", "float32"):  # The references fail below 0.
        values = np.abs(values) if type == "float32" else values.clip(quantization["zero_point"])
    x = net.given(values, **quantization)
    if (kind, type) in FIXED_OUTPUTS:
        y = net.tensor(x.shape, type, *FIXED_OUTPUTS[kind, type])
    elif type not in QUANTIZED or (against, kind) == ("tflm", "RELU6"):  # TFLM's RELU6 ignores the output's scale.
        y = net.like(x)
    else:
        span = x.scale * 2 ** np.iinfo(type).bits
        y = net.result(x.shape, type, {"LOG": 10, "SQRT": span**0.5 * 2, "RSQRT": 16 / span**0.5}.get(kind, span))
    net.add(kind, [x], y, **options)


@by_reference(
    tflm={
        "CEIL COS EXP FLOOR LOG NEG ROUND SIN SQRT SQUARE": "float32",
        "ELU HARD_SWISH": "float32 int8",
        "ABS LEAKY_RELU LOGISTIC RELU RELU6 RSQRT TANH": "float32 int8 int16",
        "LOGICAL_NOT": "bool",
    },
    litert={
        "ABS": "int8 int16 int32",
        "NEG": "int32 int64",
        "ELU": "int8",
        "EXP LOG RSQRT SQRT": "int8 int16",
        "HARD_SWISH": "int8 uint8",
        "GELU LEAKY_RELU LOGISTIC RELU RELU6 TANH": "float32 int8 uint8 int16",
        "RELU_N1_TO_1 RELU_0_TO_1": "float32 int8 uint8",
    },
)
def test_functions_over_varied_scales(against, pairs):
    net = Cases()
    for kind, type in pairs:
        options = OPTIONS.get(kind, [{}])
        spans = SPANS if type in QUANTIZED else SPANS[: len(options)]
        for span, chosen in zip(spans, itertools.cycle(options)):
            if kind != "EXP" or span < 20:  # Beyond that, LiteRT overflows.
                add_function(net, against, kind, type, net.quantization(type, span), **chosen)
        if type == "int16" and kind in ("LOGISTIC", "TANH"):
            for exponent in (-13, -12, -11, 4.1, 9):
                add_function(net, against, kind, type, {"scale": 2**exponent})
    net.check(against)


@covers("ATAN2", "float32")
@covers("SIGN", "float32 int32")
def test_atan2_and_sign_on_the_axes_and_in_every_quadrant():
    net = Cases()
    y, x = (net.given(each) for each in np.meshgrid(*[np.float32([-7, -1e-3, -0.0, 0, 0.4, 1, 300])] * 2))
    net.add("ATAN2", [y, x], net.like(x))
    for values in x, net.given(np.int32([-(2**31), -1, 0, 1, 9])):
        net.add("SIGN", [values], net.like(values))
    net.check("litert")


@covers("POW", "float32 int32")
def test_pow():
    net = Cases()
    bases = net.given(np.abs(net.draw((3, 5), "float32")))
    net.add("POW", [bases, net.given(net.draw((5,), "float32") / 3)], net.like(bases))
    signed = net.operand((3, 5), "float32")
    net.add("POW", [signed, 3.0], net.like(signed))
    integers = net.given(np.arange(-4, 5, dtype=np.int32).reshape(9, 1))
    net.add("POW", [integers, net.given(np.arange(8, dtype=np.int32))], net.tensor((9, 8), "int32"))
    net.check("litert")
