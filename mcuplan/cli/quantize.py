"""mcuplan quantize"""

import json
import sys
from pathlib import Path
from typing import Any

import click

from mcuplan.cli.options import INPUT, OUTPUT, chip_option, pixel_range_option, shared_options, target_option
from mcuplan.cli.run import fraction
from mcuplan.files import refuse_overwriting, write_files
from mcuplan.names import printable

_LEAST_AGREEMENT = "Fail below this.  [default: 0.9, or 0.8 if bits or channels are traded]"


@click.command("quantize")
@click.argument("model", type=INPUT)
@click.option("--inputs", type=INPUT, required=True, metavar="X.npz", help="Typical inputs, about 200.")
@pixel_range_option
@click.option("-o", "--output", type=OUTPUT, required=True, metavar="OUT.tflite", help="Gets the integer model.")
@chip_option
@target_option
@click.option("--test", type=INPUT, metavar="Y.npz", help="Samples to judge by.  [default: a quarter of the inputs]")
@click.option("--weights", type=int, default=8, metavar="BITS", help="From 2 to 8.  [default: 8]")
@click.option("--activations", type=click.Choice([8, 16]), default=8, help="Their least bits.  [default: 8]")
@click.option("--min-agreement", metavar="FRACTION", callback=fraction, help=_LEAST_AGREEMENT)
@click.option("--state", type=click.Choice(["fresh", "carried"]), help="Whether each sample starts from init.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--html", type=OUTPUT, metavar="FILE", help="Write the report as one offline page.")
@shared_options
def quantize_command(model: Path, inputs: Path, output: Path, as_json: bool, html: Path | None, **options: Any) -> None:
    """Make a float model integer, as accurate as the limits allow."""
    from mcuplan.quantization.progress import shown_progress
    from mcuplan.quantization.report import failure, quantization_page, quantization_report, quantization_summary
    from mcuplan.quantization.verb import quantize
    from mcuplan.report.text import show

    refuse_overwriting(output, html)
    with shown_progress() as progress:
        result = quantize(model, inputs, output, progress=progress, **options)
        report = quantization_report(result, output)
        if html:
            progress("drawing the page")
            write_files({html: quantization_page(result, report)})
    for note in report["notes"]:
        click.echo(f"note: {printable(note)}", err=True)
    if as_json:
        click.echo(json.dumps(report, indent=1))
    else:
        show(*quantization_summary(report))
    if not result:
        click.echo(f"mcuplan: {failure(report)}", err=True)
        sys.exit(1)
