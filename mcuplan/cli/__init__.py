"""The command line: a thin shell over the Python API. Commands import what they need, so that --help is quick."""

import contextlib
import gc
import os
import sys
import warnings
from typing import NoReturn

import click

from mcuplan.cli.chips import chips_command
from mcuplan.cli.compile import compile_command, group_command
from mcuplan.cli.embed import embed_command
from mcuplan.cli.features import features_command
from mcuplan.cli.info import cmake_dir_command, operators_command
from mcuplan.cli.plan import plan_command
from mcuplan.cli.quantize import quantize_command
from mcuplan.cli.run import run_command
from mcuplan.cli.shipping import image_command, package_command
from mcuplan.cli.verify import doctor_command, verify_command
from mcuplan.errors import Error
from mcuplan.files import one_command
from mcuplan.installation import VERSION
from mcuplan.names import printable

_COMMANDS = [
    plan_command,
    quantize_command,
    compile_command,
    verify_command,
    run_command,
    features_command,
    group_command,
    package_command,
    image_command,
    embed_command,
    chips_command,
    operators_command,
    doctor_command,
    cmake_dir_command,
]


class _InOrderOfUse(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrderOfUse, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="mcuplan")
@click.pass_context
def commands(context: click.Context) -> None:
    """Compile .onnx, .tflite and .circle models into plain C for microcontrollers.

    \b
    mcuplan plan model.onnx --chip nrf52840                     Does it fit?
    mcuplan quantize model.onnx --inputs x.npy -o int8.tflite   Make it integer.
    mcuplan compile int8.tflite --chip nrf52840 -o gen          Write the C.
    mcuplan verify int8.tflite --chip nrf52840                  Check it.
    """
    context.with_resource(one_command())


def main() -> None:
    gc.set_threshold(50_000)  # Nearly all that a run allocates stays in use, so frequent collections only cost time.
    warnings.formatwarning = lambda message, *_: f"mcuplan: warning: {printable(str(message))}\n"
    try:
        try:
            commands(prog_name="mcuplan")
        finally:
            sys.stdout.flush()  # A full device must fail here, where it can still be reported.
    except Error as error:
        _fail(str(error), error.exit_status)
    except MemoryError:
        _fail("there is not enough memory for this model or these samples")
    except OSError as error:
        # Python flushes the standard output again as it ends, which must not fail a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        _fail(f"{error.filename or 'the output cannot be written'}: {error.strerror}")


def _fail(message: str, status: int = Error.exit_status) -> NoReturn:
    with contextlib.suppress(OSError):  # If the message cannot be written either, the status still tells.
        click.echo(f"mcuplan: {printable(message)}", err=True)
    sys.exit(status)
