"""The places where a linked program can run. It reads input.bin and writes output.bin, in its own folder."""

import functools
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from mcuplan.errors import MissingToolError
from mcuplan.installation import FIRMWARE
from mcuplan.targets import ARCHITECTURES, Target
from mcuplan.toolchain.tools import HOST_CC, Command, RunError, emulator, run

_PLUGIN_INTERFACES = {6: 1, 7: 1, 8: 1, 9: 2, 10: 2}
"""For each major version of QEMU that mcuplan knows, the oldest version of the plugin interface that it takes."""


class Runner:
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


class Host(Runner):
    def linker_flags(self, folder: Path, scripts: Sequence[Path]) -> Command:
        return []

    def command(self, program: Path) -> Command:
        return [f"./{program.name}"]


class Qemu(Runner):
    def __init__(self, target: Target, cflags: Sequence[str] = ()) -> None:
        assert target.board
        self._board = board = target.board
        self._architecture = ARCHITECTURES[board.architecture]
        self._qemu = emulator(self._architecture).require()
        # Another -march may need extensions that the target's own core lacks.
        self._cpu = None if any(flag.startswith("-march=") for flag in cflags) else board.cpu
        self.notes = [f"QEMU has no {target.name}, so its code ran on {board.stand_in}"] if board.stand_in else []

    def linker_flags(self, folder: Path, scripts: Sequence[Path]) -> Command:
        scripts = [FIRMWARE / "boards" / self._board.memory_map, *scripts, FIRMWARE / "sections.ld"]
        return [word for script in scripts for word in ("-T", script)]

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
