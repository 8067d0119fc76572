"""The list of chips, and how one model fares on each."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from rich.console import RenderableType

from mcuplan.chips.datasheet import Datasheet
from mcuplan.errors import DoesNotFitError
from mcuplan.ir.graph import Model
from mcuplan.options import Options
from mcuplan.planning import make_plan
from mcuplan.report import words
from mcuplan.report.fit import Report, main_figures
from mcuplan.report.text import table

_FOOTNOTE = "* Some of its figures are assumed. --json says which, and gives the sources of the others."


def describe_chip(sheet: Datasheet) -> Report:
    described: Report = msgspec.to_builtins(sheet, enc_hook=int)
    del described["clock"]
    return described | {"clock_hz": sheet.clock_hz}


def fit_on_chip(model: Model, options: Mapping[str, Any]) -> Report:
    try:
        return {"fits": True, **main_figures(make_plan(model, Options(**options)))}
    except DoesNotFitError as error:
        return {"fits": False, "reason": str(error)}


def chip_table(chips: Sequence[Report]) -> list[RenderableType]:
    def row(chip: Report) -> Sequence[object]:
        sizes = (f"{chip[memory]['size'] // 1024:,}K" for memory in ("ram", "flash"))
        return _name(chip), chip["target"], chip["clock_hz"] // 10**6, *sizes, round(chip["flash"]["wait_states"])

    headings = ["chip", "target", "MHz", "RAM", "flash", "wait states"]
    return [table(headings, map(row, chips), ["RAM", "flash"]), _FOOTNOTE]


def fit_table(chips: Sequence[Report]) -> list[RenderableType]:
    """The fastest come first. The reasons why others do not fit follow the table."""

    def row(chip: Report) -> Sequence[object]:
        time = words.duration(chip["estimated_cycles"], chip) if chip["estimated_cycles"] else "unknown"
        return _name(chip), chip["target"], chip["ram_bytes"], chip["estimated_flash_bytes"], time

    fitting = sorted((chip for chip in chips if chip["fits"]), key=lambda chip: chip["estimated_seconds"] or math.inf)
    reasons = [f"{chip['name']}: {chip['reason'].splitlines()[0]}" for chip in chips if not chip["fits"]]
    headings = ["chip", "target", "RAM", "estimated flash", "estimated time"]
    return [table(headings, map(row, fitting), headings[2:]), _FOOTNOTE, *reasons] if fitting else [*reasons]


def _name(chip: Report) -> str:
    return f"{chip['name']}{' *' if chip['assumed'] else ''}"
