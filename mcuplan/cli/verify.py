"""mcuplan verify and mcuplan doctor"""

import json
import shlex
import signal
import sys
from pathlib import Path
from typing import Any

import click

import mcuplan
from mcuplan.cli.options import INPUT, OUTPUT, Command, Input, chip_option, pixel_range_option, shared_options
from mcuplan.files import refuse_overwriting, write_files
from mcuplan.names import printable
from mcuplan.targets import TARGETS


def _words(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    try:
        return [word for text in texts for word in shlex.split(text)]
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def build_options(command: Command) -> Command:
    """How verify and run build the program."""
    options = [
        click.option("--cc", metavar="PROGRAM", help="Your own gcc or clang."),
        click.option("--cflags", multiple=True, metavar="FLAGS", callback=_words, help="They follow the default ones."),
        click.option("--link", type=INPUT, multiple=True, metavar="FILE", help="A C file with your custom operators."),
        click.option("--timeout", type=float, metavar="SECONDS", help="When a program counts as hung."),
        click.option("--keep", type=OUTPUT, metavar="DIR", help="Keep the programs and their QEMU commands here."),
        click.option(
            "--runner",
            default="qemu",
            metavar="qemu|gdb:HOST:PORT",
            help="With gdb, run on the board of --chip. That replaces the board's firmware.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command("verify")
@click.argument("model", type=INPUT)
@chip_option
@click.option(
    "--target",
    type=click.Choice(list(TARGETS)),
    multiple=True,
    help="May be repeated.  [default: the chip's, or portable]",
)
@click.option("--against", type=Input(), metavar="RUNTIME|Y.npz", help="tflm, litert, onnxruntime, or stored outputs.")
@click.option("--inputs", type=INPUT, metavar="X.npz", help="Your own samples, as .npy, .npz, .csv, .wav or a folder.")
@pixel_range_option
@click.option("--image", type=INPUT, metavar="FILE", help="Run this image of the model, through the loader.")
@click.option("--samples", type=int, help="How many seeded samples to run.  [default: 6, or 24 with state]")
@click.option("--seed", type=int, default=0, help="Of those samples.")
@click.option("--tolerance", default=1e-4, show_default=True, help="For floats, as a fraction of a value.")
@click.option("--checked/--no-checked", default=True, help="Also run the build that compares each operator.")
@click.option("--cycles/--no-cycles", default=True, help="Estimate cycles from the instructions that run.")
@click.option("--max-ram", metavar="SIZE", help="Fail above this many bytes of pools, state and static data.")
@click.option("--max-flash", metavar="SIZE", help="Fail above this many bytes of flash.")
@click.option("--max-stack", metavar="SIZE", help="Fail above this many bytes of stack.")
@click.option("--max-instructions", type=int, metavar="N", help="Fail above this many instructions in a run.")
@click.option("--max-cycles", type=int, metavar="N", help="Fail above this many estimated cycles in a run.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--junit", type=OUTPUT, metavar="FILE", help="Also write the report as JUnit XML.")
@click.option("--html", type=OUTPUT, metavar="FILE", help="Write the plan's page, with measured instructions.")
@build_options
@shared_options
def verify_command(model: Path, as_json: bool, junit: Path | None, html: Path | None, **options: Any) -> None:
    """Run the generated C and compare it with a reference."""
    from mcuplan.report.text import show
    from mcuplan.verification.progress import activity_progress
    from mcuplan.verification.summary import page, summary

    options["target"] = list(dict.fromkeys(options["target"])) or [""]
    if html and len(options["target"]) > 1:
        raise click.UsageError("--html shows one --target")
    refuse_overwriting(junit, html)
    # A cancelled CI job must stop QEMU, just as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with activity_progress(len(options["target"]), options["checked"]) as progress:
        verification = mcuplan.verify(model, progress=progress, **options)
    for note in dict.fromkeys(note for result in verification.targets for note in result.notes):
        click.echo(f"note: {printable(note)}", err=True)
    if as_json:
        click.echo(json.dumps(verification.to_json(), indent=2))
    else:
        show(*summary(verification))
    for result in verification.targets:
        for failure in result.failures:
            click.echo(f"mcuplan: {result.target}: {printable(failure)}", err=True)
    if junit:
        write_files({junit: verification.to_junit()})
    if html and verification.targets[0].plan:
        write_files({html: page(verification.targets[0])})
    sys.exit(0 if verification.passed else 1)


@click.command("doctor")
def doctor_command() -> None:
    """List the programs and wheels that verify needs. Exits 3 if any is missing."""
    from mcuplan.toolchain.tools import needed_tools

    found = {tool: tool.find() for tool in needed_tools()}
    width = max(len(tool.name) for tool in found)
    for tool, path in found.items():
        click.echo(f"{tool.name:{width}}  {'ok     ' if path else 'missing'}  {printable(path or tool.remedy)}")
    sys.exit(0 if all(found.values()) else 3)
