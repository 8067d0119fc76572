"""mcuplan features"""

from pathlib import Path
from typing import Any, get_args

import click

import mcuplan
from mcuplan.cli.options import OUTPUT
from mcuplan.names import printable
from mcuplan.signals.settings import Library, Logarithm, Normalization


@click.command("features")
@click.option("-o", "--output", type=OUTPUT, required=True, metavar="OUT.tflite", help="Gets the front end.")
@click.option(
    "--like", type=click.Choice(get_args(Library)), help="Whose features, and whose defaults.  [default: tensorflow]"
)
@click.option("--rate", type=int, metavar="HERTZ", help="The samples in a second.")
@click.option("--window", type=int, metavar="SAMPLES", help="The length of a frame.")
@click.option("--step", type=int, metavar="SAMPLES", help="From one frame to the next. A run takes so many.")
@click.option("--fft", type=int, metavar="SAMPLES", help="The length of the transform. A power of 2 is fastest.")
@click.option("--bands", type=int, metavar="N", help="The number of mel bands.")
@click.option("--low", type=float, metavar="HERTZ", help="Where the first band starts.")
@click.option("--high", type=float, metavar="HERTZ", help="Where the last band ends.")
@click.option("--coefficients", type=int, metavar="N", help="Give N MFCCs in place of the bands.")
@click.option("--center/--no-center", default=None, help="Whether the first frame is centred on the first sample.")
@click.option("--power", type=click.Choice([1, 2]), help="Whether the bands add up magnitudes or their squares.")
@click.option("--log", type=click.Choice(get_args(Logarithm)), help="log(band + 1e-6), or decibels.")
@click.option("--top-db", type=float, metavar="DB", help="Refused, since it needs the whole clip.")
@click.option("--normalize", type=click.Choice(get_args(Normalization)), help="Refused for the same reason.")
def features_command(output: Path, **options: Any) -> None:
    """Write a front end from samples to log-mel bands or MFCCs."""
    settings = mcuplan.features(output, **options)
    row = f"{settings.coefficients} MFCCs" if settings.coefficients else f"{settings.bands} log-mel bands"
    click.echo(
        f"{printable(str(output))}: each run takes {settings.step} samples at {settings.rate:,} Hz, and gives {row}."
    )
    if settings.incomplete_runs:
        click.echo(f"The first whole frame is that of run {settings.incomplete_runs + 1}, for which --front-end waits.")
    if settings.log == "decibels":
        click.echo("Train with top_db=None: the library's default of 80 needs the whole clip.")
