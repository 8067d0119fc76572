"""The places where a linked program can run. It reads input.bin and writes output.bin, in its own folder."""

import functools
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from mcuplan.errors import MissingToolError
from mcuplan.files import write_files
from mcuplan.installation import FIRMWARE
from mcuplan.targets import ARCHITECTURES, Target
from mcuplan.toolchain.tools import HOST_CC, Command, RunError, emulator, run, user_mode_emulator

_PLUGIN_INTERFACES = {6: 1, 7: 1, 8: 1, 9: 2, 10: 2}
"""For each major version of QEMU that mcuplan knows, the oldest version of the plugin interface that it takes."""
_BOOT_BYTES = 512
_USER_MODE_BYTES = 64 << 20
"""The size of the flash, and also of the RAM, that a program gets in QEMU's user mode."""
_USER_MODE_SECTIONS = """
/* QEMU maps only the sections of the file, each on pages of its own and where it runs. */
SECTIONS
{{
    .slot {slot:#x} : {{ KEEP(*(.slot)) }}
    .variables : {{ *(.data .data.* .sdata .sdata.*) . = ALIGN(64K); }} > RAM
    .stack (NOLOAD) : {{ . += LENGTH(RAM2); }} > RAM2
}}
"""


class Runner:
    counts: Literal["instructions", "cycles"] | None = None
    """What `platform_counter` of firmware/platform.h counts there."""
    defines: Sequence[str] = ()
    sources: Sequence[Path] = ()
    """The macros that the firmware needs there, and its further C files."""
    notes: Sequence[str] = ()

    def linker_flags(self, folder: Path, scripts: Sequence[Path]) -> Command:
        """The flags that fit a program in this folder to the runner's memories, with `scripts` where it has several."""
        raise NotImplementedError

    def command(self, program: Path) -> Command:
        """The command that runs the program, if it is given in the program's folder."""
        raise NotImplementedError

    def run(self, program: Path, timeout: float, arguments: Command = ()) -> str:
        """Returns what the program printed, and raises RunError if it fails, crashes or hangs."""
        return run([*self.command(program), *arguments], program.parent, timeout)

    def _script_flags(self, memories: Path, scripts: Sequence[Path]) -> Command:
        return [word for script in (memories, *scripts, FIRMWARE / "sections.ld") for word in ("-T", script)]


class Host(Runner):
    def linker_flags(self, folder: Path, scripts: Sequence[Path]) -> Command:
        return []

    def command(self, program: Path) -> Command:
        return [f"./{program.name}"]


class Qemu(Runner):
    """Emulates the target's board."""

    counts = "instructions"

    def __init__(self, target: Target, cflags: Sequence[str] = ()) -> None:
        assert target.board
        self._board = board = target.board
        self._architecture = ARCHITECTURES[board.architecture]
        self._qemu = emulator(self._architecture).require()
        # Another -march may need extensions that the target's own core lacks.
        self._cpu = None if any(flag.startswith("-march=") for flag in cflags) else board.cpu
        self.notes = [f"QEMU has no {target.name}, so its code ran on {board.stand_in}"] if board.stand_in else []

    def linker_flags(self, folder: Path, scripts: Sequence[Path]) -> Command:
        return self._script_flags(FIRMWARE / "boards" / self._board.memory_map, scripts)

    def command(self, program: Path) -> Command:
        machine = ["-M", self._board.machine, *(["-cpu", self._cpu] if self._cpu else [])]
        flags = f"{self._architecture.qemu_flags} -nodefaults -display none -nic none -semihosting"
        return [self._qemu, *machine, *flags.split(), "-kernel", program.name]

    def run(self, program: Path, timeout: float, arguments: Command = ()) -> str:
        try:
            return super().run(program, timeout, arguments)
        except RunError as error:
            if problem := _unknown_version(self._qemu):
                raise RunError(f"{error}\nThe code may be right: {problem}") from None
            raise

    def plugin(self, source: Path) -> bytes:
        """A shared library from this C file, which was shown to load. Otherwise a RunError says why there is none."""
        return _plugin(self._qemu, source)


class UserModeQemu(Runner):
    """Emulates only the core. Unlike any board, it can have memory at the address of whatever chip's flash."""

    defines = ("-DPLATFORM_USER_MODE",)

    def __init__(self, target: Target, slot: range) -> None:
        """The program's section .slot is put at these addresses."""
        assert target.board
        self._qemu = user_mode_emulator(ARCHITECTURES[target.board.architecture]).require()
        self._cpu, self._slot = target.board.cpu, slot
        self.notes = ["the image ran in QEMU's user mode, which counts no instructions or cycles"]

    def linker_flags(self, folder: Path, scripts: Sequence[Path]) -> Command:
        size = _USER_MODE_BYTES
        start = next(
            at for at in range(size, 1 << 31, size) if at + 2 * size <= self._slot.start or at > self._slot.stop
        )
        sections = _USER_MODE_SECTIONS.format(slot=self._slot.start)
        memories = memory_script(folder, (start, size), (start + size, size), 16 << 10, sections)
        return self._script_flags(memories, scripts)

    def command(self, program: Path) -> Command:
        return [self._qemu, *(["-cpu", self._cpu] if self._cpu else []), program.name]

    def run(self, program: Path, timeout: float, arguments: Command = ()) -> str:
        try:
            return super().run(program, timeout, arguments)
        except RunError as error:
            # Only QEMU's complaints about its own start begin with its name.
            if str(error).startswith(f"{Path(self._qemu).name}: "):
                raise MissingToolError(
                    f"this QEMU cannot start {self._cpu or 'a core'} in user mode with memory at "
                    f"{self._slot.start:#x}. A Cortex-M needs QEMU 8.1 or later, and addresses below 2 GiB ({error})"
                ) from None
            raise


def memory_script(folder: Path, flash: tuple[int, int], ram: tuple[int, int], stack_bytes: int, more: str = "") -> Path:
    """Writes a script like those of firmware/boards, given the start and the size of each memory."""
    regions = {
        "BOOT (rx)": (flash[0], _BOOT_BYTES),
        "FLASH (rx)": (flash[0] + _BOOT_BYTES, flash[1] - _BOOT_BYTES),
        "RAM (rw)": (ram[0], max(0, ram[1] - stack_bytes)),
        "RAM2 (rw)": (sum(ram) - stack_bytes, stack_bytes),
    }
    lines = "".join(f"    {name} : ORIGIN = {start:#x}, LENGTH = {size}\n" for name, (start, size) in regions.items())
    write_files({folder / "memories.ld": f"MEMORY\n{{\n{lines}}}\n{more}"})
    return folder / "memories.ld"


@functools.cache
def _major_version(qemu: str) -> int:
    found = re.search(r"version (\d+)", run([qemu, "--version"]))
    return int(found[1]) if found else 0


def _unknown_version(qemu: str) -> str | None:
    if (version := _major_version(qemu)) in _PLUGIN_INTERFACES:
        return None
    known = f"{min(_PLUGIN_INTERFACES)} to {max(_PLUGIN_INTERFACES)}"
    return f"mcuplan knows QEMU {known}, and {qemu} is {f'version {version}' if version else 'of no known version'}"


@functools.cache
def _plugin(qemu: str, source: Path) -> bytes:
    # A plugin for the wrong interface could load, and then crash or miscount.
    if problem := _unknown_version(qemu):
        raise RunError(f"{problem}, whose interface for plugins may differ")
    flags = ["-O2", "-shared", "-fPIC", f"-DPLUGIN_VERSION={_PLUGIN_INTERFACES[_major_version(qemu)]}"]
    flags += ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
    with tempfile.TemporaryDirectory() as folder:
        try:
            run([HOST_CC.require(), *flags, source, "-o", "plugin.so"], Path(folder))
        except (MissingToolError, RunError) as error:
            raise RunError(f"the host cannot build QEMU's plugin ({str(error).splitlines()[0]})") from None
        try:
            run([qemu, "-M", "none", "-display", "none", "-plugin", "./plugin.so,probe=on"], Path(folder), timeout=60)
        except RunError as error:
            raise RunError(f"this QEMU cannot load plugins ({str(error).splitlines()[0]})") from None
        return Path(folder, "plugin.so").read_bytes()
