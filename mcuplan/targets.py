"""What a target and a back end are. The back ends themselves are the folders of mcuplan/backends.

They are plug-ins: this module finds them by name, and no other imports them. Everything else asks `target.backend`.
A new entry in `TARGETS` is a new target, for every command and function, even if it is added from outside the package.
"""

import importlib
import importlib.util
import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, StrEnum
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import ClassVar, TypeVar

from mcuplan.installation import TEMPLATES


class InstructionSet(StrEnum):
    """Names for users who add a target. A back end may bring any other string."""

    PORTABLE = "portable"
    THUMB1 = "thumb1"
    THUMB2 = "thumb2"
    RISCV = "riscv"


class Feature(Enum):
    DIVIDE = "a division instruction"
    DSP = "the DSP extension"
    FPU = "a floating-point unit"
    """It computes in single precision. A target without it has soft float."""
    HELIUM = "Helium"
    UNALIGNED = "unaligned access"


@dataclass(frozen=True)
class Restriction:
    """Something that a firmware's build may forbid, and that an option makes the generated code do without."""

    flag: str
    """The compiler flag that forbids it."""
    flags: str
    """A regular expression for every flag that does."""
    condition: str
    """A preprocessor condition that holds in such a build. Some flags define no macro, so it can miss one."""
    breach: str | None = None
    """A regular expression for a line of objdump's disassembly that breaks the restriction."""


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """The programs that build and run code for the boards of one family of cores."""

    name: str
    prefix: str
    """The prefix of gcc and the binutils, such as "arm-none-eabi-"."""
    gcc_remedy: str
    gcc_flags: str
    clang_flags: str
    superseded_flags: Mapping[str, str]
    """If the user gives a flag on the left, the target's flag on the right is dropped."""
    libc: str
    libc_file: str
    """gcc finds this file if the C library is installed."""
    libc_remedy: str
    qemu: str
    qemu_remedy: str
    qemu_flags: str
    startup: str
    """The startup code, in firmware/."""
    restrictions: Mapping[str, Restriction]
    """The restrictions that options can put on a build, by the option's name, such as "reserve_r9"."""
    is_for_stand_in: bool = False
    """Whether its gcc builds only for the emulated core, so that there is no clang, image or board."""
    hard_float_abi: str = "0"
    """The preprocessor condition under which floats are passed in the FPU's registers."""
    single_fpu: str = "0"
    double_fpu: str = "0"
    """The preprocessor conditions under which the compiler may use an FPU of at least this precision."""


@dataclass(frozen=True)
class Board:
    """The QEMU machine on which `verify` and `run` execute a target's code."""

    architecture: str
    """A key of `ARCHITECTURES`. It chooses the cross compiler, the emulator and the startup code."""
    machine: str
    memory_map: str
    """A linker script: its name in firmware/boards, or an absolute path."""
    cpu: str | None = None
    """QEMU's -cpu. Without it, `verify --image` runs on QEMU's default core."""
    stand_in: str | None = None
    """The larger core that runs the code, where QEMU lacks the real one."""


@dataclass(frozen=True, kw_only=True)
class Target:
    name: str
    instruction_set: str
    features: frozenset[Feature] = frozenset()
    guard: str | None = None
    """A preprocessor condition without which the generated code refuses to build."""
    recognised_by: str | None = None
    """A preprocessor condition under which this is the target to choose. No two targets' conditions hold at once.

    It is None where predefined macros do not tell the core from that of another target, as with the M0+ and the M0.
    """
    flags: str = ""
    """What makes gcc and clang build for this core."""
    timings: str
    """The core whose timings apply, by its name in the back end's tables."""
    board: Board | None = None
    """The board that runs the code, or None if the host does."""

    def __post_init__(self) -> None:
        if not any(kind.instruction_set == self.instruction_set for kind in BACKENDS):
            raise ValueError(f"{self.name}: {self.instruction_set!r} is not an instruction set that has a back end")
        if unknown := [feature for feature in self.features if not isinstance(feature, Feature)]:
            raise ValueError(f"{self.name}: {unknown[0]!r} is not a Feature")
        if Feature.DSP in self.features and self.instruction_set != InstructionSet.THUMB2:
            raise ValueError(f"{self.name}: the DSP extension needs Thumb-2")
        if Feature.HELIUM in self.features and Feature.DSP not in self.features:
            raise ValueError(f"{self.name}: Helium needs the DSP extension")

    @cached_property
    def backend(self) -> "Backend":
        """Of the back ends for this instruction set, the one that uses the most of the target's features."""
        able = [kind for kind in BACKENDS if kind.instruction_set == self.instruction_set]
        return max((kind for kind in able if kind.needs <= self.features), key=lambda kind: len(kind.needs))(self)

    @property
    def alternatives(self) -> list["Target"]:
        """The targets that the generated code may suggest when its own guard does not hold."""
        return [other for other in TARGETS.values() if other.recognised_by and other.guard != self.guard]


class Backend:
    """All that the rest of the compiler may know of an instruction set. The defaults describe plain C.

    Each subclass lies in mcuplan/backends/NAME/backend.py, and inherits its parents' modules and templates too.
    """

    instruction_set: ClassVar[str]
    needs: ClassVar[frozenset[Feature]] = frozenset()
    architecture: ClassVar[Architecture | None] = None
    channel_multiple: ClassVar[int] = 4
    """The tuned kernels are fastest on a multiple of this many channels."""
    argument_registers: ClassVar[int] = 4
    """How many arguments of a call are passed in registers."""
    divides_slowly: ClassVar[bool] = False
    has_few_registers: ClassVar[bool] = False
    has_long_multiply: ClassVar[bool] = True
    """Whether one instruction gives the upper word of a product."""
    saturate: ClassVar[str | None] = None
    """A macro that defines a clamp to a number of bits, in one instruction: see templates/kernels/outputs.c.j2."""
    rounding_multiply_add: ClassVar[str | None] = None
    """A macro that defines `(x * multiplier + 2^30 >> 31) + addend`, in one instruction."""
    refetched_soft_floats: ClassVar[float] = 0
    """Without an FPU, the traced share of the float library's instructions that a small code cache has lost again."""
    block_copy: ClassVar[str | None] = None
    """A macro that defines a faster `memcpy`."""
    block_move: ClassVar[str | None] = None
    """One that copies forwards, and so replaces a `memmove` to a lower address."""
    block_fill: ClassVar[str | None] = None
    """A macro that defines a faster `memset`."""
    inline_copies: ClassVar[tuple[int, ...]] = (1, 2, 4, 8)
    """The known lengths for which the compiler's own loads and stores are faster than `block_copy`."""
    packs_complex_int16: ClassVar[bool] = False
    """Whether it has a template `complex`, which computes on two int16 in one word."""
    package_formats: ClassVar[tuple[str, ...]] = ("arduino", "zephyr", "esp-idf", "cmsis-pack")
    """The package formats whose platforms have chips with such a core."""
    system_headers: ClassVar[tuple[str, ...]] = ()
    """The headers of its compilers, without ".h". A generated header of such a name would hide them."""
    needs_fpu_enabled: ClassVar[bool] = False
    """Whether even integer kernels use the FPU's registers, so that an RTOS must enable and save them."""

    def __init__(self, target: Target) -> None:
        self.target = target

    @classmethod
    def targets(cls) -> list[Target]:
        return []

    @classmethod
    def folders(cls) -> list[str]:
        """The back end's own folder in backends/, and then those of its parents."""
        return [kind.__module__.split(".")[-2] for kind in cls.__mro__ if Backend in kind.__mro__[1:]]

    @property
    def name(self) -> str:
        return self.folders()[0]

    @property
    def has_float_unit(self) -> bool:
        return Feature.FPU in self.target.features

    @property
    def has_soft_floats(self) -> bool:
        """Whether floats are known to be computed in software. Of `portable`, that is not known."""
        return not self.has_float_unit

    @property
    def reads_unaligned(self) -> bool:
        return Feature.UNALIGNED in self.target.features

    @property
    def pack_conditions(self) -> list[str]:
        """The XML elements by which a CMSIS-Pack selects the cores that can run the code."""
        return []

    def modules(self, name: str) -> list[ModuleType]:
        """The module of this name in each of its folders that has one. They are imported only when asked for."""
        paths = (f"mcuplan.backends.{folder}.{name}" for folder in self.folders())
        return [importlib.import_module(path) for path in paths if importlib.util.find_spec(path)]

    def module(self, name: str) -> ModuleType:
        return self.modules(name)[0]

    def templates(self, name: str) -> list[str]:
        """The template of this name in each of its folders under templates/backends that has one."""
        paths = (f"backends/{folder}/{name}.c.j2" for folder in self.folders())
        return [path for path in paths if (TEMPLATES / path).is_file()]


BACKENDS: list[type[Backend]] = []
ARCHITECTURES: dict[str, Architecture] = {}
TARGETS: dict[str, Target] = {}

B = TypeVar("B", bound=type[Backend])


def _place_in_lists(target: Target) -> tuple[bool, str]:
    """`portable` comes first. Numbers are compared as numbers, so that the M4 comes before the M23."""
    return target.board is not None, re.sub(r"\d+", lambda number: number[0].zfill(4), target.name)


def register_backend(backend: B) -> B:
    BACKENDS.append(backend)
    targets = [*TARGETS.values(), *backend.targets()]
    TARGETS.clear()
    TARGETS.update({target.name: target for target in sorted(targets, key=_place_in_lists)})
    if backend.architecture:
        ARCHITECTURES[backend.architecture.name] = backend.architecture
    return backend


for _path in sorted(Path(__file__).parent.glob("backends/*/backend.py")):
    importlib.import_module(f"mcuplan.backends.{_path.parent.name}.backend")
