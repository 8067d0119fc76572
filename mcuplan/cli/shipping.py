"""mcuplan image, and mcuplan package"""

import shlex
from pathlib import Path
from typing import Any

import click

from mcuplan.cli.options import INPUT, OUTPUT, chip_option, shared_options, target_option
from mcuplan.names import printable


@click.command("image")
@click.argument("model", type=INPUT)
@click.option(
    "-o",
    "--output",
    type=OUTPUT,
    required=True,
    metavar="FILE",
    help="Raw bytes, or Intel HEX if it ends in .hex.",
)
@click.option("--address", required=True, metavar="ADDRESS", help="Where the slot starts, such as 0x08080000.")
@chip_option
@target_option
@click.option("--slot-size", metavar="SIZE", help="Fail if the image is larger.")
@click.option("--loader", type=OUTPUT, metavar="DIR", help="Gets mcuplan_loader.h and .c, for the firmware.")
@click.option("--image-version", type=int, default=0, metavar="N", help="Your own version number, for the firmware.")
@click.option("--image-data", type=INPUT, metavar="FILE", help="Your own bytes for the firmware, such as labels.")
@click.option("--cc", metavar="PROGRAM", help="Your own gcc or clang.")
@click.option(
    "--cflags", type=shlex.split, multiple=True, metavar="FLAGS", help="The firmware's own, such as -mfloat-abi=soft."
)
@click.option("--link", type=INPUT, multiple=True, metavar="FILE", help="A C file with your custom operators.")
@shared_options
def image_command(model: Path, output: Path, cflags: list[list[str]], **options: Any) -> None:
    """Link a model as a flash image that firmware loads at run time."""
    from mcuplan.shipping.images import image

    made = image(model, output, cflags=[word for words in cflags for word in words], **options)
    stack = "a stack that has no bound" if made.stack_bytes is None else f"at most {made.stack_bytes:,} of stack"
    needs = f"an arena of {made.arena_bytes:,} bytes, a state of {made.state_bytes:,} and {stack}"
    click.echo(printable(f"{output}: {made.bytes:,} bytes, which need {needs}"))


@click.command("package")
@click.argument("model", type=INPUT)
@click.option("-o", "--output", type=OUTPUT, required=True, metavar="DIR", help="Becomes the package.")
@click.option("--format", type=click.Choice(["arduino", "zephyr", "esp-idf", "cmsis-pack"]), required=True)
@chip_option
@target_option
@click.option("--package-version", default="1.0.0", show_default=True, metavar="X.Y.Z")
@click.option("--vendor", default="mcuplan", show_default=True, metavar="NAME", help="Who publishes the package.")
@shared_options
def package_command(model: Path, output: Path, **options: Any) -> None:
    """Compile a model to a library for Arduino, Zephyr and others."""
    from mcuplan.report.data import describe
    from mcuplan.report.text import headline
    from mcuplan.shipping.packages import package

    click.echo(headline(describe(package(model, output, **options))))
