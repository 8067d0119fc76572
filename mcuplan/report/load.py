"""How much of the core a model takes that runs on a signal all the time."""

from collections.abc import Iterator, Sequence
from typing import Any

from mcuplan.estimates.cycles import longest_run
from mcuplan.passes.hopping.keeping import AwaitWindow
from mcuplan.plans import Plan
from mcuplan.report.fit import Report


def signal_load(plan: Plan, by_layer: Sequence[int] | None) -> dict[str, Any] | None:
    """The report's `signal`. Without `--hop` and `--front-end`, each run is taken to get a whole new window."""
    if not (plan.inputs and (plan.rate or plan.options.has_window)):
        return None
    blocks = [port.tensor for entry in plan.entries for port in entry.inputs if port.window] or plan.inputs
    block, hertz = blocks[0], plan.options.hertz
    per_run = plan.options.hop if plan.options.hop and not plan.front_end else block.rows
    per_row = None if by_layer is None else longest_run(plan.layers, list(_on_average(plan, by_layer))) / per_run
    per_second = per_row * plan.rate if per_row and plan.rate else None
    return {
        "front_end": plan.front_end and plan.front_end.model.path.name,
        "rate_hz": plan.rate,
        "rows_per_run": per_run,
        "runs_before_first_answer": plan.answers.first,
        "runs_per_answer": plan.answers.period,
        "estimated_cycles_per_row": per_row,
        "estimated_cycles_per_second": per_second,
        "estimated_core_share": per_second / hertz if per_second and hertz else None,
    }


def _on_average(plan: Plan, by_layer: Sequence[int]) -> Iterator[int]:
    """The cycles of each layer in a mean run. Only some runs get past a layer that waits."""
    for entry in plan.entries:
        runs = 1
        for index in entry.layers:
            yield round(by_layer[index] / runs)
            runs *= gate.cadence.period if isinstance(gate := plan.layers[index].operator, AwaitWindow) else 1


def load_in_words(report: Report) -> Iterator[str]:
    if not (signal := report["signal"]) or not signal["estimated_cycles_per_row"]:
        return
    rows, rate = "samples" if signal["front_end"] else "rows", signal["rate_hz"]
    if signal["runs_per_answer"] > 1:
        yield f"That is a run which gives an answer, as one in {signal['runs_per_answer']} does."
    if share := signal["estimated_core_share"]:
        verdict = ", so it cannot keep up" if share > 1 else ""
        yield f"At {rate:,.10g} {rows} a second it takes {_rounded(100 * share)}% of the core{verdict}."
    elif rate:
        yield f"At {rate:,.10g} {rows} a second it takes {_rounded(signal['estimated_cycles_per_second'] / 1e6)} MHz."
    elif report["clock_hz"]:
        most = _rounded(report["clock_hz"] / signal["estimated_cycles_per_row"])
        yield f"The whole core keeps up with {most} {rows} a second (--rate gives the share)."
    else:
        yield "--rate and --clock give the share of the core."


def _rounded(number: float) -> str:
    return f"{float(f'{number:.3g}'):,.10g}"
