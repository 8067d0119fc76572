"""Which reference decides, and what it allows."""

import sys
from pathlib import Path

import numpy as np
import pytest

import mcuplan
from mcuplan.toolchain.tools import WHEELS
from mcuplan.verification.child import RefusedError, last_words, run_reference
from mcuplan.verification.disagreements import tflm_fault
from mcuplan.verification.probe import TfliteFile, probe
from mcuplan.verification.samples import random_samples
from mcuplan.verification.server import LOADED
from tests.builder import Builder
from tests.ops.detection_models import Detections
from tests.support import load
from tests.verify import models


def verify(net, **options):
    return mcuplan.verify(load(net), target="cortex-m3", **options).targets[0]


def unary(kind, type, scale, zero_point=0, /, *operands, **output):
    net = Builder()
    x = net.input((2, 4, 4, 1), type, scale, zero_point)
    net.add(kind, [x, *operands], net.like(x, **output))
    return net


def test_litert_allows_only_the_known_rounding_and_says_so():
    allowed = verify(models.classifier("circle"), against="litert")
    exact = verify(models.classifier("circle"), rounding="litert")
    assert allowed.passed and exact.passed
    assert verify(models.classifier("circle"), against="litert", checked=False).passed
    assert not np.array_equal(allowed.outputs[0], exact.outputs[0])
    assert "FULLY_CONNECTED by 1" in allowed.notes[0]
    assert (exact.reference, exact.notes) == ("litert", ())


def test_litert_stands_in_where_tflm_cannot_run_the_model():
    result = verify(unary("TILE", "int8", 0.1, 0, [1, 1, 1, 2], shape=(2, 4, 4, 2)))
    assert (result.passed, result.reference) == (True, "litert")
    assert result.notes[0].startswith("TFLM cannot run this model (")


def test_litert_stands_in_where_tflm_is_wrong():
    result = verify(unary("RELU6", "int8", 0.1, scale=0.05))
    assert (result.passed, result.reference) == (True, "litert")
    assert "known to be wrong where RELU6 (operator 0)" in result.notes[0]


@pytest.mark.parametrize(
    "net",
    [
        unary("RELU6", "int8", 0.1, scale=0.05),
        unary("TANH", "int8", 9.0, scale=1 / 128),
        unary("SPACE_TO_BATCH_ND", "int8", 0.1, 7, [2, 2], [[1, 1], [1, 1]], shape=(8, 3, 3, 1)),
    ],
)
def test_a_listed_fault_is_real(net):
    WHEELS["tflm"].require()
    model = load(net)
    (graph,) = model.graphs
    given = {graph.inputs[0]: np.arange(-16, 16, dtype=np.int8).reshape(1, -1)}
    content, (values,) = probe(TfliteFile.of_model(mcuplan.plan(model)), given, graph.outputs)
    tflm, litert = (run_reference(name, content, [[values[0]]], 1, 1 << 20, 60) for name in ("tflm", "litert"))
    assert tflm_fault(graph)
    assert np.abs(tflm[0][0].astype(int) - litert[0][0]).max() > 1


def test_a_fault_of_both_references_is_not_blamed_on_the_code():
    net = Builder()
    x = net.input((256,), "int8", 0.03)
    net.add("DIV", [x, net.constant(100, "int8", 0.03)], net.like(x, scale=4.0))
    with pytest.raises(mcuplan.UnsupportedModelError, match="cannot be judged: TFLM is known to be wrong where a quot"):
        verify(net)


def test_equal_classes_of_a_detector_rank_by_their_index():
    net = Detections(runs=6)
    net.post_process("int8", classes=12, max_classes_per_detection=3, max_detections=30)
    net.check(against="litert", checked=True, self_test=True, cflags=["-O0"])


@pytest.mark.parametrize("against", ["tflm", "litert"])
def test_a_softmax_that_overflows_in_the_references(against):
    net = Builder()
    net.add("SOFTMAX", [net.input((1, 4), "int16", 12.0)], net.tensor((1, 4), "int16", 2**-15), beta=1.0)
    scores = np.int16([[30000, -30000, 2000, 0], [5, -32768, 5, 4]])
    result = verify(net, inputs=[scores], rounding=against)
    assert (result.passed, result.reference) == (True, against)
    assert np.allclose(result.outputs[0][:, 0] / 2**15, [[1, 0, 0, 0], [0.5, 0, 0.5, 0]], atol=1e-3)


@pytest.mark.parametrize("against", ["tflm", "litert"])
def test_the_operator_that_gives_quantize_an_infinity_is_named(against):
    net = Builder()
    x = net.input((4,))
    doubled = net.add("MUL", [net.add("LOG", [x], net.like(x)), [2.0, 2.0, -2.0, 1e30]], net.like(x))
    net.add("QUANTIZE", [doubled], net.tensor((4,), "int8", 0.1, -20))
    result = verify(net, inputs=[np.float32([[1, 1, 1, 1], [1, 0, 0, 2]])], rounding=against)
    assert result.passed and result.outputs[0][1].tolist() == [-20, -128, 127, 127]
    assert result.notes[0].startswith("LOG (operator 0) gives -inf in sample 1, which QUANTIZE (operator 2) can")


def test_without_the_tflm_wheel(monkeypatch):
    monkeypatch.setitem(sys.modules, "tflite_micro", None)
    assert verify(models.doubler()).notes == ("tflite-micro is not installed, so LiteRT is the reference",)
    with pytest.raises(mcuplan.MissingToolError, match="tflite-micro was not found: pip install"):
        verify(models.doubler(), against="tflm")
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    assert verify(models.doubler(), inputs=[[1.0, 2, 3, 4]], against=[[2.0, 4, 6, 8]]).passed


def test_a_model_that_no_reference_runs_is_not_blamed():
    net = Builder("circle")
    x = net.input((1, 2, 2, 1))
    net.add("INSTANCE_NORM", [x, [1.0], [0.0]], net.like(x), epsilon=0.1)
    with pytest.raises(mcuplan.UnsupportedModelError, match=r"LiteRT cannot run.*--against Y\.npz"):
        verify(net)


def test_a_file_that_no_runtime_loads_is_checked_against_its_lowered_graph():
    path = Path(__file__).parents[1] / "keras" / "open_batch" / "stacked.tflite"
    result = verify(path, samples=2, cycles=False)
    assert result.passed and result.reference.endswith("-lowered") and "as mcuplan lowered it" in result.notes[0]


def test_the_child_process_is_replaced_after_a_hang():
    WHEELS["litert"].require()
    net = Builder()
    condition, body = net.subgraph(), net.subgraph()
    for graph in (condition, body):
        flag = graph.input((1,), "bool")
        graph.add("LOGICAL_OR", [flag, flag], graph.like(flag))
    flag = net.input((1,), "bool")
    net.add("WHILE", [flag], net.like(flag), cond_subgraph_index=condition, body_subgraph_index=body)
    with pytest.raises(RefusedError, match="Timeout"):
        run_reference("litert", net.build(), [[np.array([True])]], 1, 0, 0.5)
    assert run_reference("litert", net.build(), [[np.array([False])]], 1, 0, 60) == [[[False]]]


def test_constant_outputs_get_a_warning():
    result = verify(unary("GREATER", "float32", None, 0, [200.0], type="bool"))
    assert result.passed
    assert "did not vary with the inputs" in result.notes[0]


def test_seeded_samples_repeat_and_span_the_range():
    (graph,) = load(models.classifier()).graphs
    (first,), (again,), (other,) = (random_samples(graph.inputs, 60, seed) for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert (first.min(), first.max()) == (-128, 127)


@pytest.mark.parametrize(
    ("log", "status", "words"),
    [
        (f"cpuinfo: no such file\n{LOADED}\nINFO: a delegate\nno op ONE_HOT\n \nfailed\n", 1, "no op ONE_HOT; failed"),
        (f"W0000 00:00 port.cc] on\n{LOADED}\nI0000 00:01 cpu.cc] AVX\n", -11, "it crashed: Segmentation fault"),
        ("a\nb\nTraceback:\nImportError: libc is too old\n", 1, "ImportError: libc is too old"),
    ],
)
def test_a_dying_reference_is_quoted_on_its_cause(log, status, words):
    assert last_words(log, status).endswith(words)
    assert not any(chatter in last_words(log, status) for chatter in ("cpu", "INFO", "port.cc"))
