"""`mcuplan.quantize`, which joins the stages."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Literal, Unpack

from mcuplan.errors import UnsupportedModelError, UsageError, naming
from mcuplan.files import one_command, refuse_overwriting, write_files
from mcuplan.formats import load
from mcuplan.formats.samples import Arrays
from mcuplan.ir.graph import Graph, Model
from mcuplan.options import Keywords, Options
from mcuplan.passes.checked import checked_graphs
from mcuplan.planning import make_plan
from mcuplan.planning.ports import feedback_ends
from mcuplan.quantization.calibration import Calibration
from mcuplan.quantization.comparison import Examiner
from mcuplan.quantization.diagnosis import layer_errors
from mcuplan.quantization.preparation import plain_float
from mcuplan.quantization.progress import Progress
from mcuplan.quantization.result import Quantized
from mcuplan.quantization.rules import activations_of, integer_widths
from mcuplan.quantization.search import best_that_fits
from mcuplan.quantization.selection import select
from mcuplan.quantization.sources import SampleSource
from mcuplan.quantization.workbench import Workbench, on_host
from mcuplan.targets import TARGETS
from mcuplan.verification.accuracy import takes_whole_sequences

MIN_AGREEMENT, MIN_AGREEMENT_AFTER_A_TRADE = 0.9, 0.8
"""Narrow weights and limits are a request to give up some accuracy, so they get the lower default."""
_SAMPLES_FOR_LAYERS = 64


@one_command()
def quantize(
    model: Model | Path | str,
    samples: Arrays,
    output: Path | str | None = None,
    *,
    weights: int = 8,
    activations: Literal[8, 16] = 8,
    test: Arrays | None = None,
    min_agreement: float | None = None,
    state: Literal["fresh", "carried"] | None = None,
    progress: Progress = lambda activity: None,
    **options: Unpack[Keywords],
) -> Quantized:
    """Make an integer .tflite from a float model and typical inputs, as accurate as the options' limits allow.

    Too low an agreement with the float model raises nothing: the result is then false, and `output` is not written.
    """
    chosen = Options(**options)
    _check_arguments(weights, activations, min_agreement, state, chosen)
    loaded = load(model)

    float_plan = make_plan(loaded, on_host(chosen))
    graph = plain_float(checked_graphs(loaded, chosen)[0])
    signature = float_plan.signature
    feedback = [ends for pair in chosen.feedback if (ends := feedback_ends(pair, graph, signature))]
    is_carried = state == "carried" if state else bool(feedback) or not takes_whole_sequences(float_plan)
    is_sequence = is_carried and float_plan.state_bytes > 0
    bench = Workbench(Path(output or loaded.path), signature, feedback, chosen, is_sequence)
    with naming(loaded.path):
        _refuse_pointless(graph, bench)
    selection = select(samples, test, graph, SampleSource(float_plan, chosen), is_sequence)
    refuse_overwriting(output)

    progress("running the float model")
    examiner = Examiner(bench, float_plan, selection.held_out, selection.labels)
    progress("calibrating")
    calibration = Calibration.of(graph, functools.partial(bench.examples, given=selection.given), feedback, activations)
    recipe = replace(calibration.recipe(weights), multiple=TARGETS[chosen.target].backend.channel_multiple)
    with naming(loaded.path):
        draft, plan, search = best_that_fits(calibration, bench, recipe, progress)

    progress("running the integer model")
    few = next(selection.held_out.batches(min(selection.given_count, _SAMPLES_FOR_LAYERS)))
    default = MIN_AGREEMENT_AFTER_A_TRADE if search or weights < 8 else MIN_AGREEMENT
    result = Quantized(
        source=loaded.path,
        plan=plan,
        match=examiner.match(draft.in_integers()),
        min_agreement=default if min_agreement is None else min_agreement,
        layers=list(layer_errors(calibration.graph, draft, bench.examples(calibration.graph, few))),
        weights=weights,
        activations=activations,
        selection=selection,
        examiner=examiner,
        search=search,
    )
    if output and result:
        write_files({Path(output): result.content})
    return result


def _check_arguments(
    weights: int, activations: int, min_agreement: float | None, state: str | None, options: Options
) -> None:
    if weights not in range(2, 9):
        raise UsageError(f"weights have 2 to 8 bits, not {weights!r}")
    if activations not in (8, 16):
        raise UsageError(f"activations have 8 or 16 bits, not {activations!r}")
    if min_agreement is not None and not 0 <= min_agreement <= 1:
        raise UsageError(f"the least agreement is a fraction from 0 to 1, such as 0.9, not {min_agreement:g}")
    if state not in (None, "fresh", "carried"):
        raise UsageError(f"state cannot be {state!r}; choose from fresh, carried")
    if len(options.signature_keys) > 1:
        raise UsageError("each signature needs samples of its own, so give one --signature at a time")


def _refuse_pointless(graph: Graph, bench: Workbench) -> None:
    bench.model(graph)  # It refuses operators that a .tflite file cannot hold, such as trees.
    if not bench.fed(graph.inputs):
        raise UnsupportedModelError("it has no input for samples to go to")
    computing = (each for each in graph.walk() if each.kind not in ("QUANTIZE", "DEQUANTIZE"))
    if not any(activations_of(each) and integer_widths(each) for each in computing):
        raise UsageError("there is nothing to quantise: it has no float operator that has an integer form")
