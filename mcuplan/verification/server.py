"""The child process that runs the reference runtimes, which can crash or hang on a model.

It is started as a script, and answers each pickled request on its standard input until that is closed.
"""

import faulthandler
import os
import pickle
import sys
from typing import Any

from numpy.typing import NDArray

Samples = list[list[NDArray[Any]]]
LOADED = "The runtime is loaded."
"""Printed after the import, to set apart what libraries log as they load."""


def run_tflm(model: bytes, samples: Samples, outputs: int, arena_bytes: int) -> Samples:
    from tflite_micro import runtime

    print(LOADED, file=sys.stderr, flush=True)
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=arena_bytes)
    results = []
    for sample in samples:
        for index, array in enumerate(sample):
            interpreter.set_input(array, index)
        interpreter.invoke()
        results.append([interpreter.get_output(index).copy() for index in range(outputs)])
    return results


def run_litert(model: bytes, samples: Samples) -> Samples:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    print(LOADED, file=sys.stderr, flush=True)
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()
    results = []
    for sample in samples:
        for detail, array in zip(inputs, sample, strict=True):
            interpreter.set_tensor(detail["index"], array)
        interpreter.invoke()
        results.append([interpreter.get_tensor(detail["index"]) for detail in outputs])
    return results


def run_onnxruntime(model: bytes, samples: Samples) -> Samples:
    import onnxruntime

    print(LOADED, file=sys.stderr, flush=True)
    options = onnxruntime.SessionOptions()
    # Each node then computes what ONNX defines. Its fused integer kernels can saturate on some x86 processors.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [each.name for each in session.get_inputs()]
    return [session.run(None, dict(zip(names, sample, strict=True))) for sample in samples]


def serve() -> None:
    # The runtimes print, so the answers get the standard output to themselves.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        runtime, model, samples, outputs, arena_bytes, timeout = pickle.load(sys.stdin.buffer)
        faulthandler.dump_traceback_later(timeout, exit=True)
        try:
            run = run_litert if runtime == "litert" else run_onnxruntime
            answer = run_tflm(model, samples, outputs, arena_bytes) if runtime == "tflm" else run(model, samples)
        except Exception as error:
            sys.exit(str(error))
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    serve()
