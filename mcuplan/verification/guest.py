"""Builds generated code into a program with the harness of firmware/, and runs it."""

import contextlib
import functools
import itertools
import shlex
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
import numpy as np

from mcuplan.codegen.tables import buffer_indices
from mcuplan.errors import UsageError
from mcuplan.files import write_files, write_folder
from mcuplan.formats.samples import Samples
from mcuplan.installation import FIRMWARE
from mcuplan.plans import Plan
from mcuplan.toolchain import Toolchain, elf
from mcuplan.toolchain.runners import Qemu
from mcuplan.toolchain.tools import Command, RunError, run
from mcuplan.verification.cycles import CycleCounter
from mcuplan.verification.hops import answers_by_stream
from mcuplan.verification.samples import fed_inputs
from mcuplan.verification.trace import Recording, TraceReader, choose_dumps, plain_sample_bytes, require_room

HARNESS = FIRMWARE / "harness"
_NEARLY_FULL = 1 << 20
"""With fewer bytes free than this, a failure is put down to the disk and not to the code."""


def default_timeout(plan: Plan, samples: int) -> float:
    """Ample for software floats under emulation, at a million operations a second."""
    operations = sum(layer.multiplies + sum(write.tensor.count for write in layer.writes) for layer in plan.layers)
    return 60 + min(samples * (operations + 1000) // 1_000_000, 100_000)


@contextlib.contextmanager
def build_folder(keep: Path | str | None, target: str) -> Iterator[Path]:
    """A temporary folder. Its files are copied to `keep`/`target` at the end, even if the work failed."""
    try:
        with tempfile.TemporaryDirectory(prefix="mcuplan-") as temporary:
            try:
                yield Path(temporary)
            finally:
                if keep is not None:
                    files = (path for path in Path(temporary).rglob("*") if path.is_file())
                    write_folder(Path(keep, target), {path.relative_to(temporary).as_posix(): path for path in files})
    except OSError as error:
        subject = error.filename or "a temporary file"
        raise UsageError(f"{subject}: {error.strerror}. TMPDIR chooses the folder for temporary files") from None


@dataclass
class Guest:
    """One model in one folder. Its plain build is `files` as they are; its checked build also traces every layer."""

    plan: Plan
    files: Mapping[str, str]
    samples: Samples
    toolchain: Toolchain
    folder: Path
    extra_sources: Sequence[Path | str] = ()
    counter: CycleCounter | None = field(default=None, kw_only=True)
    is_fresh: bool = field(default=False, kw_only=True)
    """Whether the state is reset before each sample."""

    def __post_init__(self) -> None:
        plan, self.folder = self.plan, self.folder.absolute()
        self._extras: Command = ["-iquote", self.folder / "model", *(Path(x).absolute() for x in self.extra_sources)]
        # With this prefix, a debugger finds the sources of a program that --keep has moved.
        self._flags: Command = ["-I", HARNESS, f"-fdebug-prefix-map={self.folder}=."]
        self._dumps = choose_dumps(plan)
        *self._stream_starts, self.answers = itertools.accumulate(answers_by_stream(plan, self.samples), initial=0)
        require_room(plan, self.answers)
        self._write_sources()
        self._write_inputs()

    def run(self, *, checked: bool, timeout: float, progress: Callable[[int, int], None] | None = None) -> Recording:
        """`progress` is told how many samples of the plain build are done, and how many there are."""
        reader = TraceReader(self.plan, self._dumps if checked else None, self.answers)
        try:
            program, output = self._build(checked), self.folder / "output.bin"
        except RunError as error:
            _require_space(self.folder, _NEARLY_FULL)
            raise RunError(f"the build failed: {error}") from None
        arguments = self.counter.prepare(program) if self.counter else ()
        write_files({output: b""})

        def report() -> None:
            if progress:
                progress(output.stat().st_size // plain_sample_bytes(self.plan), self.answers)

        try:
            with _polling(report):
                self.toolchain.runner.run(program, timeout, arguments)
            return reader.read(output, self.counter.read(self.folder) if self.counter else ())
        except EOFError:
            raise RunError("the program ended before it had run every sample") from None
        except RunError as error:
            _require_space(self.folder, _NEARLY_FULL)
            with contextlib.suppress(EOFError):
                reader.read(output)
            operator = None if reader.running is None else self.plan.layers[reader.running].operator
            sample = f" on sample {reader.sample}" if reader.sample else ""
            raise RunError(f"the program failed{sample}{f' in {operator}' if operator else ''}: {error}") from None

    def measure(self) -> tuple[int, int, int]:
        """The RAM that the plain build is given, the static RAM that it has beside that, and its flash."""
        regions, alone = self.plan.regions, self.folder / "alone.elf"
        images = [f"pool_{r.member}_data" for r in regions if r.kind == "constant" and not r.is_internal]
        runs = [f"run{entry.suffix}" for entry in self.plan.entries]
        accessors = [port.name for entry in self.plan.entries for port in entry.ports]
        functions = [f"{self.plan.name}_{name}" for name in (*runs, "init", *accessors, *images)]
        objects: Command = [self.folder / "plain.model.o", *self._extras]
        self.toolchain.link_alone(objects, functions, alone, [self.folder / "pools.ld"])
        flash, ram = elf.flash_and_ram(alone)
        planned = self.plan.static_bytes + sum(pool.size for pool in self.plan.shared_pools)
        return self.plan.ram_bytes, max(0, ram - planned), flash

    def _write_inputs(self) -> None:
        """Sample after sample, each with all its inputs."""
        sample_bytes = plain_sample_bytes(self.plan) + sum(tensor.bytes for tensor in fed_inputs(self.plan).values())
        _require_space(self.folder, self.samples.count * sample_bytes)
        with (self.folder / "input.bin").open("wb") as file:
            for batch in filter(None, self.samples.batches()):
                rows = [np.ascontiguousarray(part).reshape(len(part), part[0].size).view(np.uint8) for part in batch]
                file.write(np.hstack(rows).data)

    def _write_sources(self) -> None:
        workspaces = [region for region in self.plan.regions if region.kind == "workspace"]
        second_bank = workspaces[1::2] if isinstance(self.toolchain.runner, Qemu) else []
        variables = {"second_bank": second_bank, "dumps": self._dumps, "buffer_indices": buffer_indices(self.plan)}
        contents = {f"model/{name}": text for name, text in self.files.items()}
        contents |= {name: self._render(name, **variables) for name in ("glue.c", "checked.c", "pools.ld")}
        write_files({self.folder / name: content for name, content in contents.items()})

    def _render(self, name: str, **variables: object) -> str:
        plan = self.plan
        variables |= {"plan": plan, "name": plan.name, "entries": plan.entries, "stream_starts": self._stream_starts}
        return _templates().get_template(f"{name}.j2").render(variables, samples=self.answers, is_fresh=self.is_fresh)

    def _build(self, checked: bool) -> Path:
        name = "checked" if checked else "plain"
        source = self.folder / ("checked.c" if checked else f"model/{self.plan.name}.c")
        model = self.folder / f"{name}.model.o"
        self.toolchain.compiler.compile([*self._flags, source], model)
        return self._link(name, [model, self.folder / "glue.c", *self._extras], [self.folder / "pools.ld"], checked)

    def _link(self, name: str, parts: Command, scripts: Sequence[Path], checked: bool) -> Path:
        """Adds the harness and the platform."""
        toolchain, program = self.toolchain, self.folder / f"{name}.elf"
        extras = ["trace"] * checked + ["heap"] * (self.plan.options.memory_manager == "simple")
        command = [*toolchain.compiler.linker, *(f"-DWITH_{extra.upper()}" for extra in extras)]
        firmware = [*toolchain.platform, *(HARNESS / f"{stem}.c" for stem in ("harness", *extras))]
        objects = {self.folder / f"{source.stem}.o": _compiled(*command, source) for source in firmware}
        write_files(objects)
        toolchain.link([*objects, *self._flags, *parts], program, scripts)
        write_files({program.with_suffix(".command"): f"{shlex.join(map(str, toolchain.runner.command(program)))}\n"})
        return program


def _require_space(folder: Path, needed: int) -> None:
    if (free := shutil.disk_usage(folder).free) < needed:
        raise UsageError(
            f"the disk of {folder.parent} has {free:,} bytes free, and this run needs at least {needed:,}: "
            "free some space, or set TMPDIR to another folder"
        )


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
