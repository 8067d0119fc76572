"""Sets `mcuplan quantize` beside ai-edge-quantizer and onnxruntime's quantiser, for a classifier with one input.

Each tool runs in a process of its own, and its result in the runtime that it is made for. ai-edge-quantizer pins an
older LiteRT, so it needs an environment of its own, whose interpreter `--ai-edge-python` names.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

KEY, INPUT = "serving_default", "input_0"
AI_EDGE_ALGORITHMS = "MIN_MAX_UNIFORM_QUANT", "OCTAV", "MSE"


def with_ai_edge(model: str, samples: str, output: str, bits: str, algorithm: str) -> None:
    from ai_edge_quantizer import algorithm_manager, qtyping, quantizer, recipe

    converter = quantizer.Quantizer(model, recipe.static_wi8_ai8())
    for operator in (qtyping.TFLOperationName.CONV_2D, qtyping.TFLOperationName.FULLY_CONNECTED):
        key = algorithm_manager.AlgorithmName[algorithm]
        converter.add_static_config(".*", operator, 8, int(bits), algorithm_key=key)
    ranges = converter.calibrate({KEY: [{INPUT: sample} for sample in np.load(samples)]})
    converter.quantize(ranges).export_model(output, overwrite=True)


def with_onnxruntime(model: str, samples: str, output: str, bits: str) -> None:
    import onnx
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        name, rest = onnx.load(model).graph.input[0].name, iter(np.load(samples))

        def get_next(self) -> dict | None:
            return next(({self.name: sample} for sample in self.rest), None)

    type = quantization.QuantType[f"QInt{bits}"]
    loaded = onnx.load(model)
    if loaded.opset_import[0].version < 13:  # Earlier sets have no scales per channel.
        loaded = onnx.version_converter.convert_version(loaded, 13)
    quantization.quantize_static(loaded, output, Reader(), per_channel=True, weight_type=type)


def classes(model: Path, samples: np.ndarray) -> np.ndarray:
    if model.suffix == ".onnx":
        import onnxruntime

        session = onnxruntime.InferenceSession(model)
        return np.array([session.run(None, {session.get_inputs()[0].name: each})[0].argmax() for each in samples])
    from tests.quantization.support import run_in

    return run_in("litert", model.read_bytes(), [samples])[0].reshape(len(samples), -1).argmax(axis=1)


def processor_seconds(command: Sequence[object]) -> float | None:
    """With those of its children. None if it fails."""
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    return None if status else usage.ru_utime + usage.ru_stime


def rows(arguments: argparse.Namespace, folder: Path) -> Iterator[str]:
    import mcuplan
    from mcuplan.formats.tflite.writer import write_tflite
    from mcuplan.ir.graph import OMITTED, Graph, Signature, everywhere

    numbers = itertools.count()

    def renamed(graph: Graph) -> Graph:
        tensors = dict.fromkeys([*graph.inputs, *(t for each in graph.operators for t in each.inputs + each.outputs)])
        return graph.substituted({t: replace(t, name=f"t{next(numbers)}") for t in tensors if t is not OMITTED})

    (folder / "plain.tflite").write_bytes(write_tflite([mcuplan.plan(arguments.model).graph]).content)
    graph = everywhere(renamed, mcuplan.load(folder / "plain.tflite").graphs[0])
    given, test = (
        np.load(path)[INPUT].astype(np.float32).reshape(-1, *graph.inputs[0].shape)
        for path in (arguments.calibration, arguments.test)
    )
    samples, signed, tflite, onnx = (folder / name for name in ("x.npy", "float.tflite", "out.tflite", "out.onnx"))
    np.save(samples, given)
    # ai-edge-quantizer reads only .tflite files, and only those with a signature and no name used twice.
    signed.write_bytes(write_tflite([graph], [Signature(KEY, 0, {INPUT: 0}, {"output_0": 0})]).content)
    expected = classes(arguments.model, test)
    for bits in arguments.weights:
        ours = ["--inputs", samples, "--test", arguments.test, "--weights", bits, "--min-agreement", 0, "-o", tflite]
        tools = {"mcuplan": ([sys.executable, "-m", "mcuplan", "quantize", arguments.model, *ours], tflite)}
        if arguments.ai_edge_python and bits in (4, 8):
            for name in AI_EDGE_ALGORITHMS[: 1 if bits == 8 else None]:
                command = [arguments.ai_edge_python, __file__, "with_ai_edge", signed, samples, tflite, bits, name]
                tools[f"ai-edge-quantizer, {name}"] = command, tflite
        if arguments.model.suffix == ".onnx" and bits in (4, 8):
            command = [sys.executable, __file__, "with_onnxruntime", arguments.model, samples, onnx, bits]
            tools["onnxruntime"] = command, onnx
        for tool, (command, output) in tools.items():
            seconds = processor_seconds(command)
            result = (
                "fails | " if seconds is None else f"{np.mean(classes(output, test) == expected):.1%} | {seconds:.1f}"
            )
            yield f"| {bits} | {tool} | {result} |"


def main() -> None:
    workers = {worker.__name__: worker for worker in (with_ai_edge, with_onnxruntime)}
    if sys.argv[1:] and sys.argv[1] in workers:
        workers[sys.argv[1]](*sys.argv[2:])
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("calibration", type=Path, help=f"an .npz with the array {INPUT}")
    parser.add_argument("test", type=Path, help="another")
    parser.add_argument("--weights", type=int, nargs="+", default=[8, 4])
    parser.add_argument("--ai-edge-python", type=Path)
    print("| bits | tool | agreement | processor seconds |\n|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for row in rows(parser.parse_args(), Path(folder)):
            print(row, flush=True)


if __name__ == "__main__":
    main()
