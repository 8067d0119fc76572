"""What a user could change, in sentences. Each piece of advice is some lines of text."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from mcuplan.errors import DoesNotFitError
from mcuplan.ir.graph import Model
from mcuplan.options import Options
from mcuplan.passes.edges import helpful_edge_options
from mcuplan.planning.shortages import ShortageError
from mcuplan.plans import Plan
from mcuplan.report.alternatives import plan_quietly
from mcuplan.report.fit import Report, flash_of

_FOR_THE_QUANTISER = """
    chip target clock flash_wait_states ram_limit flash_limit time_limit max_slice input_shape signature
""".split()
"""The options that say what the model is and what it must fit."""
_EDGE_ADVICE = {
    "input_type": "--input-type int8 drops a QUANTIZE, if your firmware can supply int8.",
    "output_type": "--output-type int8 drops a DEQUANTIZE, if your firmware can read int8.",
    "channels_last": "--channels-last drops a TRANSPOSE, if your data can have its channels last.",
}


def advise(plan: Plan, report: Report, asked: Options) -> list[str]:
    return [*_quantising(plan.model, asked, fits=report["fits"]), *_edges(plan), *_pools_without_code(report)]


def with_remedies(error: DoesNotFitError, model: Model, options: Options) -> DoesNotFitError:
    """Adds to the error's message what would save the thing that is short."""
    resource = error.resource if isinstance(error, ShortageError) else "ram"
    savings = {"ram": _saving_ram, "flash": _saving_flash}.get(resource)
    lines = [*(savings(model, options) if savings else ()), *_quantising(model, options, fits=False)]
    error.args = ("\n  ".join([str(error), *(line.replace("\n", "\n  ") for line in lines)]),)
    return error


def _saving_ram(model: Model, options: Options) -> Iterator[str]:
    frugal = replace(options, optimize="ram", ram_limit=None, flash_limit=None, time_limit=None)
    choices = {} if options.optimize == "ram" else {"--optimize ram": frugal}
    if not options.stream_input:
        choices["--optimize ram --stream-input"] = replace(frugal, stream_input=True)
    for flags, changed in choices.items():
        if plan := plan_quietly(model, changed):
            yield f"with {flags} it takes {plan.ram_bytes:,} bytes"


def _saving_flash(model: Model, options: Options) -> Iterator[str]:
    """Packed weights need RAM to be unpacked in, and streaming needs code."""
    free = replace(options, optimize="size", ram_limit=None, flash_limit=None, time_limit=None)
    if options.ram_limit is not None and (plan := plan_quietly(model, free)):
        yield f"with --optimize size and no limit on RAM it may take {flash_of(plan).at_most:,} bytes of flash"
    if not _has_float_weights(model):
        yield "narrower weights take less flash: give this limit and the float model to `mcuplan quantize`"


def _quantising(model: Model, options: Options, *, fits: bool) -> Iterator[str]:
    has_no_fpu = options.processor.target.backend.has_soft_floats
    if (fits and not has_no_fpu) or not _has_float_weights(model):
        return
    if has_no_fpu:
        reason = f"{options.target} has no FPU, so this model would be many times faster in int8"
    else:
        reason = "In int8, weights and activations take a quarter of the bytes, and less time"
    words = ["mcuplan", "quantize", str(model.path), "--inputs", "samples.npy", "-o", f"{model.path.stem}_int8.tflite"]
    for name in _FOR_THE_QUANTISER:
        given = None if name == "target" and options.chip else getattr(options, name)
        values = given if isinstance(given, list | tuple) else [given] * (given not in (None, "portable"))
        words += [word for value in values for word in (f"--{name.replace('_', '-')}", str(value))]
    yield f"{reason}.\nQuantise it, with typical inputs in samples.npy:\n  {shlex.join(words)}"


def _has_float_weights(model: Model) -> bool:
    """Whether most numbers in its constant matrices and filters are floats."""
    operators = (operator for graph in model.graphs for operator in graph.operators)
    weights = {each for operator in operators for each in operator.inputs if each.is_constant and len(each.shape) > 1}
    return 2 * sum(each.count for each in weights if "float" in each.type) > sum(each.count for each in weights)


def _edges(plan: Plan) -> Iterator[str]:
    helpful = helpful_edge_options(plan.graph)
    yield from (sentence for name, sentence in _EDGE_ADVICE.items() if name in helpful)


def _pools_without_code(report: Report) -> Iterator[str]:
    pools = [pool for pool in report["pools"] if pool["kind"] == "constant"]
    if pools and report["flash_limit_bytes"] is None and all(pool["limit_bytes"] is not None for pool in pools):
        room = sum(pool["limit_bytes"] - pool["bytes"] for pool in pools)
        code = report["estimated_flash_bytes"] - report["flash"]["constants"]
        if code > room:
            yield (
                f"Constant pools hold no code, and their {room:,} free bytes are too few for about {code:,} of it. "
                "--flash-limit counts both."
            )
