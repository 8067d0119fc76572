"""Runs a program on the user's own board, through a GDB server. firmware/debugger.c is the other side."""

import contextlib
import enum
import re
import struct
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from pygdbmi.gdbmiparser import parse_response

from mcuplan.errors import UsageError
from mcuplan.installation import FIRMWARE
from mcuplan.options import Options
from mcuplan.toolchain import elf
from mcuplan.toolchain.runners import Runner, memory_script
from mcuplan.toolchain.tools import GDB, Command, RunError

_SERVER = re.compile(r"(\w[\w.-]*|\[[\w:.]+\]):\d{1,5}", re.ASCII)
_REQUEST = struct.Struct("<3I")
_SPEED = struct.Struct("<3Ii")
_STACK_BYTES = 4096
_TIMING_SECONDS = 0.3
"""The clock is worked out from a wait of at least this length."""
_ANSWER_SECONDS = 30
_LOADING_SECONDS = 600
_LOST = "the link to the GDB server was lost"
_LOST_IN_GDBS_WORDS = ("Remote connection closed", "Remote communication error")
_RESETS = ("reset halt", "system_reset")
"""The reset commands of the probes' servers and of QEMU. Each server rejects the one that it does not know."""


class _Operation(enum.IntEnum):
    PRINT, READ, WRITE, EXIT, SPEED = range(5)


class Gdb(Runner):
    counts = "cycles"
    defines = ("-DPLATFORM_DEBUGGER",)
    sources = (FIRMWARE / "debugger.c",)

    def __init__(self, server: str, options: Options) -> None:
        if not _SERVER.fullmatch(server):
            raise UsageError(f"--runner takes qemu or gdb:HOST:PORT, such as gdb:localhost:3333, not 'gdb:{server}'")
        if (chip := options.datasheet) is None or chip.flash.start is None or chip.ram.start is None:
            raise UsageError("--runner gdb needs a --chip that says where its flash and its RAM start")
        self._server, self._gdb = server, GDB.require()
        self._flash, self._ram = (chip.flash.start, chip.flash.size), (chip.ram.start, chip.ram.size)
        self.notes = []

    def linker_flags(self, folder: Path, scripts: Sequence[Path]) -> Command:
        return self._script_flags(memory_script(folder, self._flash, self._ram, _STACK_BYTES), scripts)

    def command(self, program: Path) -> Command:
        return [self._gdb, "-nx", "-q", program.name]

    def run(self, program: Path, timeout: float, arguments: Command = ()) -> str:
        """The timeout applies to each stretch in which the program asks for nothing, since a probe can be slow."""
        addresses = {symbol.name: symbol.address for symbol in elf.symbols(program)}
        folder = program.parent
        (folder / "input.bin").touch()
        with _session(self.command(program), folder) as session:
            session.load(self._server, breakpoint=addresses["debugger_stop"] & ~1)
            with (folder / "input.bin").open("rb") as inputs, (folder / "output.bin").open("wb", 0) as outputs:
                return self._serve(session, addresses["debugger_request"], inputs, outputs, timeout)

    def _serve(self, session: "_Session", request: int, inputs: IO[bytes], outputs: IO[bytes], timeout: float) -> str:
        printed, last_wait = "", (0.0, 0)
        while True:
            seconds = session.resume(timeout)
            operation, address, length = _REQUEST.unpack(session.read(request, _REQUEST.size))
            match operation:
                case _Operation.PRINT:
                    printed += session.read(address, length).decode(errors="replace")
                case _Operation.READ:
                    session.write(address, inputs.read(length))
                case _Operation.WRITE:
                    outputs.write(session.read(address, length))
                case _Operation.SPEED:
                    _, cycles, reads, delay = _SPEED.unpack(session.read(address, length))
                    # The time that a stop takes is in both of the last two waits, so it cancels out.
                    if cycles and last_wait[1] and seconds - last_wait[0] > _TIMING_SECONDS:
                        self.notes = [_speed_note((cycles - last_wait[1]) / (seconds - last_wait[0]), delay / reads)]
                    if self.notes or cycles >> 30:
                        session.write(address, bytes(4))
                    last_wait = seconds, cycles
                case _Operation.EXIT if length == 0:
                    return printed
                case _:
                    raise RunError(printed.strip() or "the program ended with an error, or overwrote its own memory")


def _speed_note(hertz: float, wait_states: float) -> str:
    return (
        f"the chip ran as it comes out of reset: measured, its clock was about {float(f'{hertz / 1e6:.2g}'):g} MHz and "
        f"a read of flash waited {max(0, round(wait_states))} cycles. At full speed the flash may wait longer"
    )


@contextlib.contextmanager
def _session(command: Command, folder: Path) -> Iterator["_Session"]:
    streams: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    words = [*command, "--interpreter=mi"]
    with subprocess.Popen(words, cwd=folder, text=True, errors="replace", **streams) as process:
        try:
            yield _Session(process)
        finally:
            process.kill()  # Quitting would tell the server to end the program, which makes some servers exit.
            process.wait()


class _Session:
    """Talks to gdb through its machine interface."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        self._is_loaded = False

    def load(self, server: str, breakpoint: int) -> None:
        self._ask("-gdb-set tcp auto-retry off")
        try:
            self._ask(f"-target-select extended-remote {server}")
        except RunError as error:
            raise UsageError(f"no GDB server answers at {server} ({error}): is it running?") from None
        for reset in _RESETS:
            with contextlib.suppress(RunError):
                self._ask(f'-interpreter-exec console "monitor {reset}"')
        self._ask('-interpreter-exec console "maintenance flush register-cache"')
        try:
            self._ask("-target-download", _LOADING_SECONDS)
            self._ask(f"-break-insert -h *{breakpoint:#x}")
        except RunError as error:
            raise RunError(f"it could not be loaded ({error}): is --chip the chip of this board?") from None
        self._is_loaded = True

    def resume(self, timeout: float) -> float:
        """Runs to the breakpoint, and returns the seconds that this took."""
        start = time.monotonic()
        self._ask("-exec-continue")
        hang = f"it did not answer in {timeout:g} s: it hangs, or needs a longer --timeout"
        stop = self._wait_for(("stopped", "error"), timeout, hang)
        if stop["message"] != "stopped":
            raise RunError(_LOST)
        if stop["payload"].get("reason") != "breakpoint-hit":
            address = stop["payload"].get("frame", {}).get("addr", "an unknown address")
            raise RunError(f"the board stopped at {address} ({stop['payload'].get('signal-meaning', 'no reason')})")
        return time.monotonic() - start

    def read(self, address: int, length: int) -> bytes:
        blocks = self._ask(f"-data-read-memory-bytes {address:#x} {length}")["memory"] if length else []
        if len(content := b"".join(bytes.fromhex(block["contents"]) for block in blocks)) != length:
            raise RunError(f"the board's memory at {address:#x} cannot be read")
        return content

    def write(self, address: int, content: bytes) -> None:
        if content:
            self._ask(f"-data-write-memory-bytes {address:#x} {content.hex()}")

    def _ask(self, command: str, timeout: float = _ANSWER_SECONDS) -> Any:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # The missing answer reports that.
            print(command, file=self._process.stdin, flush=True)
        answer = self._wait_for(("done", "running", "connected", "error"), timeout, "the GDB server does not answer")
        if answer["message"] == "error":
            reason = answer["payload"]["msg"].rstrip(".")
            raise RunError(_LOST if self._is_loaded and reason.startswith(_LOST_IN_GDBS_WORDS) else reason)
        return answer["payload"]

    def _wait_for(self, messages: Sequence[str], timeout: float, complaint: str) -> Any:
        assert self._process.stdout
        watchdog = threading.Timer(timeout, self._process.kill)
        watchdog.start()
        try:
            for line in self._process.stdout:
                # gdb announces each resumption a second time, as `*running`, which is no answer to anything.
                if not line.startswith("*running") and (record := parse_response(line))["message"] in messages:
                    return record
                # The link can drop during any request, and gdb then reports that the program is gone.
                if self._is_loaded and line.startswith("=thread-group-exited"):
                    raise RunError(_LOST)
        finally:
            watchdog.cancel()
        raise RunError(complaint)
