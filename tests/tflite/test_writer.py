"""A graph that is written as a .tflite file gives the same results in LiteRT and TFLM as the file that it came from."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest

import mcuplan
from mcuplan.formats.tflite.operators import option_fields
from mcuplan.formats.tflite.writer import write_tflite
from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ops.compound import Compound
from mcuplan.ops.functions import Unary
from mcuplan.options import Options
from mcuplan.passes.checked import checked_graphs
from mcuplan.passes.padding import absorb_padding
from mcuplan.verification.child import RefusedError, run_reference
from tests.builder import Builder
from tests.robustness import originals
from tests.robustness.families import audio, transforms, with_history
from tests.support import load


def checked(model):
    return checked_graphs(load(model), Options())[0]


def results(runtime, content, graph):
    """The bytes of each output in three runs, between which the state carries over."""
    draw = np.random.default_rng(0)
    samples = [[draw.uniform(0, 2 if t.type == "int32" else 100, t.shape).astype(t.dtype) for t in graph.inputs]] * 3
    outputs = run_reference(runtime, content, samples, len(graph.outputs), 1 << 22, 60)
    return [[output.tobytes() for output in run] for run in outputs]


def only_the_model(family):
    return lambda random: family(random)[0]


def described(graph):
    def tensor(each):
        data = None if each.data is None else each.data.tobytes()
        return each.name, each.type, each.shape, each.quantization, data, each.variable, each.unknown_axes

    def operator(each):
        options = [getattr(each, name) for name, _ in option_fields(type(each)).values()]
        operands = [list(map(tensor, side)) for side in (each.inputs, each.outputs, each.intermediates)]
        return each.kind, operands, options, list(map(described, each.subgraphs))

    return [list(map(tensor, side)) for side in (graph.inputs, graph.outputs)], list(map(operator, graph.operators))


def test_what_is_written_reads_back_the_same_and_is_written_the_same():
    kinds = set()
    for seed in range(250):
        model = load(originals.original(random.Random(seed)))
        first = write_tflite(model.graphs, model.signatures).content
        again = load(first)
        assert again.signatures == model.signatures
        assert write_tflite(again.graphs, again.signatures).content == first
        if not {"CONV_2D", "DEPTHWISE_CONV_2D", "RESHAPE"} & {each.kind for each in model.graphs[0].walk()}:
            assert described(again.graphs[0]) == described(model.graphs[0])  # Those three may gain an operand.
            kinds |= {each.kind for each in model.graphs[0].walk()}
    assert len(kinds) > 60


@pytest.mark.parametrize(
    ("runtime", "families", "count"),
    [
        ("litert", [originals.elementwise, originals.along_axes, originals.movement, originals.weighted], 30),
        ("litert", [originals.control_flow, originals.converted], 6),
        ("tflm", [originals.graph, *map(only_the_model, [with_history, audio, transforms])], 3),
    ],
)
def test_a_checked_graph_runs_as_its_file_does(runtime, families, count):
    compared = 0
    for family in families:
        for seed in range(count):
            net = family(random.Random(seed))
            content = net if isinstance(net, bytes) else net.build()
            try:
                graph = checked(content)
                expected = results(runtime, content, graph)
            except (mcuplan.Error, RefusedError):
                continue
            if not graph.operators:
                continue  # It was folded away, which other tests check.
            if (runtime, graph.operators[0].kind, graph.operators[0].variant) == ("litert", "SVDF", "int8"):
                continue  # LiteRT takes an int8 state for int16, and reads past its end.
            written = write_tflite([absorb_padding(graph).without_dead_code()]).content
            assert results(runtime, written, graph) == expected, (family.__name__, seed)
            compared += 1
    assert compared >= len(families) * count // 2


@pytest.mark.parametrize(("runtime", "bits"), [("tflm", 4), ("litert", 4), ("litert", 2)])
def test_narrow_weights(runtime, bits):
    net, values = Builder(), np.random.default_rng(0).integers(-(2**bits) // 2, 2**bits // 2, (7, 64))
    scales = np.linspace(0.01, 0.02, 7) if runtime == "litert" else 0.01  # TFLM's int4 dense layer has one scale.
    weights = net.constant(values, "int8", scales)
    net.add("FULLY_CONNECTED", [net.input((1, 64), "int8", 0.1, 50), weights, None], net.tensor((1, 7), "int8", 0.2))
    graph = checked(net)
    wide, narrow = (write_tflite([graph], (), {graph.operators[0].weights: n}).content for n in (8, bits))
    assert len(wide) - len(narrow) == values.size * (8 - bits) // 8
    assert np.array_equal(load(narrow).graphs[0].operators[0].weights.value, values)
    assert results(runtime, narrow, graph) == results(runtime, net.build(), graph)


def test_a_compound_operator_is_written_as_its_parts():
    class FourthPower(Compound):
        def parts(self):
            square = replace(self.output, name="square")
            pairs = (self.input, square), (square, self.output)
            return [Unary(kind="SQUARE", inputs=(x,), outputs=(y,)) for x, y in pairs]

    x, y = Tensor("x", "float32", (2,)), Tensor("y", "float32", (2,))
    operator = FourthPower(kind="FOURTH_POWER", inputs=(x,), outputs=(y,))
    written = write_tflite([Graph((x,), (y,), (operator,))])
    assert (written.tensors[y], written.operators[operator]) == ((0, 2), (0, 1))
    assert run_reference("tflm", written.content, [[np.float32([2, 3])]], 1, 1 << 16, 60)[0][0].tolist() == [16, 81]


def test_erf_is_written_as_a_tanh():
    x, y = Tensor("x", "float32", (1001,)), Tensor("y", "float32", (1001,))
    content = write_tflite([Graph((x,), (y,), (Unary(kind="ERF", inputs=(x,), outputs=(y,)),))]).content
    values = np.linspace(-6, 6, 1001, dtype=np.float32)
    ((found,),) = run_reference("tflm", content, [[values]], 1, 1 << 20, 60)
    np.testing.assert_allclose(found, [math.erf(value) for value in values], rtol=0, atol=3e-7)


def test_an_operator_that_the_format_lacks_is_refused():
    x, y = Tensor("x", "float32", (2,)), Tensor("y", "float32", (2,))
    with pytest.raises(mcuplan.UnsupportedModelError, match="WHERE cannot be written"):
        write_tflite([Graph((x,), (y,), (Operator(kind="WHERE", inputs=(x,), outputs=(y,)),))])
