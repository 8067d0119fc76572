"""mcuplan run"""

import io
import json
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import mcuplan
from mcuplan.cli.options import INPUT, OUTPUT, chip_option, pixel_range_option, shared_options, target_option
from mcuplan.cli.verify import build_options
from mcuplan.errors import UsageError
from mcuplan.files import refuse_overwriting, write_files
from mcuplan.names import printable


def fraction(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    try:
        return None if text is None else float(f"{text[:-1]}e-2" if text.endswith("%") else text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is neither a fraction such as 0.9 nor a percentage such as 90%") from None


@click.command("run")
@click.argument("model", type=INPUT)
@click.option(
    "--inputs", type=INPUT, required=True, metavar="X.npz", help="The samples: .npy, .npz, .csv, .wav or a folder."
)
@chip_option
@target_option
@pixel_range_option
@click.option("-o", "--output", type=OUTPUT, metavar="Y.npz", help="Gets output_0 and so on, with samples first.")
@click.option("--labels", type=INPUT, metavar="FILE", help="The classes.  [default: the array `labels` of the inputs]")
@click.option("--min-accuracy", metavar="FRACTION", callback=fraction, help="Fail below this, such as 0.9 or 90%.")
@click.option("--state", type=click.Choice(["fresh", "carried"]), help="Whether each sample starts from net_init.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@build_options
@shared_options
def run_command(model: Path, inputs: Path, output: Path | None, as_json: bool, **options: Any) -> None:
    """Run the generated C on your samples, and score it."""
    from mcuplan.report.text import show
    from mcuplan.verification.progress import sample_progress
    from mcuplan.verification.summary import run_report, run_summary

    refuse_overwriting(output)
    # A cancelled CI job must stop QEMU, just as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with sample_progress(log=True) as progress:
        result = mcuplan.run(model, inputs, progress=progress, **options)
    for note in result.notes:
        click.echo(f"note: {printable(note)}", err=True)
    if output:
        write_files({output: _stored(result.outputs, output)})
    if as_json:
        click.echo(json.dumps(run_report(model, result), indent=2))
    else:
        show(*run_summary(model, result, output))
    if not result.passed:
        click.echo(f"mcuplan: {result.score} is below --min-accuracy {result.min_accuracy:g}", err=True)
        sys.exit(1)


def _stored(outputs: Sequence[Any], path: Path) -> bytes:
    import numpy as np

    content = io.BytesIO()
    if path.suffix.lower() != ".npy":
        np.savez(content, **{f"output_{position}": values for position, values in enumerate(outputs)})
    elif len(outputs) == 1:
        np.save(content, outputs[0])
    else:
        raise UsageError(f"{path}: a .npy file holds one array, but there are {len(outputs)} outputs: name a .npz file")
    return content.getvalue()
