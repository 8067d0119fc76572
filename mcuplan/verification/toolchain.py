"""Builds programs for one target, with firmware/ under them."""

import functools
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mcuplan.installation import FIRMWARE
from mcuplan.options import Options
from mcuplan.targets import TARGETS, Board, Target
from mcuplan.toolchain.compiler_flags import reserves_r9
from mcuplan.verification import tools
from mcuplan.verification.tools import HOST_CC, Command, RunError, Tool, run

# Users build in a GNU dialect, in which gcc fuses multiplications with additions. Strict ISO C would hide that.
STRICT = ("-std=gnu11", "-O2", "-Wall", "-Wextra", "-Werror")
SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-DSANITIZED")
# The flags for clang that gcc needs too, when it builds the firmware under clang's code.
SHARED_FLAGS = ("-g", "-D", "-I", "-mcpu=", "-march=", "-mfpu=", "-mfloat-abi=", "-mabi=", "-mno-unaligned-access")
# The startup code runs before anything that these flags rely on is set up, so they apply only to the model.
MODEL_ONLY_FLAGS = (
    *("-fstack-protector", "-finstrument-functions", "--coverage", "-fprofile-arcs", "-ftest-coverage"),
    *("-fpic", "-fPIC", "-fpie", "-fPIE", "-msingle-pic-base", "-mno-pic-data-is-text-relative", "-mpic-register="),
)
# In a disassembly: r9 as the destination, as the second of two destinations, or in a list of registers.
_CHANGES_R9 = re.compile(r"\t(?!str|cmp|cmn|tst|teq)\S+\tr9\b|\t(ldrd|[su]m(ul|la|aa)l|vmov)\S*\t\w+, r9\b|\{.*\br9\b")


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """The programs that build and run code for all the boards of one architecture."""

    gcc: Tool
    libc: Tool
    qemu: Tool
    binutils_prefix: str
    startup: str
    gcc_flags: str
    clang_flags: str
    qemu_flags: str

    def binutil(self, name: str) -> str:
        return Tool(f"{self.binutils_prefix}{name}", self.gcc.remedy).require()


ARCHITECTURES = {
    "arm": Architecture(
        gcc=tools.ARM_GCC,
        libc=tools.NEWLIB,
        qemu=tools.ARM_QEMU,
        binutils_prefix="arm-none-eabi-",
        startup="cortex_m.c",
        gcc_flags="-mthumb",
        clang_flags="--target=arm-none-eabi -fshort-enums",
        qemu_flags="-icount shift=7",
    ),
    "riscv": Architecture(
        gcc=tools.RISCV_GCC,
        libc=tools.PICOLIBC,
        qemu=tools.RISCV_QEMU,
        binutils_prefix="riscv64-unknown-elf-",
        startup="riscv.c",
        gcc_flags="--specs=picolibc.specs",
        # GNU ld 2.40 crashes on the relocations that clang gives DWARF 5.
        clang_flags="--target=riscv32-unknown-elf -fdebug-default-version=4",
        qemu_flags="-icount shift=0 -bios none",
    ),
}


class Native:
    """Builds for the host, under AddressSanitizer and UndefinedBehaviorSanitizer where the compiler has them."""

    def __init__(self, cc: str | None, cflags: Sequence[str]) -> None:
        cc = _found(cc) or HOST_CC.require()
        self.is_sanitized = _can_sanitize(cc)
        self.notes = (
            [] if self.is_sanitized else ["this compiler cannot link the sanitizers, so stray reads go unnoticed"]
        )
        sanitizers = SANITIZERS if self.is_sanitized else ()
        self.compiler: Command = [cc, *sanitizers, *STRICT, *cflags]
        # Optimising the harness would only slow the build.
        self.linker: Command = [cc, *sanitizers, *cflags, "-O0", "-w", "-I", FIRMWARE]
        self.platform = [FIRMWARE / "native.c"]

    def compile(self, arguments: Command, object_file: Path) -> None:
        """Compile generated code."""
        run([*self.compiler, "-c", *arguments, "-o", object_file])

    def link(self, arguments: Command, program: Path, scripts: Sequence[Path] = ()) -> Command:
        """Returns the command that runs the program."""
        run([*self.linker, *arguments, "-lm", "-o", program])
        return [program]


class Cross:
    """Builds for a board under QEMU.

    Clang has no bare-metal libraries of its own, so it compiles only the model, and gcc builds and links the rest.
    """

    def __init__(self, target: Target, board: Board, cc: str | None, cflags: Sequence[str]) -> None:
        self.board = board
        self.architecture = architecture = ARCHITECTURES[board.architecture]
        self.compiler, gcc, is_clang = _cross_compiler(target, board, cc, cflags)
        self.notes = [f"QEMU has no {target.name}, so its code ran on {board.stand_in}"] if board.stand_in else []
        self._reserves_r9 = reserves_r9(cflags)
        # Another -march may need extensions that the target's own core lacks.
        self._cpu = None if any(flag.startswith("-march=") for flag in cflags) else board.cpu

        shared = [flag for flag in cflags if flag.startswith(SHARED_FLAGS) or not is_clang]
        flags = [flag for flag in shared if not flag.startswith(MODEL_ONLY_FLAGS)]
        if self._reserves_r9:
            flags += ["-ffixed-r9", "-DPLATFORM_RESERVE_R9"]
        if "-frwpi" in cflags:
            flags += ["-Wl,--no-warn-mismatch"]  # gcc marks its objects as using r9 even under -ffixed-r9.
        if "-mno-unaligned-access" in flags:
            # Unaligned access then traps, and newlib's memcpy makes some. Only the model's own calls should count.
            flags += ["-Dmemcpy=platform_copy"]
        self.linker: Command = [*gcc, *flags, "-O2", "-w", "-I", FIRMWARE, "-nostartfiles", "-Wl,--gc-sections"]
        self.platform = [FIRMWARE / "bare_metal.c", FIRMWARE / architecture.startup]

    def compile(self, arguments: Command, object_file: Path) -> None:
        """Compile generated code. Where r9 is reserved, no instruction of it may change r9, even for a moment."""
        run([*self.compiler, "-c", *arguments, "-o", object_file])
        if self._reserves_r9:
            listing = run([self.architecture.binutil("objdump"), "-d", "--no-show-raw-insn", object_file])
            if changes := [" ".join(line.split()[1:]) for line in listing.splitlines() if _CHANGES_R9.search(line)]:
                raise RunError(f"r9 is reserved, but `{changes[0]}` changes it: is --reserve-r9 missing?")

    def link(self, arguments: Command, program: Path, scripts: Sequence[Path] = ()) -> Command:
        """Returns the command that runs the program. `scripts` may claim sections before the usual rules do."""
        self._link(arguments, program, scripts)
        machine = ["-M", self.board.machine, *(["-cpu", self._cpu] if self._cpu else [])]
        flags = f"{self.architecture.qemu_flags} -nodefaults -display none -nic none -semihosting"
        return [self.architecture.qemu.require(), *machine, *flags.split(), "-kernel", program]

    def measure(
        self, objects: Command, functions: Sequence[str], alone: Path, scripts: Sequence[Path]
    ) -> tuple[int, int]:
        """The flash and the static RAM that these functions take when linked `alone`, with all that they pull in."""
        roots = [f"-Wl,--entry={functions[0]}", *(f"-u{name}" for name in functions)]
        # What instrumentation calls is the firmware's to define, so it is neither linked nor counted.
        self._link([*objects, *roots, "-Wl,--unresolved-symbols=ignore-all"], alone, scripts)
        text, data, bss = map(int, run([self.architecture.binutil("size"), alone]).splitlines()[1].split()[:3])
        return text + data, data + bss

    def _link(self, arguments: Command, program: Path, scripts: Sequence[Path]) -> None:
        scripts = [FIRMWARE / "boards" / self.board.memory_map, *scripts, FIRMWARE / "sections.ld"]
        run([*self.linker, *(word for script in scripts for word in ("-T", script)), *arguments, "-lm", "-o", program])


Toolchain = Native | Cross


def toolchain_for(
    target: str, cc: str | None = None, cflags: Sequence[str] = (), options: Options | None = None
) -> Toolchain:
    """Raises MissingToolError unless all that the target needs is installed.

    With `options`, it builds as the firmware does that needs them, and holds the code to what they promise.
    """
    if board := TARGETS[target].board:
        ARCHITECTURES[board.architecture].qemu.require()
        return Cross(TARGETS[target], board, cc, [*option_flags(board, options or Options()), *cflags])
    return Native(cc, cflags)


def option_flags(board: Board, options: Options) -> list[str]:
    """The compiler flags that make the C around the kernels keep the same promises as the kernels."""
    wanted = {"-ffixed-r9": options.reserve_r9, "-mno-unaligned-access": options.aligned_access}
    return [flag for flag, is_wanted in wanted.items() if is_wanted and board.architecture == "arm"]


def _cross_compiler(
    target: Target, board: Board, cc: str | None, cflags: Sequence[str]
) -> tuple[Command, Command, bool]:
    """The command that compiles the model, the gcc that links it (without `cflags`), and whether the first is clang."""
    architecture = ARCHITECTURES[board.architecture]
    cc = _found(cc)
    is_clang = cc is not None and "clang" in run([cc, "--version"])
    if cc is None or is_clang:
        driver = architecture.gcc.require()
        architecture.libc.require()
    else:
        driver = cc
    # Given two values for one of these flags, gcc links a library for another processor.
    overridden = {flag.partition("=")[0] for flag in cflags}
    if "-mcpu" in overridden and board.architecture == "arm":
        overridden.add("-march")
    flags = [flag for flag in target.flags.split() if flag.partition("=")[0] not in overridden]
    flags += ["-ffunction-sections", "-fdata-sections", *STRICT]
    gcc = [driver, *architecture.gcc_flags.split(), *flags]
    if cc is None or not is_clang:
        return [*gcc, *cflags], gcc, False
    headers = [word for folder in _header_folders(driver, architecture.gcc_flags) for word in ("-idirafter", folder)]
    return [cc, *architecture.clang_flags.split(), *headers, *flags, *cflags], gcc, True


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
