"""The options of every command that compiles a model."""

import contextlib
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, TypedDict, get_args

from mcuplan.chips.chip import MANAGER_CYCLES, SLICE_FILL, SLICED_CALL_CYCLES, Chip
from mcuplan.chips.datasheet import Datasheet, read_datasheet
from mcuplan.chips.memory import TYPICAL_FLASH
from mcuplan.errors import UsageError, naming
from mcuplan.files.units import parse_clock, parse_time
from mcuplan.names import is_identifier
from mcuplan.targets import TARGETS

Effort = Literal["normal", "low", "high"]
MemoryManager = Literal["static", "simple", "buddy", "test"]
Optimize = Literal["speed", "ram", "size"]
Rounding = Literal["tflm", "litert"]
InputType = Literal["int8", "uint8"]
OutputType = Literal["int8"]

_FILES = ("chip", "pools", "custom_spec", "front_end")


class _SharedKeywords(TypedDict, total=False):
    """The fields of `Options` as the Python API takes them, so that editors and type checkers know them."""

    chip: Path | str | None
    optimize: Optimize
    ram_limit: int | str | None
    flash_limit: int | str | None
    time_limit: str | None
    planner: str
    effort: Effort
    pools: Path | str | None
    memory_manager: MemoryManager
    rounding: Rounding
    signature: str | Sequence[str] | None
    outputs: Sequence[str]
    preserve_inputs: bool
    feedback: Sequence[str]
    stream_input: bool
    hop: int | None
    front_end: Path | str | None
    step: int | None
    rate: float | None
    pixel_range: tuple[float, float] | None
    import_inputs: Sequence[int]
    import_outputs: Sequence[int]
    self_test: bool
    custom: Mapping[str, str]
    custom_spec: Path | str | None
    input_shape: Sequence[str]
    input_type: InputType | None
    output_type: OutputType | None
    channels_last: bool
    reserve_r9: bool
    aligned_access: bool
    clock: int | str | None
    flash_wait_states: int | None
    max_slice: int | str | None


class ModelKeywords(_SharedKeywords, total=False):
    """All but the target, since `verify` takes several."""

    name: str | None


class GroupKeywords(_SharedKeywords, total=False):
    """All but the name, since that of `group` is the group's."""

    target: str


class Keywords(ModelKeywords, GroupKeywords, total=False):
    """All of them."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each field is the command line flag of the same name."""

    name: str | None = None
    chip: Path | str | None = None
    target: str = ""
    """If it is left out, it becomes the chip's, or else "portable"."""
    optimize: Optimize = "speed"
    ram_limit: int | str | None = None
    flash_limit: int | str | None = None
    time_limit: str | None = None
    planner: str = "best"
    effort: Effort = "normal"
    pools: Path | str | None = None
    memory_manager: MemoryManager = "static"
    rounding: Rounding = "tflm"
    signature: str | Sequence[str] | None = None
    outputs: Sequence[str] = ()
    preserve_inputs: bool = False
    feedback: Sequence[str] = ()
    stream_input: bool = False
    hop: int | None = None
    front_end: Path | str | None = None
    step: int | None = None
    rate: float | None = None
    pixel_range: tuple[float, float] | None = None
    import_inputs: Sequence[int] = ()
    import_outputs: Sequence[int] = ()
    self_test: bool = False
    custom: Mapping[str, str] = field(default_factory=dict)
    custom_spec: Path | str | None = None
    input_shape: Sequence[str] = ()
    input_type: InputType | None = None
    output_type: OutputType | None = None
    channels_last: bool = False
    reserve_r9: bool = False
    aligned_access: bool = False
    clock: int | str | None = None
    flash_wait_states: int | None = None
    max_slice: int | str | None = None

    def __post_init__(self) -> None:
        datasheet = self.datasheet
        if not self.target:
            object.__setattr__(self, "target", datasheet.target if datasheet else "portable")
        for name, choices in _choices().items():
            if getattr(self, name) not in (*choices, getattr(Options, name)):
                raise UsageError(f"{name} cannot be {getattr(self, name)!r}; choose from {', '.join(choices)}")
        if not 0 <= (self.flash_wait_states or 0) <= 64:
            raise UsageError(f"flash_wait_states is a number from 0 to 64, not {self.flash_wait_states}")
        if self.hop is not None and self.hop < 1:
            raise UsageError(f"hop is a number of rows above 0, not {self.hop}")
        if self.step is not None and (self.step < 1 or not self.front_end):
            raise UsageError("step is a number of samples above 0, and needs a front end that takes whole frames")
        if self.rate is not None and not 0 < self.rate < math.inf:
            raise UsageError(f"rate is a number of rows or samples in a second, above 0, not {self.rate}")
        if self.pixel_range and not (len(self.pixel_range) == 2 and all(map(math.isfinite, self.pixel_range))):
            raise UsageError(f"pixel_range is the value of black and that of white, not {self.pixel_range}")
        _ = self.hertz, self.cycle_limit, self.slice_cycles  # Each raises an error if its option is written wrongly.
        for name in ("outputs", "feedback", "input_shape"):
            if isinstance(getattr(self, name), str):
                raise UsageError(f"{name} takes a list of strings, not one string")
        for function in self.custom.values():
            if not is_identifier(function):
                raise UsageError(f"{function!r} is not the name of a C function")

    @cached_property
    def datasheet(self) -> Datasheet | None:
        return None if self.chip is None else read_datasheet(self.chip)

    @cached_property
    def processor(self) -> Chip:
        """The target, with what these options say about its memory and its registers."""
        # A layer has up to four buffers as a rule: two inputs, its output and its scratch.
        around_call = SLICED_CALL_CYCLES + 4 * MANAGER_CYCLES[self.memory_manager]
        chip = Chip(
            TARGETS[self.target],
            flash=(self.datasheet.flash if self.datasheet else TYPICAL_FLASH).waiting(self.flash_wait_states),
            reserves_r9=self.reserve_r9,
            needs_alignment=self.aligned_access,
            has_imported_buffers=bool(self.import_inputs or self.import_outputs),
            saves_flash=self.optimize == "size" or self.flash_limit is not None,
            datasheet=self.datasheet,
        )
        if self.slice_cycles is None:
            return chip
        return replace(chip, longest_call=SLICE_FILL * self.slice_cycles - chip.step_cycles - around_call)

    @property
    def hertz(self) -> int | None:
        if self.clock is not None:
            return parse_clock(self.clock)
        return self.datasheet.clock_hz if self.datasheet else None

    @property
    def cycle_limit(self) -> int | None:
        """`time_limit` in cycles of the clock."""
        return None if self.time_limit is None else self._cycles_in(self.time_limit, "--time-limit")

    @property
    def slice_cycles(self) -> int | None:
        """`max_slice`, which is a number of cycles or a time, in cycles."""
        if self.max_slice is None:
            return None
        if str(self.max_slice).strip().lower().endswith("s"):
            return self._cycles_in(str(self.max_slice), "--max-slice")
        with contextlib.suppress(ValueError):
            if (cycles := int(self.max_slice)) > 0:
                return cycles
        raise UsageError(f"max_slice is a number of cycles above 0 or a time such as 1ms, not {self.max_slice!r}")

    def _cycles_in(self, time: str, flag: str) -> int:
        with naming(flag):
            seconds = parse_time(time)
        if self.hertz is None:
            raise UsageError(f"{flag} {time} needs a --clock or a --chip, to turn the time into cycles")
        return max(1, math.floor(seconds * self.hertz))

    @property
    def signature_keys(self) -> Sequence[str | None]:
        """The entry points to compile, each once. None stands for the model's default one."""
        keys = [self.signature] if isinstance(self.signature, str) else self.signature
        return list(dict.fromkeys(keys)) if keys else [None]

    @property
    def is_sliced(self) -> bool:
        """Whether the run can stop and go on: after a time slice, or to wait for a row of the input."""
        return bool(self.max_slice or self.stream_input)

    @property
    def has_window(self) -> bool:
        """Whether the model's input 0 is put together over many runs, some of which then give no outputs."""
        return bool(self.hop or self.front_end)

    def flags(self) -> list[str]:
        """The command line that gives these options. Files go by their bare names, which are the same anywhere."""
        words = []
        for each in (each for each in fields(self) if each.name != "pixel_range"):  # That only concerns samples.
            value, flag = getattr(self, each.name), f"--{each.name.replace('_', '-')}"
            if isinstance(value, Mapping):
                words += [f"{flag}={name}={function}" for name, function in value.items()]
            elif isinstance(value, list | tuple):
                words += [f"{flag}={item}" for item in value]
            elif value is True:
                words.append(flag)
            elif value != each.default or each.name == "target":
                words.append(f"{flag}={Path(value).name if each.name in _FILES else value}")
        return words


def _choices() -> Mapping[str, Collection[str]]:
    """The options that take one of a few words. Users may add targets at any time, so this is no constant."""
    literals = {"optimize": Optimize, "effort": Effort, "memory_manager": MemoryManager, "rounding": Rounding}
    literals |= {"input_type": InputType, "output_type": OutputType}
    return {"target": TARGETS} | {name: get_args(literal) for name, literal in literals.items()}
