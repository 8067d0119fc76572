"""`mcuplan.quantize`, which joins the stages."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, Unpack

import numpy as np

from mcuplan.errors import DoesNotFitError, UnsupportedModelError, UsageError, naming
from mcuplan.files import refuse_overwriting, write_files
from mcuplan.formats import load
from mcuplan.formats.samples import Arrays, SampleFile, Samples
from mcuplan.ir.graph import Array, Graph, Model
from mcuplan.options import Keywords, Options
from mcuplan.passes.checked import checked_graphs
from mcuplan.planning import make_plan
from mcuplan.planning.ports import feedback_ends
from mcuplan.quantization import selection
from mcuplan.quantization.calibration import Calibration
from mcuplan.quantization.comparison import Examiner, layer_errors
from mcuplan.quantization.preparation import plain_float
from mcuplan.quantization.progress import Progress
from mcuplan.quantization.result import Quantized, trade_offs
from mcuplan.quantization.rules import activations_of, integer_widths
from mcuplan.quantization.search import TradeSearch
from mcuplan.quantization.workbench import Workbench, on_host
from mcuplan.targets import TARGETS
from mcuplan.verification.accuracy import takes_whole_sequences

MIN_AGREEMENT, MIN_AGREEMENT_AFTER_A_TRADE = 0.9, 0.8
"""Narrow weights and limits are a request to give up some accuracy, so they get the lower default."""
_SAMPLES_FOR_LAYERS = 64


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
    loaded = model if isinstance(model, Model) else load(model)
    read = [
        loaded.path,
        *loaded.weight_files,
        *chosen.files,
        *(s for s in (samples, test) if isinstance(s, Path | str)),
    ]
    refuse_overwriting([Path(output) if output else None], [Path(each) for each in read])

    float_plan = make_plan(loaded, on_host(chosen))
    graph = plain_float(checked_graphs(loaded, chosen)[0])
    signature = float_plan.signature
    feedback = [ends for pair in chosen.feedback if (ends := feedback_ends(pair, graph, signature))]
    is_sequence = state == "carried" if state else bool(feedback) or not takes_whole_sequences(float_plan)
    bench = Workbench(
        Path(output or loaded.path), signature, feedback, chosen, is_sequence and bool(float_plan.state_bytes)
    )
    with naming(loaded.path):
        _refuse_pointless(graph, bench)
    given, held_out, labels = _chosen_samples(samples, test, graph, bench)

    progress("running the float model")
    examiner = Examiner(bench, float_plan, held_out, labels)
    progress("calibrating")
    examples_for = functools.partial(bench.examples, given=given)
    calibration = Calibration.of(graph, examples_for, feedback, activations)
    recipe = replace(calibration.recipe(weights), multiple=TARGETS[chosen.target].backend.channel_multiple)
    draft, search = calibration.draft(recipe, progress), None
    try:
        progress("planning")
        plan = make_plan(bench.model(draft.in_integers()), bench.options)
    except DoesNotFitError:
        search = TradeSearch(calibration, bench, recipe, progress)
        with naming(loaded.path):
            setting, draft, plan = search.result()

    progress("running the integer model")
    match = examiner.match(draft.in_integers())
    few = selection.subset(held_out, np.arange(min(held_out.count, len(given[0]), _SAMPLES_FOR_LAYERS))).whole()
    errors = list(layer_errors(calibration.graph, draft, bench.examples(calibration.graph, few)))
    if min_agreement is None:
        min_agreement = MIN_AGREEMENT_AFTER_A_TRADE if search or weights < 8 else MIN_AGREEMENT
    result = Quantized(
        source=loaded.path,
        plan=plan,
        match=match,
        float_accuracy=examiner.float_accuracy,
        min_agreement=min_agreement,
        layers=errors,
        calibrated_on=len(given[0]),
        compared_on=held_out.count,
        weights=weights,
        activations=activations,
        was_searched=search is not None,
        others=functools.partial(trade_offs, search, setting, calibration, bench, examiner) if search else tuple,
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
    if not any(
        activations_of(each)
        and each.kind not in ("QUANTIZE", "DEQUANTIZE")
        and (integer_widths(each) or each.subgraphs)
        for each in graph.walk()
    ):
        raise UsageError(
            "there is nothing to quantise: none of its operators computes in float and has an integer form"
        )


class _ChosenSamples(NamedTuple):
    given: Sequence[Array]
    """For calibration, one array for each input."""
    held_out: Samples
    labels: Array | None
    """Of the held-out samples."""


def _chosen_samples(source: Arrays, test: Arrays | None, graph: Graph, bench: Workbench) -> _ChosenSamples:
    def opened(arrays: Arrays) -> tuple[Samples, Array | None]:
        file, inputs = SampleFile(arrays), bench.fed(graph.inputs)
        samples = file.pick(inputs, "input", bench.signature.inputs)
        with naming(arrays) if isinstance(arrays, Path | str) else contextlib.nullcontext():
            selection.screen(samples, list(inputs.values()), graph.outputs)
        has_labels = file.labels is not None and (file.has_named_labels or arrays is test)
        if has_labels and file.labels is not None and len(np.atleast_1d(file.labels)) != samples.count:
            raise UsageError(f"the labels have shape {list(file.labels.shape)}; expected {samples.count:,} of them")
        return samples, file.labels if has_labels else None

    samples, labels = opened(source)
    holds_out = test is None or _is_same(source, test)
    used, held = selection.split(samples.count, graph, holds_out=holds_out, is_sequence=bench.is_sequence)
    given = selection.subset(samples, used).whole()
    if test is not None and not holds_out:
        samples, labels = opened(test)
        wanted = min(samples.count, selection.most_samples(graph.outputs))
        held = np.sort(selection.in_order_of_choice(samples.count, wanted, bench.is_sequence))
    return _ChosenSamples(given, selection.subset(samples, held), None if labels is None else labels[held])


def _is_same(source: Arrays, test: Arrays) -> bool:
    are_files = isinstance(source, Path | str) and isinstance(test, Path | str)
    return source is test or (are_files and Path(str(source)).resolve() == Path(str(test)).resolve())
