"""Runs ONNX's own node tests through the compiler, many to a build.

`python -m tests.onnx.standard` counts the verdicts anew for the operator table. With a pattern, it prints those of the
cases whose names match.
"""

import functools
import re
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import mcuplan
from mcuplan.formats.samples import Samples
from mcuplan.ir.graph import Graph
from mcuplan.options import Options
from mcuplan.passes.checked import checked_graphs
from mcuplan.report.operators import NODE_TESTS
from mcuplan.verification.running import execute
from mcuplan.verification.settings import BuildSettings

OPERATORS_PER_BUILD = 400
LARGEST = np.finfo(np.float32).max
VERDICTS = "passes", "rounded", "refused"


@dataclass
class Trial:
    case: object
    model: object = None
    inputs: list = None
    verdict: str = "passes"
    """Otherwise it starts with "rounded", "refused" or "wrong"."""


@functools.cache
def cases():
    with warnings.catch_warnings(action="ignore"):
        return sorted(collect_testcases(None), key=lambda case: case.name)


def array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def loaded(case, folder):
    """The cases feed even shapes, axes and scales at run time, where real models have constants.

    So if a case is refused, its small and integer inputs are made constants, and failing that all but the first.
    """
    given = dict(zip((each.name for each in case.model.graph.input), map(array, case.data_sets[0][0]), strict=False))
    arrays = {name: np.asarray(value) for name, value in given.items() if isinstance(value, np.ndarray | np.generic)}
    small = [name for name, value in arrays.items() if value.ndim < 1 or value.dtype == np.int64]
    for fixed in dict.fromkeys([(), tuple(small), tuple(dict.fromkeys([*small, *list(arrays)[1:]])), tuple(arrays)]):
        proto = onnx.ModelProto.FromString(case.model.SerializeToString())
        proto.graph.initializer.extend(onnx.numpy_helper.from_array(arrays[name], name) for name in fixed)
        (path := folder / "case.onnx").write_bytes(proto.SerializeToString())
        try:
            model = mcuplan.load(path)
            model = model.for_shapes({tensor: arrays[tensor.name].shape for tensor in model.graphs[0].inputs})
            inputs = [replace(tensor, unknown_axes=()) for tensor in model.graphs[0].inputs]
            graph = model.graphs[0].substituted(dict(zip(model.graphs[0].inputs, inputs, strict=True)))
            model = replace(model, graphs=(graph,), translate=None)
            checked_graphs(model, Options())
            return Trial(case, model, [arrays[tensor.name].astype(tensor.dtype) for tensor in inputs])
        except mcuplan.UnsupportedModelError as error:
            reason = str(error).removeprefix(f"{path}: ")
        except mcuplan.InvalidModelError as error:
            return Trial(case, verdict=f"wrong: it is called invalid: {error}")
        if "run time" not in reason and "constant" not in reason:
            break
    return Trial(case, verdict=f"refused: {reason}")


def run_together(trials):
    graphs = []
    for number, trial in enumerate(trials):
        graph = trial.model.graphs[0]
        named = [tensor for tensor in (*graph.inputs, *graph.writers()) if tensor.origin]
        own = {t: replace(t, name=f"{number} {t.name}", origin=(0, 10_000 * number + t.origin[1])) for t in named}
        graphs.append(graph.substituted(own))
    joined = Graph(*(sum((getattr(each, part) for each in graphs), ()) for part in ("inputs", "outputs", "operators")))
    inputs = Samples.of([value[None] for trial in trials for value in trial.inputs])
    model = replace(trials[0].model, graphs=(joined,))
    outputs = iter(execute(mcuplan.plan(model, effort="low"), inputs, settings=BuildSettings(cflags=["-O0"])))
    for trial in trials:
        is_quantized = any(tensor.quantization for tensor in trial.model.graphs[0].writers())
        wanted = [np.asarray(array(each)) for each in trial.case.data_sets[0][1]]
        found = [next(outputs)[0] for _ in wanted]
        pairs = list(zip(found, wanted, strict=True))
        if missed := [(ours, theirs) for ours, theirs in pairs if not passes(ours, theirs, trial.case)]:
            largest = max((np.abs(each).max(initial=0) for each in wanted if each.dtype.kind == "f"), default=0)
            is_close = all(rounds_alike(*pair, largest, is_quantized) for pair in missed)
            ours, theirs = (each.ravel()[:8].tolist() for each in missed[0])
            trial.verdict = "rounded" if is_close else f"wrong: an output starts with {ours}, not {theirs}"


def has_its_form(found, expected):
    return (found.shape, found.dtype) == (
        expected.shape,
        np.float32 if expected.dtype == np.float16 else expected.dtype,
    )


def passes(found, expected, case):
    """By the case's own tolerance. The largest float counts as infinite, since TFLite's arithmetic clamps to it."""
    if not has_its_form(found, expected) or found.dtype.kind != "f":
        return has_its_form(found, expected) and np.array_equal(found, expected)
    found, expected = (each.astype(np.float32).clip(-LARGEST, LARGEST) for each in (found, expected))
    return np.allclose(found, expected, case.rtol, case.atol, equal_nan=True)


def rounds_alike(found, expected, largest, is_quantized):
    """Within one step of a quantised result, or 4 units in the last place of the case's largest float result."""
    allowed = 4 * float(np.spacing(largest)) if expected.dtype.kind == "f" else int(is_quantized)
    return has_its_form(found, expected) and np.abs(found.astype(np.float64) - expected).max(initial=0) <= allowed


def trials(chosen):
    with tempfile.TemporaryDirectory() as folder:
        found = [loaded(case, Path(folder)) for case in chosen]
    batch, size = [], 0
    for trial in (each for each in found if each.model):
        batch.append(trial)
        size += sum(1 for _ in trial.model.graphs[0].walk())
        if size >= OPERATORS_PER_BUILD:
            run_together(batch)
            batch, size = [], 0
    if batch:
        run_together(batch)
    return found


@functools.cache
def cases_by_operator():
    """A case that is "expanded" into the function which defines its operator counts for that operator."""
    by_name, found = {case.name: case for case in cases()}, defaultdict(list)
    for case in cases():
        own = by_name.get(re.sub(r"_expanded(_ver\d+)?$", "", case.name), case)
        found[max(own.model.graph.node, key=lambda node: node.ByteSize()).op_type].append(case)
    return dict(sorted(found.items()))


def counts(operators):
    """For each operator, how many of its cases have each verdict. A wrong result is an error."""
    owners = {case.name: name for name in operators for case in cases_by_operator()[name]}
    found = trials([case for name in operators for case in cases_by_operator()[name]])
    wrong = [f"{each.case.name} is {each.verdict}" for each in found if each.verdict.startswith("wrong")]
    assert not wrong, "\n".join(wrong)
    tally = Counter((owners[each.case.name], each.verdict.partition(":")[0]) for each in found)
    return {name: [tally[name, verdict] for verdict in VERDICTS] for name in operators}


if __name__ == "__main__":
    if sys.argv[1:]:
        for trial in trials([case for case in cases() if re.search(sys.argv[1], case.name)]):
            print(trial.case.name, trial.verdict)
    else:
        lines = ["# Written by `python -m tests.onnx.standard`.", f'onnx = "{onnx.__version__}"', "", "[cases]"]
        lines += [f"# {', '.join(VERDICTS)}", *(f"{name} = {row}" for name, row in counts(cases_by_operator()).items())]
        NODE_TESTS.write_text("\n".join(lines) + "\n", "utf-8")
