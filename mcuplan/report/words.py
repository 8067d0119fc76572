"""The sentences and figures that the terminal and the page share."""

import operator
from collections.abc import Sequence

from mcuplan.ir.candidate import PLAIN_C
from mcuplan.report.fit import LIMITED, Report

_MOST_LAYERS = 3


def headline(report: Report) -> str:
    state = f" ({report['state_bytes']:,} of them state)" if report["state_bytes"] else ""
    return (
        f"{report['name']} on {report['target']}: {report['ram_bytes']:,} bytes of RAM{state}, "
        f"{report['constant_bytes']:,} bytes of flash for constants "
        f"and about {report['estimated_flash_bytes']:,} with the code"
    )


def verdict(report: Report) -> str:
    lower_bound, gap, note = report["lower_bound"], report["gap_bytes"], report["planner_note"]
    distance = f"{gap:,} bytes ({gap / max(1, lower_bound):.1%}) above it" if gap else "reached: optimal"
    return f"Lower bound {lower_bound:,} bytes, {distance}.{note and f' Note: {note}.'}"


def chip(report: Report) -> str:
    clock = f" at {report['clock_hz'] / 1e6:g} MHz" if report["clock_hz"] else ""
    waits = report["flash_wait_states"]
    name = f"{report['chip']['name']} ({report['target']})" if report["chip"] else report["target"]
    return f"{name}{clock}" + (f", {waits:g} wait state{'s' * (waits != 1)}" if waits else "")


def assumptions(report: Report) -> str:
    """Which of the chip's figures have no source, as a sentence. It is empty if all have one."""
    assumed = [key.replace(".", " ").replace("_", " ") for key in (report["chip"] or {}).get("assumed", ())]
    return f"These figures of {report['chip']['name']} are assumed: {', '.join(assumed)}." if assumed else ""


def three_digits(estimate: float) -> str:
    """An estimate deserves no more digits than that."""
    return f"{float(f'{estimate:.3g}'):,.15g}"


def duration(cycles: int, report: Report) -> str:
    """The time in milliseconds if the clock is known, or else in cycles."""
    if not report["clock_hz"]:
        return f"{three_digits(cycles)} cycles"
    return f"{three_digits(1000 * cycles / report['clock_hz'])} ms"


def time_against(trade: Report, report: Report) -> str:
    """The trade's time against that of the report's own plan, such as "+12%"."""
    change = round(100 * (trade["estimated_cycles"] / report["estimated_cycles"] - 1))
    return f"{change:+}%" if change else "same"


def has_limits(report: Report) -> bool:
    return any(report.get(limit) is not None for _, _, limit in LIMITED)


def answer(report: Report) -> list[str]:
    """Whether it fits and, if not, what would."""
    if not report.get("closest"):
        return ["It fits."] if has_limits(report) else []
    trades = sorted(report["trade_offs"], key=lambda each: (each["changes_interface"], each["estimated_cycles"] or 0))
    if fitting := [trade for trade in trades if trade["fits"]]:
        return ["It does not fit.", f"It would with {_with_time(fitting[0], report)}."]
    lines = ["It does not fit, with these options or others."]
    for name, needed, limit in LIMITED:
        if report.get(limit) is not None and report[needed] > report[limit]:
            least = min(trades, key=operator.itemgetter(needed))
            size = "" if name == "time" else f" {least[needed]:,} bytes,"
            lines.append(f"The least {name} is{size} with {_with_time(least, report)}.")
    return lines


def _with_time(trade: Report, report: Report) -> str:
    cycles = trade["estimated_cycles"]
    return f"{trade['options']}, in about {duration(cycles, report)}" if cycles else str(trade["options"])


def largest_layers(report: Report, key: str) -> str:
    """The layers that take most, such as "#3 CONV_2D 41%, #5 CONV_2D 20%". They are numbered as in the report."""
    ranked = sorted(enumerate(report["layers"]), key=lambda pair: -pair[1][key])[:_MOST_LAYERS]
    return ", ".join(f"#{index} {layer['kind']} {layer[key] / report[key]:.0%}" for index, layer in ranked)


def fallback_reasons(layer: Report) -> Sequence[str]:
    """Why each faster kernel refused a layer that is in plain C."""
    refusals = layer["refusals"] if layer["kernel"] == PLAIN_C else ()
    return [f"{refusal['kernel']} needs: {refusal['condition']}" for refusal in refusals]
