import numpy as np

from tests.ops.cases import Cases, by_reference
from tests.support import covers

REQUANTIZED = {
    "tflm": {"float32": "int8 int16", "int8": "int8 uint8 int16 int32", "uint8": "int8", "int16": "int8 int16 int32"},
    "litert": {"float32": "int8 uint8 int16", "int8": "int8", "uint8": "uint8 int16", "int16": "int8"},
}


@by_reference(tflm={"QUANTIZE": "float32 int8 uint8 int16 int32"}, litert={"QUANTIZE": "float32 int8 uint8 int16"})
def test_quantize(against, pairs):
    net = Cases()
    for kind, type in pairs:
        for target in REQUANTIZED[against].get(type, "int8 int16").split():
            for span in (3, 8, 40):
                wide = {"scale": span / 1e5, "zero_point": 9}
                x = net.given(net.draw((2, 128), type), **(wide if type == "int32" else net.quantization(type, 8)))
                net.add(kind, [x], net.tensor(x.shape, target, **(net.quantization(target, span) or wide)))
    halves = net.given(np.arange(-300, 300, dtype=np.float32) / 4)
    net.add("QUANTIZE", [halves], net.tensor([600], "int8", scale=0.5, zero_point=3))
    unsigned = net.given(net.draw([256], "uint8"), scale=0.5, zero_point=130)
    net.add("QUANTIZE", [unsigned], net.tensor([256], "int8", scale=0.5, zero_point=2))
    net.check(against)


@by_reference(tflm={"DEQUANTIZE": "int8 uint8 int16"}, litert={"DEQUANTIZE": "int8 uint8 int16"})
def test_dequantize(against, pairs):
    net = Cases()
    for kind, type in pairs:
        net.add(kind, [net.operand((2, 128), type)], net.tensor((2, 128)))
    net.check(against, tolerance=0)


@covers("DEQUANTIZE", "float16")
def test_channels_and_constants():
    net, channels = Cases(), {"scale": [0.1, 0.02, 0.5], "zero_point": [0, -4, 9], "axis": 1}
    x = net.operand((2, 3, 5), "float32")
    net.add("QUANTIZE", [x], net.tensor(x.shape, "int8", **channels))
    net.add("DEQUANTIZE", [net.given(net.draw(x.shape, "int8"), **channels)], net.like(x))
    halves = net.constant(net.draw(x.shape, "float32").astype(np.float16))
    for weights in (halves, net.constant(net.draw(x.shape, "int8"), **channels)):
        net.add("MUL", [x, net.add("DEQUANTIZE", [weights], net.like(x))], net.like(x))
    net.check("litert", tolerance=0)


@by_reference(
    tflm={"CAST": "float32 bool int8 int16 int32 uint32"},
    litert={"CAST": "float32 bool int8 uint8 int16 uint16 int32 uint32 int64"},
)
def test_cast(against, pairs):
    net = Cases()
    targets = {"tflm": "float32 int8 int16 int32", "litert": "float32 bool uint8 uint16 uint32 int64"}[against]
    for kind, type in pairs:
        x = net.given(net.draw((3, 20), type))
        for target in targets.split():
            net.add(kind, [x], net.tensor(x.shape, target))
    net.check(against)


def test_quantize_at_and_beside_every_half_step():
    net = Cases()
    for scale in np.float32([0.1, 1 / 255, 0.0371, 3e-7, 77.7]):
        halves = np.arange(-300.5, 301, dtype=np.float32) * scale
        nearby = [(halves.view(np.int32) + ulps).view(np.float32) for ulps in (-90, -9, -2, -1, 0, 1, 2, 9, 90)]
        x = net.given(np.concatenate([*nearby, np.float32([0, 511.7, 512, 513, -512, 4e4, -4e4]) * scale]))
        net.add("QUANTIZE", [x], net.tensor(x.shape, "int8", scale, net.random.integers(-128, 128)))
    net.check("tflm")
