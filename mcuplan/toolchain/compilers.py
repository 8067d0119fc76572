"""Compiles and links C for the host or for a target. Where the program then runs is the business of a runner."""

import functools
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from mcuplan.installation import FIRMWARE
from mcuplan.options import Options
from mcuplan.targets import ARCHITECTURES, TARGETS
from mcuplan.toolchain.tools import HOST_CC, Command, RunError, Tool, cross_library, cross_tool, run

# Users build in a GNU dialect, in which gcc fuses multiplications with additions. Strict ISO C would hide that.
STRICT = ("-std=gnu11", "-O2", "-Wall", "-Wextra", "-Werror")
SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-DSANITIZED")
# gcc needs these flags for clang too, when it builds the firmware under clang's code.
_SHARED_FLAGS = ("-g", "-D", "-I", "-mcpu=", "-march=", "-mfpu=", "-mfloat-abi=", "-mabi=")
# The startup code runs before anything that these flags rely on is set up, so they apply only to the model.
_MODEL_ONLY_FLAGS = (
    *("-fstack-protector", "-finstrument-functions", "--coverage", "-fprofile-arcs", "-ftest-coverage"),
    *("-fpic", "-fPIC", "-fpie", "-fPIE", "-msingle-pic-base", "-mno-pic-data-is-text-relative", "-mpic-register="),
)


class Compiler:
    command: Command
    """Compiles generated code, with the user's flags."""
    linker: Command
    """Compiles the firmware around that code, and links the two."""
    platform: Sequence[Path]
    """The C files of firmware/ that every program for this processor needs."""
    notes: Sequence[str] = ()

    def compile(self, arguments: Command, object_file: Path) -> None:
        run([*self.command, "-c", *arguments, "-o", object_file])

    def link(self, arguments: Command, program: Path) -> None:
        run([*self.linker, *arguments, "-lm", "-o", program])


class HostCompiler(Compiler):
    """Builds under AddressSanitizer and UndefinedBehaviorSanitizer, where the compiler has them."""

    def __init__(self, cc: str | None, cflags: Sequence[str]) -> None:
        cc = _found(cc) or HOST_CC.require()
        sanitizers = SANITIZERS if "-fno-sanitize=all" not in cflags and _can_sanitize(cc) else ()
        if not sanitizers:
            self.notes = ["this build has no sanitizers, so stray reads go unnoticed"]
        self.command = [cc, *sanitizers, *STRICT, *cflags]
        # Optimising the harness would only slow the build.
        self.linker = [cc, *sanitizers, *cflags, "-O0", "-w", "-DPLATFORM_IS_HOST", "-I", FIRMWARE]
        self.platform = [FIRMWARE / "native.c"]


class CrossCompiler(Compiler):
    """Builds for `options.target`, with the flags that keep the C around the kernels to the options' promises.

    Clang has no bare-metal libraries of its own, so it compiles only the model, and gcc builds and links the rest.
    """

    def __init__(self, options: Options, cc: str | None = None, cflags: Sequence[str] = ()) -> None:
        target = TARGETS[options.target]
        assert target.board
        self.architecture = architecture = ARCHITECTURES[target.board.architecture]
        cflags = [*(each.flag for name, each in architecture.restrictions.items() if getattr(options, name)), *cflags]
        self._restrictions = {
            name: each
            for name, each in architecture.restrictions.items()
            if any(re.fullmatch(each.flags, flag) for flag in cflags)
        }
        cc = _found(cc)
        clang = cc if cc and "clang" in run([cc, "--version"]) else None
        if cc is None or clang:
            cc = self.binutil("gcc")
            cross_library(architecture).require()

        own_flags = [*self._not_overridden(target.flags, cflags), "-ffunction-sections", "-fdata-sections", *STRICT]
        gcc = [cc, *architecture.gcc_flags.split(), *own_flags]
        self.command = [*gcc, *cflags]
        if clang:
            headers = [f"-idirafter{folder}" for folder in _header_folders(cc, architecture.gcc_flags)]
            self.command = [clang, *architecture.clang_flags.split(), *headers, *own_flags, *cflags]
        shared = [flag for flag in cflags if flag.startswith(_SHARED_FLAGS) or not clang]
        firmware = [*(flag for flag in shared if not flag.startswith(_MODEL_ONLY_FLAGS)), *self._firmware_flags(cflags)]
        self.linker = [*gcc, *firmware, "-O2", "-w", "-I", FIRMWARE, "-nostartfiles", "-Wl,--gc-sections"]
        self.platform = [FIRMWARE / "bare_metal.c", FIRMWARE / architecture.startup]

    def binutil(self, name: str) -> str:
        return cross_tool(self.architecture, name).require()

    def compile(self, arguments: Command, object_file: Path) -> None:
        """Compiles, and holds each instruction to the build's restrictions, such as a reserved register."""
        super().compile(arguments, object_file)
        for name, restriction in self._restrictions.items():
            if restriction.breach is None:
                continue
            listing = run([self.binutil("objdump"), "-d", "--no-show-raw-insn", object_file]).splitlines()
            if line := next((line for line in listing if re.search(restriction.breach, line)), None):
                instruction, option = " ".join(line.split()[1:]), name.replace("_", "-")
                raise RunError(f"`{instruction}` breaks {restriction.flag}: is --{option} missing?")

    def _not_overridden(self, own_flags: str, cflags: Sequence[str]) -> list[str]:
        """Given two values for one of the target's flags, gcc links a library for another processor."""
        given = {flag.partition("=")[0] for flag in cflags}
        given |= {old for new, old in self.architecture.superseded_flags.items() if new in given}
        return [flag for flag in own_flags.split() if flag.partition("=")[0] not in given]

    def _firmware_flags(self, cflags: Sequence[str]) -> list[str]:
        """The firmware keeps to the restrictions too, and a macro such as PLATFORM_RESERVE_R9 makes it check them."""
        flags = [
            flag for name, each in self._restrictions.items() for flag in (each.flag, f"-DPLATFORM_{name.upper()}")
        ]
        if "-frwpi" in cflags:
            flags += ["-Wl,--no-warn-mismatch"]  # gcc marks its objects as using r9 even under -ffixed-r9.
        if "aligned_access" in self._restrictions:
            # Unaligned access then traps, and newlib's memcpy makes some. Only the model's own calls should count.
            flags += ["-Dmemcpy=platform_copy"]
        return flags


def _found(cc: str | None) -> str | None:
    return Tool(cc, "give --cc the name or the path of a C compiler").require() if cc else None


@functools.cache
def _can_sanitize(cc: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        try:
            run([cc, *SANITIZERS, FIRMWARE / "native.c", FIRMWARE / "platform_check.c"], Path(folder))
        except RunError:
            return False
    return True


@functools.cache
def _header_folders(gcc: str, flags: str) -> list[str]:
    printed = run([gcc, *flags.split(), "-E", "-Wp,-v", "-xc", "-"])
    return [line.strip() for line in printed.splitlines() if line.startswith(" ")]
