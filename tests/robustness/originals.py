"""The small models that the fuzzer starts from. Between them they have every operator."""

from pathlib import Path

from mcuplan.ops.elementwise import Elementwise
from mcuplan.ops.logic import Comparison
from mcuplan.ops.reduction import OverAxes
from mcuplan.ops.registry import OPERATORS
from tests.builder import Builder
from tests.ops import cases, movement_cases
from tests.ops.signal_models import Streams
from tests.ops.test_convolution import add_random_convolution, add_transposed
from tests.ops.test_functions import FIXED_OUTPUTS
from tests.ops.test_movement import KINDS
from tests.ops.test_normalization import OUTPUTS
from tests.ops.test_recurrent import add_lstm, add_svdf
from tests.ops.test_scatter import add_scatter
from tests.ops.test_spectrogram import add_mfcc, add_spectrogram
from tests.ops.weighted_models import Net
from tests.random_graphs import RandomGraph
from tests.robustness.families import SPECIAL
from tests.schedule.test_control_flow import branch, counting_loop, handle
from tests.tflite.test_composites import add_composite, normalisation
from tests.tflite.test_compression import add_decoded

CONVERTED = sorted((Path(__file__).parents[1] / "keras").rglob("*.tflite"))
UNKNOWN = ()
"""The shape that converters write where they do not know the rank."""


def original(random):
    """A file's bytes."""
    families = [elementwise] * 6 + [movement] * 6 + [weighted] * 6 + [along_axes] * 3 + [shapes, control_flow] * 2
    model = random.choice([*families, *[special] * 8, *[signal] * 3, circle_only, graph, converted, newer])(random)
    return model if isinstance(model, bytes) else model.build()


def operator_of(random, base):
    kind = random.choice([kind for kind, definition in OPERATORS.items() if issubclass(definition.cls, base)])
    return kind, random.choice(OPERATORS[kind].types)


def elementwise(random):
    net, (kind, type) = cases.Cases(), operator_of(random, Elementwise)
    cls = OPERATORS[kind].cls
    operands = [net.operand((2, 3, 4), type)]
    for _ in range(cls.required_inputs - 1):
        shape = random.choice([(2, 3, 4), (4,), (3, 1), ()])
        fixed = net.constant(net.draw(shape, type), **net.quantization(type, 8))
        operands.append(random.choice([fixed, net.operand(shape, type)]))
    if kind.startswith("SELECT"):
        operands[0] = net.operand((2, 3, 4), "bool")
    to = {"QUANTIZE": "int8", "DEQUANTIZE": "float32", "CAST": "int16"}.get(kind, "bool" if cls is Comparison else type)
    fixed_output = FIXED_OUTPUTS.get((kind, type))
    net.add(kind, operands, net.tensor((2, 3, 4), to, *fixed_output) if fixed_output else net.result((2, 3, 4), to))
    return net


def along_axes(random):
    net = cases.Cases()
    if random.random() < 0.3:
        kind = random.choice(list(OUTPUTS))
        x = net.operand((3, 7), random.choice(OPERATORS[kind].types))
        options = {"beta": 1.0} if kind == "SOFTMAX" else {}
        net.add(kind, [x], net.tensor(x.shape, x.type, *OUTPUTS[kind].get(x.type, ())), **options)
    else:
        kind, type = operator_of(random, OverAxes)
        x = net.operand((1, 9, 3, 2), type)
        y = net.tensor(UNKNOWN, "int32") if kind.startswith("ARG") else net.like(x, shape=UNKNOWN)
        net.add(kind, [x, [random.randrange(4)]], y)
    return net


def movement(random):
    type = random.choice(["int8", "int8", "uint8", "int16", "float32"])
    drawn = movement_cases.Cases(type, random.getrandbits(32), constant=random.random() < 0.2)
    return drawn.draw([random.choice(KINDS)], 1).net


def weighted(random):
    net = Net(random.choice(["int8", "int8", "int8", "int16", "uint8", "float32", "hybrid"]), random.getrandbits(32))
    match kind := random.choice(["CONV_2D", "DEPTHWISE_CONV_2D", "POOL", "DENSE", "TRANSPOSED", "RECURRENT", "RESIZE"]):
        case "POOL":
            kind = random.choice(["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"])
            net.pool(kind, net.activations((1, 6, 5, 4)), random.choice([(2, 3), (6, 5)]), (2, 1), "VALID")
        case "DENSE":
            x, weights = net.activations((2, 6)), net.weights((6, 6), 6, constant=random.random() < 0.8)
            y = net.add("FULLY_CONNECTED", [x, weights, net.bias(6, x, weights)], net.result((2, 6)))
            net.add("BATCH_MATMUL", [y, weights], net.result((2, 6)))
        case "TRANSPOSED":
            add_transposed(net, (4, 3), (8, 6), (3, 3), (2, 2), "SAME")
        case "RECURRENT" if net.variant in ("int8", "float32") and random.random() < 0.5:
            add_svdf(net, 1, 5, 3, 2, 4, net.variant)
        case "RECURRENT":
            add_lstm(net, (1, 3, 4), 5, 2**-11, cell_clip=10.0)
        case "RESIZE":
            x = net.activations((1, 3, 4, 2))
            net.add("RESIZE_BILINEAR", [x, [7, 5]], net.like(x, shape=UNKNOWN))
        case _:
            add_random_convolution(net, kind)
    return net


def shapes(random):
    net = Builder()
    x = net.input((1, 3, 4), shape_signature=(-1, 3, 4))
    shape = net.add("SHAPE", [x], net.tensor((3,), "int32"), out_type="int32")
    wider = net.add("BROADCAST_ARGS", [shape, [2, 1, 1]], net.like(shape))
    rank = net.add("RANK", [net.add("BROADCAST_TO", [x, wider], net.tensor(UNKNOWN))], net.tensor((), "int32"))
    net.add("GATHER", [x, net.add("RANGE", [0, rank, 1], net.like(shape))], net.tensor(UNKNOWN), axis=2)
    return net


def control_flow(random):
    net = Builder()
    setup, x = net.subgraph(), net.input((2, 3))
    setup.add("ASSIGN_VARIABLE", [handle(setup, "total"), [[1.0, 2, 3], [4, 5, 6]]], [])
    net.add("CALL_ONCE", [], [], init_subgraph_index=setup)
    total = handle(net, "total")

    def step(body, counter, a, b):
        chosen = branch(net, body, a, lambda graph, x: graph.add("NEG", [x], graph.like(x)), lambda graph, x: x)
        return body.add("ADD", [chosen, b], body.like(a)), b

    y, _ = counting_loop(net, net, 3, [net.add("READ_VARIABLE", [total], net.like(x)), x], step)
    net.add("ASSIGN_VARIABLE", [total, y], [])
    net.output(y)
    net.signature("serve", {"x": x}, {"y": y})
    return net


def circle_only(random):
    net = cases.Cases("circle")
    kind, *shapes = random.choice(
        [("GRU", (12, 3), (12,), (12, 4), (12,), (1, 4)), ("RMS_NORM", (3,)), ("INSTANCE_NORM", (1,), (1,))]
    )
    net.add(kind, [net.input((6, 1, 3)), *(net.draw(shape, "float32") for shape in shapes)], net.tensor(UNKNOWN))
    return net


def newer(random):
    net = cases.Cases()
    x = net.input((40, 2))
    random.choice(
        [
            lambda: add_scatter(net, "float32", (3, 2), (4, 5, 2), constant=random.random() < 0.5),
            lambda: add_mfcc(net, add_spectrogram(net, x, 12, 5, squared=True), 6, 3),
            lambda: add_composite(net, x, normalisation(net, x.shape)),
            lambda: net.add("MUL", [x, add_decoded(net, (40, 2), "float32", 3)], net.like(x)),
        ]
    )()
    return net


def special(random):
    return random.choice(SPECIAL)(random)[0]


def signal(random):
    """One operator alone, since damage to a chain of them is mostly refused for not fitting the next."""
    net = Streams(seed=random.getrandbits(32))
    samples, channels = net.stream((6,)), net.stream((6,), "uint32")
    random.choice(
        [
            lambda: net.window(samples, 12),
            lambda: net.auto_scale(samples),
            lambda: net.rfft(samples, 8),
            lambda: net.irfft(samples),
            lambda: net.energy(samples, 1, 3),
            lambda: net.filter_bank(channels, 3),
            lambda: net.square_root(net.stream((6,), "uint64"), net.stream((), "int32")),
            lambda: net.subtract_noise(channels),
            lambda: net.control_gain(channels, channels, 6),
            lambda: net.logarithm(channels, 3, 64),
            lambda: net.delay(samples, 4),
            lambda: net.framer(samples, 5, 2, random.random() < 0.5),
            lambda: net.overlap_add(net.stream((2, 6)), 4),
            lambda: net.stacker(samples, 2, 1, 2),
        ]
    )()
    return net


def graph(random):
    return RandomGraph(random.getrandbits(32))


def converted(random):
    return random.choice(CONVERTED).read_bytes()
