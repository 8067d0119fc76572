"""The options that the commands share, by topic. Each becomes a keyword of the Python API."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, get_args

import click
from click_option_group import optgroup

from mcuplan.files import protect
from mcuplan.options import Effort, MemoryManager, Optimize, Rounding
from mcuplan.targets import TARGETS

Command = TypeVar("Command", bound=Callable[..., Any])


class Input(click.Path):
    """A file that the user gives as an input is never replaced, even if the command fails before it reads that."""

    def convert(self, value: Any, parameter: click.Parameter | None, context: click.Context | None) -> Any:
        protect(value)
        return super().convert(value, parameter, context)


INPUT = Input(path_type=Path, readable=False)
OUTPUT = click.Path(path_type=Path, readable=False)


def _choice(values: object, help: str) -> dict[str, Any]:
    choices = get_args(values)
    return {"type": click.Choice(choices), "default": choices[0], "show_default": True, "help": help}


def _value(metavar: str, help: str, **more: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": help, **more}


def _flag(help: str) -> dict[str, Any]:
    return {"is_flag": True, "help": help}


def _bindings(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if bad := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"{bad[0]!r} is not OPERATOR=FUNCTION")
    return {name: function for name, _, function in (pair.rpartition("=") for pair in pairs)}


_PLANNER = _value("NAME", "Who assigns the offsets.", default="best", show_default=True)
_EFFORT = _choice(Effort, "How many steps the search takes.")

chip_option = click.option(
    "--chip", **_value("NAME|FILE.toml", "Its core, clock and memories. `mcuplan chips` lists them.")
)
target_option = click.option(
    "--target",
    type=click.Choice(list(TARGETS)),
    callback=lambda context, parameter, name: name or "",
    metavar="CORE",
    help=f"{', '.join(TARGETS)}.  [default: the chip's, or portable]",
)
pixel_range_option = click.option(
    "--pixel-range", **_value("BLACK WHITE", "What the pixels of pictures become, such as -1 1.", type=float, nargs=2)
)
planner_option = click.option("--planner", **_PLANNER)
effort_option = click.option("--effort", **_EFFORT)

_TOPICS = {
    "Fitting the chip": {
        "--optimize": _choice(Optimize, "The least time, RAM or flash."),
        "--ram-limit": _value("SIZE", "The fastest plan that fits, such as 48K."),
        "--flash-limit": _value("SIZE", "The same for code and constants."),
        "--time-limit": _value("TIME", "The longest that one run may take, such as 20ms."),
        "--clock": _value("HERTZ", "For the estimated time, such as 120M."),
        "--flash-wait-states": _value("N", "For estimates and the choice of kernels.", type=int),
        "--pools": _value("FILE", "Several memories, in TOML.", type=INPUT),
    },
    "Your build": {
        "--name": _value("NAME", "The prefix of every C symbol.  [default: the file's stem]"),
        "--reserve-r9": _flag("Never touch r9."),
        "--aligned-access": _flag("Never make an unaligned access."),
        "--self-test": _flag("Add a known-answer function. Needs a reference runtime."),
    },
    "The model": {
        "--signature": _value("KEY", "An entry point. May be repeated.", multiple=True),
        "--input-shape": _value("[INPUT:]1,100,4", "Sizes that the file leaves open.", multiple=True),
        "--outputs": _value("TENSOR", "Cut the graph here. May be repeated.", multiple=True),
        "--rounding": _choice(Rounding, "Whose integer arithmetic to reproduce."),
        "--custom": _value("OPERATOR=FUNCTION", "Bind a custom operator to C.", multiple=True, callback=_bindings),
        "--custom-spec": _value("FILE", "What custom operators need, in TOML.", type=INPUT),
    },
    "Inputs and outputs": {
        "--input-type": {"type": click.Choice(["int8", "uint8"]), "help": "Drop the conversion of the inputs."},
        "--output-type": {"type": click.Choice(["int8"]), "help": "Drop the conversion of the outputs."},
        "--channels-last": _flag("Drop the transposes to and from channels-first."),
        "--stream-input": _flag("Take input 0 row by row."),
        "--preserve-inputs": _flag("Keep the inputs intact over a run."),
        "--feedback": _value("OUT:IN", "Keep an output as the next run's input.", multiple=True),
        "--import-inputs": _value("N", "Keep input N in the caller's own buffer.", type=int, multiple=True),
        "--import-outputs": _value("N", "The same for output N.", type=int, multiple=True),
    },
    "A signal": {
        "--hop": _value("N", "Input 0 takes only the N newest rows of a moving window.", type=int),
        "--front-end": _value("MODEL", "Its output gives those rows, and its input becomes input 0.", type=INPUT),
        "--step": _value("SAMPLES", "For a front end that takes whole frames: the new ones in a run.", type=int),
        "--rate": _value("HERTZ", "Of input 0's rows or samples.  [default: the front end's]", type=float),
    },
    "At run time": {
        "--max-slice": _value("CYCLES|TIME", "Add a run that returns at least this often, such as 1ms."),
        "--memory-manager": _choice(MemoryManager, "Where buffers come from."),
    },
    "The search": {"--planner": _PLANNER, "--effort": _EFFORT},
}


def shared_options(command: Command) -> Command:
    """All but --chip and --target, which come before a command's rarer options."""
    for topic, options in reversed(_TOPICS.items()):
        for flag, settings in reversed(options.items()):
            command = optgroup.option(flag, **settings)(command)
        command = optgroup.group(f"\n{topic}")(command)
    return command
