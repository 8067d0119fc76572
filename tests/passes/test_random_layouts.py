"""Random graphs of transposes, reshapes and whatever can be folded or reordered among them.

LiteRT runs each graph as it was and as the passes leave it, which checks every inner tensor without building any C.
"""

import math
from dataclasses import replace

import numpy as np

from mcuplan.formats.tflite.writer import write_tflite
from mcuplan.options import Options
from mcuplan.passes import simplify
from mcuplan.passes.checked import checked_graphs
from mcuplan.passes.derived import from_file_form, in_file
from mcuplan.passes.transposes import transposed_bytes
from mcuplan.verification.child import run_reference
from tests.passes.test_folding import Normalised
from tests.support import load


class Tangle(Normalised):
    def __init__(self, seed):
        super().__init__("float32", seed)
        tensors = [self.activations(self.pick((1, 4, 3, 6), (2, 3, 4), (1, 6, 1, 4), (2, 2, 3, 2)))]
        for _ in range(self.between(4, 16)):
            x = self.pick(*tensors[-2:], tensors[-1], tensors[-1], self.pick(*tensors))
            if x.shape and math.prod(x.shape) < 600:
                tensors.append(self.pick(self.shuffle, self.shuffle, self.layer, self.rearrange)(x, tensors))

    def shuffle(self, x, _):
        if self.pick(True, True, False):
            return self.transpose(x, self.random.permutation(len(x.shape)).tolist())
        first = self.pick(*(n for n in range(1, 7) if math.prod(x.shape) % n == 0))
        merged = (math.prod(x.shape[:2]), *x.shape[2:])
        return self.reshape(x, self.pick((first, math.prod(x.shape) // first), merged, (1, *merged)))

    def layer(self, x, tensors):
        axis = self.between(0, len(x.shape) - 1)
        match self.pick("convolution", "dense", "norm", "relu", "add", "gate"):
            case "convolution" if len(x.shape) == 4:
                return self.convolve(x, self.pick((1, 1), (2, 2)), x.shape[3], activation=self.pick("NONE", "RELU"))
            case "dense":
                return self.dense(x, math.prod(x.shape[axis:]))
            case "norm":
                return self.batch_norm(x, axis)
            case "add":
                fitting = [each for each in tensors if each.shape == x.shape[len(x.shape) - len(each.shape) :]]
                return self.step("ADD", x, self.pick(*fitting))
            case "gate":
                shape = np.where(np.arange(len(x.shape)) == axis, 1, x.shape)
                return self.step("SUB", x, self.add("MEAN", [x, [axis]], self.tensor(shape), keep_dims=True))
        return self.step(self.pick("RELU", "RELU6", "TANH"), x)

    def rearrange(self, x, _):
        axis, rank = self.between(0, len(x.shape) - 1), len(x.shape)
        unit = np.eye(rank, dtype=np.int32)[axis]
        without, doubled = self.tensor(np.delete(x.shape, axis)), self.tensor(x.shape * (1 + unit))
        match self.pick("sum", "unpack", "tile", "join", "reverse", "cumulate", "gather", "split", "index"):
            case "sum":
                return self.add("SUM", [x, [axis]], without)
            case "unpack":
                parts = [self.like(without) for _ in range(x.shape[axis])]
                return self.add("UNPACK", [x], parts, axis=axis, num=len(parts))[-1]
            case "tile":
                return self.add("TILE", [x, 1 + unit], doubled)
            case "join":
                return self.add("CONCATENATION", [x, self.values(*x.shape)], doubled, axis=axis)
            case "cumulate":
                return self.step("CUMSUM", x, axis)
            case "gather":
                return self.add(
                    "GATHER", [x, self.random.integers(0, x.shape[axis], 2 * x.shape[axis])], doubled, axis=axis
                )
            case "split" if x.shape[axis] % 2 == 0:
                return self.add("SPLIT", [axis, x], [self.tensor(x.shape // (1 + unit)) for _ in "ab"], num_splits=2)[0]
            case "index":
                masks = {"begin_mask": ~(1 << axis), "end_mask": ~(1 << axis), "shrink_axis_mask": 1 << axis}
                return self.add("STRIDED_SLICE", [x, -unit, 0 * unit, [1] * rank], without, **masks)
        return self.step("REVERSE_V2", x, [axis])


def every_result(graph, sample):
    tensors = tuple(graph.writers())
    content = write_tflite([replace(graph, outputs=tensors)]).content
    return dict(zip(tensors, run_reference("litert", content, [[sample]], len(tensors), 0, 60)[0], strict=True))


def check(seed):
    """Returns the transposed bytes before and after."""
    graph = checked_graphs(load(Tangle(seed)), Options())[0]
    rewritten = simplify(graph, Options())
    sample = np.random.default_rng(seed).normal(0, 1, graph.inputs[0].shape).astype(np.float32)
    expected, found = every_result(graph, sample) | {graph.inputs[0]: sample}, every_result(rewritten, sample)
    assert rewritten.outputs == graph.outputs
    for tensor, values in found.items():
        if in_file(tensor).origin:
            wanted = from_file_form(tensor, expected[in_file(tensor)][None])[0]
            np.testing.assert_allclose(values, wanted, atol=1e-4 * max(1, abs(wanted).max()), err_msg=f"seed {seed}")
    return transposed_bytes(graph), transposed_bytes(rewritten)


def test_every_tensor_keeps_its_values():
    before, after = np.sum(list(map(check, range(120))), axis=0)
    assert after < 0.7 * before
