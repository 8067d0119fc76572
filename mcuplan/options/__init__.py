"""The options that compile, plan and verify share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Literal, get_args

from mcuplan.errors import UsageError
from mcuplan.names import KEYWORDS
from mcuplan.options.clock import parse_clock
from mcuplan.targets import TARGETS

Effort = Literal["normal", "low", "high"]
MemoryManager = Literal["static", "simple", "buddy", "test"]
Optimize = Literal["speed", "ram", "size"]
Rounding = Literal["tflm", "litert"]


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each field is the command line flag of the same name."""

    name: str | None = None
    target: str = "portable"
    optimize: Optimize = "speed"
    ram_limit: int | str | None = None
    flash_limit: int | str | None = None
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
    import_inputs: Sequence[int] = ()
    import_outputs: Sequence[int] = ()
    self_test: bool = False
    custom: Mapping[str, str] = field(default_factory=dict)
    custom_spec: Path | str | None = None
    input_shape: Sequence[str] = ()
    input_type: Literal["int8", "uint8"] | None = None
    output_type: Literal["int8"] | None = None
    channels_last: bool = False
    reserve_r9: bool = False
    aligned_access: bool = False
    clock: int | str | None = None
    flash_wait_states: int = 0
    max_slice: int | None = None

    def __post_init__(self) -> None:
        literals = {"optimize": Optimize, "effort": Effort, "memory_manager": MemoryManager, "rounding": Rounding}
        for name, choices in ({"target": TARGETS} | {name: get_args(each) for name, each in literals.items()}).items():
            if getattr(self, name) not in choices:
                raise UsageError(f"{name} cannot be {getattr(self, name)!r}; choose from {', '.join(choices)}")
        for name, types in {"input_type": ("int8", "uint8"), "output_type": ("int8",)}.items():
            if getattr(self, name) not in (None, *types):
                raise UsageError(f"{name} cannot be {getattr(self, name)!r}; choose from {', '.join(types)}")
        if self.clock is not None:
            parse_clock(self.clock)
        if not 0 <= self.flash_wait_states <= 64:
            raise UsageError(f"flash_wait_states is a number from 0 to 64, not {self.flash_wait_states}")
        if self.max_slice is not None and self.max_slice < 1:
            raise UsageError(f"max_slice is a number of cycles above 0, not {self.max_slice}")
        for name in ("outputs", "feedback", "input_shape"):
            if isinstance(getattr(self, name), str):
                raise UsageError(f"{name} takes a list of strings, not one string")
        for function in self.custom.values():
            if not (function.isascii() and function.isidentifier()) or function in KEYWORDS:
                raise UsageError(f"{function!r} is not the name of a C function")

    @property
    def signature_keys(self) -> Sequence[str | None]:
        """The entry points to compile, each once. None stands for the model's default one."""
        keys = [self.signature] if isinstance(self.signature, str) else self.signature
        return list(dict.fromkeys(keys)) if keys else [None]

    @property
    def is_sliced(self) -> bool:
        """Whether the run can stop and go on: after a time slice, or to wait for a row of the input."""
        return bool(self.max_slice or self.stream_input)

    def flags(self) -> list[str]:
        """The command line that gives these options. Files go by their bare names, which are the same anywhere."""
        words = []
        for each in fields(self):
            value, flag = getattr(self, each.name), f"--{each.name.replace('_', '-')}"
            if isinstance(value, Mapping):
                words += [f"{flag}={name}={function}" for name, function in value.items()]
            elif isinstance(value, list | tuple):
                words += [f"{flag}={item}" for item in value]
            elif value is True:
                words.append(flag)
            elif value != each.default or each.name == "target":
                words.append(f"{flag}={Path(value).name if each.name in ('pools', 'custom_spec') else value}")
        return words
