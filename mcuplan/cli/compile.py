"""mcuplan compile, and mcuplan group"""

from pathlib import Path
from typing import Any

import click

import mcuplan
from mcuplan.cli.options import INPUT, OUTPUT, chip_option, shared_options, target_option


@click.command("compile")
@click.argument("model", type=INPUT)
@click.option("-o", "--output", type=OUTPUT, required=True, metavar="DIR", help="Gets NAME.h, NAME.c and NAME.json.")
@chip_option
@target_option
@shared_options
def compile_command(model: Path, output: Path, **options: Any) -> None:
    """Compile a model to C."""
    from mcuplan.report.data import describe
    from mcuplan.report.words import headline

    click.echo(headline(describe(mcuplan.compile(model, output, **options))))


@click.command("group")
@click.argument("members", type=INPUT, nargs=-1, required=True)
@click.option("-o", "--output", type=OUTPUT, required=True, metavar="DIR", help="Gets NAME.h, and the models' files.")
@chip_option
@target_option
@shared_options
def group_command(members: tuple[Path, ...], output: Path, name: str | None, **options: Any) -> None:
    """Let several models share one arena.

    Each member is a model, which is compiled with these options, or the NAME.json of a model that is compiled already.
    --name names the group; its default is "models".
    """
    mcuplan.group(members, output, name or "models", **options)
