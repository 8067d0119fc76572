"""The result of quantising as data, as text for the terminal, and as a page."""

from collections.abc import Iterator
from pathlib import Path

from rich.console import RenderableType

from mcuplan.installation import VERSION
from mcuplan.plans import Plan
from mcuplan.quantization.comparison import Match, decibels
from mcuplan.quantization.diagnosis import LayerError, float_operators
from mcuplan.quantization.result import Quantized
from mcuplan.quantization.rules import FLOAT
from mcuplan.report.fit import Report, main_figures
from mcuplan.report.page import render
from mcuplan.report.text import table
from mcuplan.report.words import three_digits

_WORST_LAYERS = 3
_ENOUGH_SAMPLES = 150


def quantization_report(result: Quantized, output: Path) -> Report:
    plan = result.plan
    edges = {"inputs": plan.inputs, "outputs": plan.outputs}
    return {
        "mcuplan_version": VERSION,
        "model": str(result.source),
        "output": str(output) if result else None,
        "options": plan.options.flags(),
        "passed": result.passed,
        "min_agreement": result.min_agreement,
        "calibration_samples": result.selection.given_count,
        "comparison_samples": result.selection.held_out.count,
        "snr_db": result.snr,
        "float_accuracy": result.float_accuracy,
        **_measured(plan, result.match),
        "by_output": [
            {
                "name": each.name,
                "same_class": each.same_class,
                "snr_db": None if each.meaning == "classes" else decibels(each.noise),
            }
            for each in result.match.outputs
        ],
        **{
            side: [{"name": t.name, "type": t.type, "scale": t.scale, "zero_point": t.zero_point} for t in tensors]
            for side, tensors in edges.items()
        },
        "traded": result.search is not None,
        "notes": list(result.selection.notes),
        "float_operators": sorted({each.kind for each in float_operators(plan.graph)}),
        "layers": [_layer(each) for each in result.layers],
        "advice": [] if result else list(_advice(result)),
    }


def _measured(plan: Plan, match: Match) -> Report:
    return {"agreement": match.agreement, "accuracy": match.accuracy, **main_figures(plan)}


def _layer(layer: LayerError) -> Report:
    kept, channels = layer.channels or (None, None)
    return {
        "operator": layer.operator,
        "activations": "float" if layer.activation_bits == FLOAT else f"int{layer.activation_bits}",
        "weight_bits": layer.weight_bits,
        "channels": kept,
        "float_channels": channels,
        "snr_db": decibels(layer.noise),
        "added_noise": layer.added_noise,
    }


def _advice(result: Quantized) -> Iterator[str]:
    if result.search:
        yield "raise the limits, or train a smaller model: this is the best that fits them"
    if result.weights < 8:
        yield f"give the weights more bits, with --weights {min(2 * result.weights, 8)}"
    if result.activations == 8 and not result.search and result.weights == 8:
        yield "give the activations more bits, with --activations 16"
    if result.selection.given_count < _ENOUGH_SAMPLES:
        yield f"give more samples: it calibrated on {result.selection.given_count}, and 200 are better"
    yield "check that the samples are scaled as in training, and cover all that the model will see"
    yield "accept the loss, with a lower --min-agreement"


def failure(report: Report) -> str:
    verdict = f"agreement {report['agreement']:.1%} is below --min-agreement {report['min_agreement']:g}"
    return "\n  ".join([f"{verdict}, so no model was written. You could", *report["advice"]])


def findings(report: Report) -> Iterator[str]:
    """The sentences that the terminal and the page share."""
    yield (
        f"Calibrated on {report['calibration_samples']:,} samples, and compared with the float model on "
        f"{report['comparison_samples']:,} others, by running the generated C."
    )
    for each in report["by_output"]:
        figures = [] if each["same_class"] is None else [f"agreement {each['same_class']:.1%}"]
        figures += [] if each["snr_db"] is None else [f"signal-to-noise ratio {each['snr_db']} dB"]
        name = f"{each['name']}: " if report["by_output"][1:] else ""
        yield f"  {name}{', '.join(figures)}"
    if report["accuracy"] is not None:
        yield f"  accuracy {report['float_accuracy']:.1%} before, {report['accuracy']:.1%} after"
    worst = sorted(report["layers"], key=lambda layer: -layer["added_noise"])[:_WORST_LAYERS]
    if worst := [f"{layer['operator']} leaves {layer['snr_db']} dB" for layer in worst if layer["added_noise"]]:
        yield f"The layers that lose most: {', '.join(worst)}."
    if wide := sum(layer["activations"] == "int16" for layer in report["layers"]):
        yield f"In 16 bits: {wide} of {len(report['layers'])} layers."
    if kinds := report["float_operators"]:
        yield f"Still in float, for lack of an integer form that is good enough: {', '.join(kinds)}."
    yield f"It takes {report['ram_bytes']:,} bytes of RAM, and an estimated {cost(report)}."


def cost(figures: Report) -> str:
    flash = f"{figures['estimated_flash_bytes']:,} bytes of flash"
    if seconds := figures["estimated_seconds"]:
        return f"{flash} and {three_digits(1000 * seconds)} ms"
    return f"{flash} and {three_digits(cycles)} cycles" if (cycles := figures["estimated_cycles"]) else flash


def quantization_summary(report: Report) -> Iterator[RenderableType]:
    if report["traded"]:
        rows = [
            (each["operator"], each["weight_bits"], channels(each), f"{each['snr_db']} dB")
            for each in report["layers"]
            if each["weight_bits"]
        ]
        yield "The model did not fit as it was. This trade loses least:"
        yield from (table(["layer", "weight bits", "channels", "signal to noise"], rows), "")
    yield from findings(report)
    if report["output"]:
        edges = [
            f"{side[:-1]} {n} is {_edge(each)}" for side in ("inputs", "outputs") for n, each in enumerate(report[side])
        ]
        yield f"Wrote {report['output']}: {'; '.join(edges)}."
        if report["traded"]:
            yield f"It fits with these options, of which the file keeps the limits: {' '.join(report['options'])}"


def _edge(edge: Report) -> str:
    grid = f" with scale {edge['scale']:.6g} and zero point {edge['zero_point']}"
    return f"{edge['type']}{grid if edge['scale'] else ''}"


def channels(layer: Report) -> str:
    kept, whole = layer["channels"], layer["float_channels"]
    return "" if kept is None else f"{kept}" if kept == whole else f"{kept} of {whole}"


def quantization_page(result: Quantized, report: Report) -> str:
    """After a search, this fits a few more models in order to chart the trade."""
    points = [
        {**_measured(plan, result.examiner.match(graph)), "fits": fits, "is_chosen": False}
        for graph, plan, fits in (result.search.others() if result.search else ())
    ]
    if points:
        points = [*points, {**report, "fits": True, "is_chosen": True}]
    context = {"findings": list(findings(report)), "failure": None if result else failure(report), "points": points}
    return render("quantization.html.j2", report, **context, cost=cost, channels=channels)
