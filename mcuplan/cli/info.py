"""mcuplan operators, and mcuplan cmake-dir"""

import click

from mcuplan.installation import CMAKE


@click.command("operators")
@click.option("--markdown", is_flag=True, help="Print the table of the manual, which has each operator's limits.")
def operators_command(markdown: bool) -> None:
    """List the supported operators and their types."""
    from mcuplan.report import operators, text

    if markdown:
        click.echo(operators.markdown())
    else:
        text.show(text.table(["operator", "types"], (row[:2] for row in operators.operator_table())))
        text.show("", "ONNX nodes become these operators. --markdown lists the nodes too.")


@click.command("cmake-dir")
def cmake_dir_command() -> None:
    """Print the folder for CMake's -Dmcuplan_DIR."""
    click.echo(CMAKE.as_posix())
