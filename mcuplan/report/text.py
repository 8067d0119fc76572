"""Reports for the terminal."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from mcuplan.names import printable
from mcuplan.report import words
from mcuplan.report.fit import Report
from mcuplan.report.load import load_in_words
from mcuplan.report.words import headline, verdict

__all__ = ["headline", "layer_table", "show", "summary", "table"]

_MOST_BUFFERS = 3
_NAME_WIDTH = 36


def show(*parts: RenderableType) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for part in parts:
        console.print(printable(part) if isinstance(part, str) else part, soft_wrap=isinstance(part, str))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[str] = ()) -> Table:
    """Whole numbers are set right, with separators, and so are the columns named in `right`."""
    cells = list(rows)
    result = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for column, heading in enumerate(headings):
        is_numeric = heading in right or any(isinstance(row[column], int) for row in cells)
        result.add_column(heading, justify="right" if is_numeric else "left", overflow="fold")
    for row in cells:
        result.add_row(*(Text(f"{cell:,}" if isinstance(cell, int) else printable(str(cell))) for cell in row))
    return result


def summary(report: Report) -> list[RenderableType]:
    planners: list[RenderableType] = ["", _comparison(report)] if "planners" in report else []
    if "model" not in report:
        return [_arena(report), *planners]
    answer = words.answer(report)
    parts: list[RenderableType] = [
        f"{report['name']} on {words.chip(report)}. {''.join(answer[:1])}".strip(),
        *answer[1:],
    ]
    if closest := report.get("closest"):
        parts.append(f"The closest plan is that of {closest}:")
    for label, lines in ("RAM", _ram(report)), ("flash", _flash(report)), ("time", _time(report)):
        parts += [f"{label if number == 0 else '':7}{line}" for number, line in enumerate(lines)]
    if pools := [pool for pool in report["pools"] if pool["estimate"]]:
        rows = ((pool["name"], pool["bytes"], pool["limit_bytes"] or "none") for pool in pools)
        parts += ["", table(["pool", "bytes", "limit"], rows)]
    if assumptions := words.assumptions(report):
        parts += ["", assumptions]
    if others := [trade for trade in report.get("trade_offs", ()) if not trade["is_shown"]]:
        parts += ["", _trade_offs(others, report)]
    if report["advice"]:
        parts += ["", *(line for advice in report["advice"] for line in advice.split("\n"))]
    return parts + planners


def layer_table(report: Report) -> Table:
    def row(index: int, layer: Report) -> Sequence[object]:
        kernel = " ".join([layer["kernel"] or "", *(f"({reason})" for reason in words.fallback_reasons(layer))])
        cycles = "-" if layer["estimated_cycles"] is None else layer["estimated_cycles"]
        return index, layer["kind"], kernel, layer["estimated_flash_bytes"], cycles

    headings = ["#", "operator", "kernel", "estimated\nflash", "estimated\ncycles"]
    return table(headings, (row(*pair) for pair in enumerate(report["layers"])))


def _arena(report: Report) -> str:
    return f"Arena {report['arena_bytes']:,} bytes. {verdict(report)}"


def _within(needed: int, limit: int | None) -> str:
    if limit is None:
        return ""
    return f" of {limit:,}" + (f": {needed - limit:,} too many" if needed > limit else "")


def _ram(report: Report) -> Iterator[str]:
    state = f" ({report['state_bytes']:,} are state)" if report["state_bytes"] else ""
    yield f"{report['ram_bytes']:,} bytes{_within(report['ram_bytes'], report['ram_limit_bytes'])}{state}"
    if chip := report["chip"]:
        yield f"The chip has {chip['ram_bytes']:,}, and the stack takes up to {report['estimated_stack_bytes']:,}."
    yield _arena(report)
    yield f"Whole tensors in the file's order would need {report['whole_tensor_bound']:,} bytes."
    step = report["peak"]["step"]
    layers = [f"#{index} {layer['kind']}" for index, layer in enumerate(report["layers"]) if layer["step"] == step]
    what = f"{layers[0]} to {layers[-1]}, streamed" if layers[1:] else "".join(layers) or "no operator"
    yield f"The peak is at step {step} of {len(report['steps'])} ({what}):"
    live = sorted((report["buffers"][i] for i in report["peak"]["buffers"]), key=lambda buffer: -buffer["bytes"])
    rows = [(each["bytes"], _buffer(each)) for each in live[:_MOST_BUFFERS]]
    if rest := live[_MOST_BUFFERS:]:
        rows.append((sum(each["bytes"] for each in rest), f"{len(rest)} more" if rest[1:] else _buffer(rest[0])))
    yield from (f"{size:10,}  {name}" for size, name in rows)


def _buffer(buffer: Report) -> str:
    """A long name is a path, whose end says most."""
    name = buffer["name"] if len(buffer["name"]) <= _NAME_WIDTH else f"...{buffer['name'][3 - _NAME_WIDTH :]}"
    return f"{'a ring of ' * (buffer['kind'] == 'ring')}{name}, in {buffer['pool']}"


def _flash(report: Report) -> Iterator[str]:
    total, most, limit = report["estimated_flash_bytes"], report["flash_bytes_at_most"], report["flash_limit_bytes"]
    parts = report["flash"]
    bound = "" if limit is None else f", and at most {most:,}{_within(most, limit)}"
    yield f"about {total:,} bytes{bound}" + (", if built for a Cortex-M4" if report["target"] == "portable" else "")
    code = parts["kernels"] + parts["run"]
    yield f"Constants {parts['constants']:,}, code {code:,}, libraries {parts['libraries']:,}."
    if external := report["external_flash_bytes"]:
        yield f"{external:,} of the constants lie in external pools, which no limit on flash counts."
    if chip := report["chip"]:
        yield f"The chip has {chip['flash_bytes']:,}."
    if report["layers"]:
        yield f"Most: {words.largest_layers(report, 'estimated_flash_bytes')}."


def _time(report: Report) -> Iterator[str]:
    if (cycles := report["estimated_cycles"]) is None:
        yield f"not estimated: {report['target']} may run on any core"
    else:
        more = f", from {cycles:,} cycles" if report["clock_hz"] else " (--clock gives milliseconds)"
        limit = f". The limit is {words.duration(report['cycle_limit'], report)}" if report.get("cycle_limit") else ""
        yield f"about {words.duration(cycles, report)} for one inference{more}{limit}"
        yield from load_in_words(report)
        if report["layers"]:
            yield f"Most: {words.largest_layers(report, 'estimated_cycles')}."
        if 100 * (waiting := report["estimated_ram_wait_cycles"]) >= cycles:
            yield f"{min(1, waiting / cycles):.0%} of it is spent waiting for slow RAM."
        if report["not_in_estimates"]:
            yield f"Not counted: {'; '.join(report['not_in_estimates'])}."
    if len(report["signatures"]) > 1 and cycles:
        own = (f"{each['key']} {words.duration(each['estimated_cycles'], report)}" for each in report["signatures"])
        yield f"By signature: {', '.join(own)}."
    if work := report["row_work"]:
        most, after = (words.duration(work[key], report) for key in ("most_between_rows", "after_last_row"))
        yield f"The most work between two rows is {most}, and {after} follow the last."
    if fallen := [pair for pair in enumerate(report["layers"]) if words.fallback_reasons(pair[1])]:
        index, layer = max(fallen, key=lambda pair: pair[1]["estimated_cycles"] or pair[1]["multiplies"])
        more = f" and {len(fallen) - 1} more (see --layers)" if fallen[1:] else ""
        yield f"#{index} {layer['kind']}{more} fell back to plain C."
        yield f"  {words.fallback_reasons(layer)[0]}"


def _trade_offs(trades: Sequence[Report], report: Report) -> Table:
    columns: dict[str, list[object]] = {
        "with": [trade["options"] for trade in trades],
        "RAM": [trade["ram_bytes"] for trade in trades],
        "flash": [trade["estimated_flash_bytes"] for trade in trades],
    }
    if report["estimated_cycles"]:
        times = [f"{words.duration(trade['estimated_cycles'], report)} " * bool(report["clock_hz"]) for trade in trades]
        columns["time"] = [
            time + words.time_against(trade, report).rjust(4) for time, trade in zip(times, trades, strict=True)
        ]
    if words.has_limits(report):
        columns["fits"] = ["yes" if trade["fits"] else "no" for trade in trades]
    result = table(list(columns), zip(*columns.values(), strict=True), right=["time"])
    result.padding = (0, 0, 0, 1)
    return result


def _comparison(report: Report) -> Table:
    def row(planner: str, size: int | None) -> Sequence[object]:
        return (planner, "no plan", "") if size is None else (planner, size, size - report["lower_bound"] or "optimal")

    return table(["planner", "bytes", "above the lower bound"], (row(*pair) for pair in report["planners"].items()))
