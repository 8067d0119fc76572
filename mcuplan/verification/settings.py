"""The options of the commands that build and run the generated code."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self, TypedDict

from mcuplan.errors import UsageError
from mcuplan.formats.samples import Arrays
from mcuplan.options import Keywords, ModelKeywords


class BuildKeywords(TypedDict, total=False):
    """The fields of `BuildSettings` as the Python API takes them, so that editors and type checkers know them."""

    cc: str | None
    cflags: Sequence[str]
    link: Sequence[Path | str]
    timeout: float | None
    keep: Path | str | None
    runner: str


class RunKeywords(Keywords, BuildKeywords, total=False):
    pass


class VerifyKeywords(ModelKeywords, BuildKeywords, total=False):
    against: Arrays | None
    inputs: Arrays | None
    image: Path | str | None
    samples: int | None
    seed: int
    tolerance: float
    checked: bool
    cycles: bool
    max_ram: int | str | None
    max_flash: int | str | None
    max_stack: int | str | None
    max_instructions: int | None
    max_cycles: int | None


@dataclass(frozen=True, kw_only=True)
class BuildSettings:
    """What `verify` and `run` share. Each field is the command line flag of the same name."""

    cc: str | None = None
    cflags: Sequence[str] = ()
    link: Sequence[Path | str] = ()
    timeout: float | None = None
    keep: Path | str | None = None
    runner: str = "qemu"

    def __post_init__(self) -> None:
        if isinstance(self.cflags, str) or isinstance(self.link, str):
            raise UsageError("cflags and link each take a list of strings, not one string")
        if self.timeout is not None and not 0 < self.timeout < 1e6:
            raise UsageError("the timeout must be above 0 and below a million seconds")
        if missing := [path for path in self.link if not Path(path).is_file()]:
            raise UsageError(f"{missing[0]}: there is no such file to link")

    @classmethod
    def take_from(cls, keywords: dict[str, Any]) -> Self:
        """Removes its own from the keywords, which leaves the options of the plan."""
        return cls(**{each.name: keywords.pop(each.name) for each in fields(cls) if each.name in keywords})


@dataclass(frozen=True, kw_only=True)
class Settings(BuildSettings):
    """The settings of `verify`."""

    against: Arrays | None = None
    """The name of a runtime, or stored outputs. `references.runtimes_for` gives the default."""
    inputs: Arrays | None = None
    image: Path | str | None = None
    samples: int | None = None
    seed: int = 0
    tolerance: float = 1e-4
    checked: bool = True
    cycles: bool = True
    max_ram: int | str | None = None
    max_flash: int | str | None = None
    max_stack: int | str | None = None
    max_instructions: int | None = None
    max_cycles: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.tolerance < 1:
            raise UsageError("the tolerance is a fraction of a value's magnitude: at least 0, and below 1")
        if self.seed < 0 or not (self.samples is None or 0 < self.samples < 1e6):
            raise UsageError("the samples must be above 0 and below a million, and the seed not negative")
