"""Verifications and runs for people: as tables for the terminal, and as the plan's page with measured figures."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rich.console import RenderableType

from mcuplan.names import printable
from mcuplan.report.data import SCHEMA_VERSION, describe
from mcuplan.report.page import html_page
from mcuplan.report.text import table
from mcuplan.verification.accuracy import Score
from mcuplan.verification.result import TargetResult, Verification
from mcuplan.verification.running import Run
from mcuplan.verification.runtime import TITLES

_WIDEST_MATRIX = 12


def summary(verification: Verification) -> list[RenderableType]:
    """The operators' tables come first, so that the verdicts are the last thing on the screen."""
    parts: list[RenderableType] = []
    for result in verification.targets:
        if result.instructions or result.measured_cycles:
            parts += [_operators(result), ""]
    time = _time_columns(verification.targets)
    names = ["ram_bytes", "static_ram_bytes", "flash_bytes", "stack_bytes", *time]
    rows = [
        (result.target, "passed" if result.passed else "FAILED", *(_cell(getattr(result, name)) for name in names))
        for result in verification.targets
    ]
    parts.append(_narrow_table(["target", "result", "RAM", "static\nRAM", "flash", "stack", *time.values()], rows))
    for result in verification.targets:
        counts = {"instructions": result.slice_instructions, "cycles": result.slice_cycles}
        if longest := " or ".join(f"{count:,} {unit}" for unit, count in counts.items() if count):
            parts.append(f"On {result.target} the longest slice took {longest}.")
    if verification.passed:
        last = verification.targets[-1]
        titles = " and ".join(TITLES.get(name, name) for name in last.references)
        parts += [
            "",
            f"{verification.model.name} matches {titles} on {last.samples} sample{'s' * (last.samples != 1)}.",
        ]
    return parts


def page(result: TargetResult) -> str:
    assert result.plan
    report = describe(result.plan)
    for layer, instructions in zip(report["layers"], result.layer_instructions, strict=False):
        layer["instructions"] = instructions
    return html_page(report)


def _operators(result: TargetResult) -> RenderableType:
    rows, time = [], _time_columns([result])
    for each in result.operators:
        position = f"{each.subgraph}.{each.index}" if each.subgraph else str(_cell(each.index))
        figures = each.ram_bytes, each.flash_bytes, each.stack_bytes, *(getattr(each, name) for name in time)
        rows.append((position, each.operator, *map(_cell, figures)))
    return _narrow_table(["#", f"on {result.target}", "RAM", "constants", "stack", *time.values()], rows)


def _time_columns(results: Iterable[TargetResult]) -> dict[str, str]:
    """The heading for each figure. A board measures cycles where QEMU counts instructions."""
    is_board = any(result.measured_cycles for result in results)
    counted = {"measured_cycles": "measured\ncycles"} if is_board else {"instructions": "instructions"}
    return counted | {"cycles": "estimated\ncycles"}


def _narrow_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> RenderableType:
    """A table with less space between its many columns, so that it fits a log's 80."""
    result = table(headings, rows)
    result.padding = (0, 0, 0, 1)
    return result


def _cell(value: int | None) -> int | str:
    return "-" if value is None else value


def run_summary(model: Path, run: Run, output: Path | None) -> list[RenderableType]:
    count = len(run[0])
    done = f"{printable(model.name)} ran on {count:,} sample{'s' * (count != 1)}"
    if run.score:
        return [_confusion(run.score), "", f"{done}: {run.score}."]
    return [f"{done}; {f'the outputs are in {printable(str(output))}' if output else '-o Y.npz stores the outputs'}."]


def run_report(model: Path, run: Run) -> dict[str, Any]:
    return {
        "schema_version": SCHEMA_VERSION,
        "model": model.name,
        "passed": run.passed,
        "samples": len(run[0]),
        "accuracy": run.accuracy,
        "confusion": run.score.confusion.tolist() if run.score else None,
        "notes": run.notes,
    }


def _confusion(score: Score) -> RenderableType:
    """The matrix, or the most frequent mistakes where that would be too wide for a screen."""
    if score.classes <= _WIDEST_MATRIX:
        rows = ((str(label), *row) for label, row in enumerate(score.confusion.tolist()))
        return _narrow_table(["predicted\nlabel", *map(str, range(score.classes))], rows)
    pairs = zip(score.labels.tolist(), score.predictions.tolist(), strict=True)
    mistakes = Counter(pair for pair in pairs if pair[0] != pair[1]).most_common(_WIDEST_MATRIX)
    return table(["label", "mistaken for", "samples"], ((str(a), str(b), count) for (a, b), count in mistakes))
