"""Builds generated code into a program with the harness of firmware/, and runs it."""

import contextlib
import functools
import shlex
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import jinja2
import numpy as np

from mcuplan.codegen.interface import describe_entries
from mcuplan.codegen.tables import buffer_indices
from mcuplan.files import write_files
from mcuplan.installation import FIRMWARE
from mcuplan.ir.graph import Array
from mcuplan.names import Namespace
from mcuplan.plans import Plan
from mcuplan.verification.cycles import CycleCounter
from mcuplan.verification.stored import batches
from mcuplan.verification.toolchain import Cross, Toolchain
from mcuplan.verification.tools import Command, RunError, run
from mcuplan.verification.trace import Reader, Recording, choose_dumps

HARNESS = FIRMWARE / "harness"


def default_timeout(plan: Plan, samples: int) -> float:
    """Ample for software floats under emulation, at a million operations a second."""
    operations = sum(layer.multiplies + sum(write.tensor.count for write in layer.writes) for layer in plan.layers)
    return 60 + min(samples * (operations + 1000) // 1_000_000, 100_000)


class Guest:
    """One model in one folder. Its plain build is `files` as they are; its checked build also traces every layer."""

    def __init__(
        self,
        plan: Plan,
        files: Mapping[str, str],
        inputs: Sequence[Array],
        toolchain: Toolchain,
        folder: Path,
        extra_sources: Sequence[Path] = (),
        counter: CycleCounter | None = None,
    ) -> None:
        self.counter = counter
        self.plan = plan
        self.toolchain = toolchain
        self.folder = folder.absolute()
        self._extra_sources: Command = ["-iquote", self.folder / "model", *(path.absolute() for path in extra_sources)]
        self.samples = len(inputs[0]) if inputs else 1
        self.dumps = choose_dumps(plan)
        self.entries = describe_entries(plan, Namespace())
        workspaces = [region for region in plan.regions if region.kind == "workspace"]
        variables = {
            "plan": plan,
            "name": plan.name,
            "lowering": plan.schedule.program.lowering,
            "entries": self.entries,
            "samples": self.samples,
            "second_bank": workspaces[1::2] if isinstance(toolchain, Cross) else [],
            "dumps": self.dumps,
            "buffer_indices": buffer_indices(plan),
        }
        contents: dict[str, str | bytes] = {f"model/{name}": text for name, text in files.items()}
        for name in ("glue.c", "checked.c", "pools.ld"):
            contents[name] = _templates().get_template(f"{name}.j2").render(variables)
        write_files({self.folder / name: content for name, content in contents.items()})
        self._write_inputs(inputs)

    def run(self, *, checked: bool, timeout: float, progress: Callable[[int, int], None] | None = None) -> Recording:
        """`progress` is told how many samples of the plain build are done, and how many there are."""
        command = self._build(checked)
        output = self.folder / "output.bin"
        output.write_bytes(b"")
        reader = Reader(self.plan, self.dumps if checked else None, self.samples)

        def report() -> None:
            if progress:
                progress(output.stat().st_size // reader.sample_bytes, self.samples)

        try:
            with _polling(report):
                run(command, self.folder, timeout)
            return reader.read(output, self.counter.read(self.folder) if self.counter else ())
        except EOFError:
            raise RunError("the program ended before it had run every sample") from None
        except RunError as error:
            with contextlib.suppress(EOFError):
                reader.read(output)
            operator = None if reader.running is None else self.plan.layers[reader.running].operator
            sample = f" on sample {reader.sample}" if reader.sample else ""
            raise RunError(f"the program failed{sample}{f' in {operator}' if operator else ''}: {error}") from None

    def measure(self, toolchain: Cross) -> tuple[int, int]:
        """The flash of the plain build, and its static RAM beside the pools."""
        regions = self.plan.regions
        images = [f"pool_{r.member}_data" for r in regions if r.kind == "constant" and not r.is_internal]
        runs = [f"run{entry.suffix}" for entry in self.entries]
        accessors = [port.name for entry in self.entries for port in entry.ports]
        functions = [f"{self.plan.name}_{name}" for name in (*runs, "init", *accessors, *images)]
        objects: Command = [self.folder / "plain.model.o", *self._extra_sources]
        flash, ram = toolchain.measure(objects, functions, self.folder / "alone.elf", [self.folder / "pools.ld"])
        return flash, max(0, ram - sum(r.size for r in regions if r.kind == "workspace" and r.is_internal))

    def _write_inputs(self, inputs: Sequence[Array]) -> None:
        """Sample after sample, each with all its inputs."""
        with (self.folder / "input.bin").open("wb") as file:
            for batch in batches(self.samples, sum(array[0].size for array in inputs)) if inputs else ():
                parts = [np.ascontiguousarray(array[batch]) for array in inputs]
                np.hstack([part.reshape(len(part), part[0].size).view(np.uint8) for part in parts]).tofile(file)

    def _build(self, checked: bool) -> Command:
        name = "checked" if checked else "plain"
        source = self.folder / ("checked.c" if checked else f"model/{self.plan.name}.c")
        model = self.folder / f"{name}.model.o"
        extras = ["trace"] * checked + ["heap"] * (self.plan.options.memory_manager == "simple")
        defines = [f"-DWITH_{extra.upper()}" for extra in extras]
        firmware = [*self.toolchain.platform, *(HARNESS / f"{stem}.c" for stem in ("harness", *extras))]
        try:
            objects = {self.folder / f"{c.stem}.o": _compiled(*self.toolchain.linker, *defines, c) for c in firmware}
            write_files(objects)
            parts: Command = [*objects, model, "-I", HARNESS, self.folder / "glue.c", *self._extra_sources]
            self.toolchain.compile(["-I", HARNESS, source], model)
            command = self.toolchain.link(parts, self.folder / f"{name}.elf", [self.folder / "pools.ld"])
        except RunError as error:
            raise RunError(f"the build failed: {error}") from None
        write_files({self.folder / f"{name}.command": f"{shlex.join(map(str, command))}\n"})
        return [*command, *(self.counter.prepare(self.folder / f"{name}.elf") if self.counter else ())]


@contextlib.contextmanager
def _polling(report: Callable[[], None]) -> Iterator[None]:
    """Reports several times a second while the block runs, and once more if it succeeds."""
    finished = threading.Event()

    def poll() -> None:
        while not finished.wait(0.2):
            report()

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
    report()


@functools.cache
def _compiled(*command: str | Path) -> bytes:
    """The firmware is the same for every model, so one process compiles it once."""
    with tempfile.TemporaryDirectory() as folder:
        run([*command, "-c", "-o", Path(folder, "firmware.o")])
        return Path(folder, "firmware.o").read_bytes()


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(HARNESS)
    return jinja2.Environment(
        loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
