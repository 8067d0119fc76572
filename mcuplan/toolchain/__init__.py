"""The compilers that build generated code, and the runners that execute it. A `Toolchain` pairs one of each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mcuplan.errors import UsageError
from mcuplan.options import Options
from mcuplan.targets import TARGETS
from mcuplan.toolchain.compilers import Compiler, CrossCompiler, HostCompiler
from mcuplan.toolchain.gdb import Gdb
from mcuplan.toolchain.runners import Host, Qemu, Runner
from mcuplan.toolchain.tools import Command


@dataclass(frozen=True)
class Toolchain:
    compiler: Compiler
    runner: Runner

    @property
    def notes(self) -> list[str]:
        return [*self.compiler.notes, *self.runner.notes]

    @property
    def is_cross(self) -> bool:
        return isinstance(self.compiler, CrossCompiler)

    @property
    def platform(self) -> list[Path]:
        """The C files that implement firmware/platform.h."""
        return [*self.compiler.platform, *self.runner.sources]

    def link(self, arguments: Command, program: Path, scripts: Sequence[Path] = ()) -> None:
        """Links for the runner's memories. `scripts` may claim sections before the usual rules do."""
        self.compiler.link([*self.runner.linker_flags(program.parent, scripts), *arguments], program)

    def execute(self, arguments: Command, program: Path, timeout: float) -> str:
        """Builds a program from these files and the platform of firmware/, runs it, and returns what it printed."""
        self.link([*self.platform, *arguments], program)
        return self.runner.run(program, timeout)

    def link_alone(self, objects: Command, functions: Sequence[str], program: Path, scripts: Sequence[Path]) -> None:
        """Links only these functions and all that they pull in, so that the program's size is theirs."""
        roots = [f"-Wl,--entry={functions[0]}", *(f"-u{name}" for name in functions)]
        # What instrumentation calls is the firmware's to define, so it is neither linked nor counted.
        self.link([*objects, *roots, "-Wl,--unresolved-symbols=ignore-all"], program, scripts)


def toolchain_for(
    target: str,
    cc: str | None = None,
    cflags: Sequence[str] = (),
    options: Options | None = None,
    runner: Runner | str = "qemu",
) -> Toolchain:
    """Raises MissingToolError unless all that the target needs is installed. `runner` may be the flag's text.

    With `options`, it builds as the firmware does that needs them, and holds the code to what they promise.
    """
    options, is_host = replace(options or Options(), target=target), TARGETS[target].board is None
    if runner == "qemu":
        runner = Host() if is_host else Qemu(TARGETS[target], cflags)
    elif isinstance(runner, str):
        if not runner.startswith("gdb:") or is_host:
            raise UsageError(f"--runner takes qemu, or with a --chip gdb:HOST:PORT, and {runner!r} is neither here")
        runner = Gdb(runner.removeprefix("gdb:"), options)
    compiler = HostCompiler(cc, cflags) if is_host else CrossCompiler(options, cc, [*runner.defines, *cflags])
    return Toolchain(compiler, runner)
