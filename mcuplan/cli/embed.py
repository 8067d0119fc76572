"""mcuplan embed"""

from pathlib import Path

import click

import mcuplan
from mcuplan.cli.options import INPUT, OUTPUT, effort_option, planner_option
from mcuplan.files import unprotect, write_files
from mcuplan.names import printable
from mcuplan.options import Effort


@click.command("embed")
@click.argument("model", type=INPUT)
@click.option("-o", "--output", type=OUTPUT, required=True, metavar="FILE", help="Gets the copy.")
@planner_option
@effort_option
def embed_command(model: Path, output: Path, planner: str, effort: Effort) -> None:
    """Copy a model with a memory plan in it, for an interpreter."""
    from mcuplan.embedding import plan_and_embed

    loaded = mcuplan.load(model)
    solution, content = plan_and_embed(loaded, planner, effort)
    if model.stat().st_size == len(loaded.content):  # The copy holds all that the file does, unless that is C source.
        unprotect(model)
    write_files({output: content})
    size = sum(solution.sizes.values())
    verdict = "optimal" if size == solution.lower_bound else f"the lower bound is {solution.lower_bound:,}"
    click.echo(printable(f"{output}: the planned tensors take {size:,} bytes ({verdict})"))
