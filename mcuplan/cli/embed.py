"""mcuplan embed"""

from pathlib import Path

import click

import mcuplan
from mcuplan.cli.options import PATH, effort_option, planner_option
from mcuplan.files import write_files
from mcuplan.names import printable
from mcuplan.options import Effort


@click.command("embed")
@click.argument("model", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="FILE", help="Gets the copy.")
@planner_option
@effort_option
def embed_command(model: Path, output: Path, planner: str, effort: Effort) -> None:
    """Copy a model with a memory plan in it, for an interpreter."""
    from mcuplan.embedding import plan_and_embed

    solution, content = plan_and_embed(mcuplan.load(model), planner, effort)
    write_files({output: content})
    size = sum(solution.sizes.values())
    verdict = "optimal" if size == solution.lower_bound else f"the lower bound is {solution.lower_bound:,}"
    click.echo(printable(f"{output}: the planned tensors take {size:,} bytes ({verdict})"))
