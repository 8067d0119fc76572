"""Builds small float networks, and judges integer ones in runtimes that are not ours."""

from pathlib import Path

import numpy as np
import pytest

import mcuplan
from tests import support
from tests.builder import Builder

ROOT = Path(__file__).parents[2]
GESTURES, GESTURE_SAMPLES = (ROOT / "examples" / "models" / f"gestures.{suffix}" for suffix in ("tflite", "npz"))


class Network(Builder):
    """Leaves the shapes of results to be inferred."""

    def __init__(self, format="tflite"):
        super().__init__(format)
        self.random = np.random.default_rng(0)

    def op(self, kind, *inputs, type="float32", **options):
        return self.add(kind, inputs, self.tensor((), type), **options)

    def values(self, *shape, size=1.0):
        return (size * self.random.normal(size=shape)).astype(np.float32)

    def filters(self, *shape):
        return self.values(*shape, size=np.prod(shape[1:]) ** -0.5)

    def dense(self, x, depth, channels, **options):
        operands = self.filters(channels, depth), self.values(channels, size=0.2)
        return self.op("FULLY_CONNECTED", x, *operands, keep_num_dims=True, **options)

    def convolution(self, x, shape, kind="CONV_2D", stride=1, **options):
        weights = self.filters(*shape)
        weights = np.ascontiguousarray(weights.swapaxes(0, 3)) if kind == "DEPTHWISE_CONV_2D" else weights
        return self.op(kind, x, weights, self.values(shape[0], size=0.2), stride_h=stride, stride_w=stride, **options)


def normal(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def run_in(runtime, content, inputs, fresh=False):
    """Takes and gives real values, with a first axis of samples."""
    graph = support.load(content).graphs[0]
    run = {"litert": _litert, "tflm": _tflm}[runtime](content, len(graph.outputs), fresh)
    results = [run(list(map(_stored, sample, graph.inputs))) for sample in zip(*inputs, strict=True)]
    stored = map(np.array, zip(*results, strict=True))
    return [
        (y - np.float32(t.zero_point)) * t.scale if t.scale else y for y, t in zip(stored, graph.outputs, strict=True)
    ]


def _stored(values, tensor):
    if tensor.scale:
        limits = np.iinfo(tensor.dtype)
        values = np.clip(np.rint(values / tensor.scale) + tensor.zero_point, limits.min, limits.max)
    return np.asarray(values, tensor.dtype).reshape(tensor.shape)


def _litert(content, outputs, fresh):
    module = pytest.importorskip("ai_edge_litert.interpreter")

    def opened():
        lite = module.Interpreter(
            model_content=content, experimental_op_resolver_type=module.OpResolverType.BUILTIN_REF
        )
        lite.allocate_tensors()
        return lite

    kept = opened()

    def run(sample):
        lite = opened() if fresh else kept
        for detail, values in zip(lite.get_input_details(), sample, strict=True):
            lite.set_tensor(detail["index"], values)
        lite.invoke()
        return [lite.get_tensor(detail["index"]) for detail in lite.get_output_details()]

    return run


def _tflm(content, outputs, fresh):
    micro = pytest.importorskip("tflite_micro").runtime.Interpreter.from_bytes(content, arena_size=4 << 20)

    def run(sample):
        if fresh:
            micro.reset()
        for position, values in enumerate(sample):
            micro.set_input(values, position)
        micro.invoke()
        return [micro.get_output(position).copy() for position in range(outputs)]

    return run


def decibels(exact, actual):
    error = np.mean(np.square(np.float64(actual).ravel() - np.float64(exact).ravel()))
    return 10 * np.log10(np.var(exact) / max(error, 1e-20))


def quantized(model, inputs, **options):
    return mcuplan.quantize(support.load(model), inputs, **{"min_agreement": 0} | options)


def ratios(model, result, inputs, runtime="litert", fresh=False):
    """The signal-to-noise ratio of each output in that runtime, against the float model in LiteRT."""
    exact = run_in("litert", support.load(model).content, inputs, fresh)
    return list(map(decibels, exact, run_in(runtime, result.content, inputs, fresh)))


def operators_of(result):
    return list(support.load(result.content).graphs[0].walk())


def types_in(result):
    return {tensor.type for each in operators_of(result) for tensor in each.outputs}
