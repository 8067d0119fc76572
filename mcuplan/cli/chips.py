"""mcuplan chips"""

import json
from pathlib import Path
from typing import Any

import click

import mcuplan
from mcuplan.chips.datasheet import built_in_names, read_datasheet
from mcuplan.cli.options import INPUT, chip_option, shared_options


@click.command("chips")
@click.argument("model", type=INPUT, required=False)
@click.option("--json", "as_json", is_flag=True, help="Print the list as JSON, with each chip's sources.")
@chip_option
@shared_options
def chips_command(model: Path | None, as_json: bool, chip: str | None = None, **options: Any) -> None:
    """List the built-in chips, or a model's fit and time on each.

    With --chip, only that chip is shown.
    """
    from rich.console import Console
    from rich.progress import track

    from mcuplan.report import chips, text

    names = [chip] if chip else built_in_names()
    rows = [chips.describe_chip(read_datasheet(name)) for name in names]
    if model:
        loaded, console = mcuplan.load(model), Console(stderr=True)
        pairs = list(zip(names, rows, strict=True))
        for name, row in track(pairs, "Planning", console=console, transient=True, disable=not console.is_terminal):
            row |= chips.fit_on_chip(loaded, {**options, "chip": name})
    if as_json:
        click.echo(json.dumps(rows, indent=1))
    else:
        text.show(*(chips.fit_table(rows) if model else chips.chip_table(rows)))
