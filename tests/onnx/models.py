"""Small ONNX models for tests, and a comparison of their C with onnxruntime."""

from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest

import mcuplan
from mcuplan.formats.samples import Samples
from mcuplan.verification.running import execute
from mcuplan.verification.settings import BuildSettings

EXPORTED = Path(__file__).with_name("exported")
QUICK = BuildSettings(cflags=["-O0"])


def parsed(text, opset=20, **weights):
    """From ONNX's own text format, without its header. Weights are arrays, or shapes to fill at random."""
    opsets = f'"" : {opset}, "ai.onnx.ml" : 3, "com.microsoft" : 1, "local" : 1'
    model, random = (
        onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]>\n{text}"),
        np.random.default_rng(1),
    )
    for name, value in weights.items():
        array = random.normal(0, 0.5, value).astype(np.float32) if isinstance(value, tuple) else np.asarray(value)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def saved(folder, model):
    (path := folder / "net.onnx").write_bytes(model.SerializeToString())
    return path


def kinds(plan):
    return Counter(operator.kind for operator in plan.graph.walk())


def random_inputs(plan, count=4):
    random = np.random.default_rng(0)

    def draw(tensor):
        shape = count, *tensor.shape
        if tensor.type in ("float32", "bool"):
            return (
                random.normal(size=shape).astype(np.float32) if tensor.type == "float32" else random.random(shape) < 0.5
            )
        return random.integers(
            np.iinfo(tensor.dtype).min, np.iinfo(tensor.dtype).max, shape, tensor.dtype, endpoint=True
        )

    return [draw(tensor) for tensor in plan.graph.inputs]


def expected_outputs(path, inputs):
    """One array for each output, with a first axis of samples."""
    onnxruntime = pytest.importorskip("onnxruntime")
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, settings)
    edges, results = session.get_inputs(), []
    for sample in zip(*inputs, strict=True):
        values = (
            np.asarray(x, np.float16 if "float16" in edge.type else None) for edge, x in zip(edges, sample, strict=True)
        )
        outputs = session.run(None, {edge.name: x for edge, x in zip(edges, values, strict=True)})
        results.append([np.float32([list(row.values()) for row in y]) if isinstance(y, list) else y for y in outputs])
    return [np.stack(each) for each in zip(*results, strict=True)]


def both_outputs(path, inputs=None, **options):
    """The plan, what its C gives, and what onnxruntime gives."""
    plan = mcuplan.plan(path, effort="low", **options)
    inputs = inputs or random_inputs(plan)
    return plan, execute(plan, Samples.of(inputs), settings=QUICK), expected_outputs(path, inputs)


def assert_like_onnxruntime(path, inputs=None, tolerance=1e-5, **options):
    plan, found, expected = both_outputs(path, inputs, **options)
    for tensor, ours, theirs in zip(plan.graph.outputs, found, expected, strict=True):
        assert ours.shape == theirs.shape, tensor.name
        np.testing.assert_allclose(
            ours, theirs, rtol=1e-4 * (ours.dtype.kind == "f"), atol=tolerance, err_msg=tensor.name
        )
    return plan
