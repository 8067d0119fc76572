"""The programs and wheels that mcuplan needs beside itself: finding them, and running them."""

import importlib.util
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcuplan.errors import MissingToolError
from mcuplan.targets import ARCHITECTURES, Architecture

Command = Sequence[str | Path]


class RunError(Exception):
    """A compiler or a built program failed. Each command turns this into a result or an error of its own."""


@dataclass(frozen=True)
class Tool:
    name: str
    remedy: str

    def find(self) -> str | None:
        path = shutil.which(self.name)
        return path and str(Path(path).absolute())

    def require(self) -> str:
        if path := self.find():
            return path
        raise MissingToolError(f"{self.name} was not found: {self.remedy}")


@dataclass(frozen=True)
class Wheel(Tool):
    def find(self) -> str | None:
        spec = importlib.util.find_spec(self.name.replace("-", "_"))
        return next(iter(spec.submodule_search_locations or ()), None) if spec else None


@dataclass(frozen=True)
class Library(Tool):
    """A C library, known by a file that its compiler can find."""

    compiler: Tool
    file: str

    def find(self) -> str | None:
        compiler = self.compiler.find()
        path = compiler and run([compiler, f"-print-file-name={self.file}"]).strip()
        return path if path and Path(path).is_absolute() else None


HOST_CC = Tool("cc", "install gcc or clang (Debian: gcc)")
GDB = Tool("gdb-multiarch", "install it, for --runner gdb (Debian: gdb-multiarch)")
WHEELS = {
    "tflm": Wheel("tflite-micro", "pip install tflite-micro on Linux x86-64, or use --against litert"),
    "litert": Wheel("ai-edge-litert", "pip install ai-edge-litert, or use --against Y.npz"),
    "onnxruntime": Wheel("onnxruntime", "pip install onnxruntime, or use --against Y.npz"),
}


def cross_tool(architecture: Architecture, name: str) -> Tool:
    """gcc, or one of the binutils that come with it."""
    return Tool(f"{architecture.prefix}{name}", architecture.gcc_remedy)


def cross_library(architecture: Architecture) -> Library:
    return Library(architecture.libc, architecture.libc_remedy, cross_tool(architecture, "gcc"), architecture.libc_file)


def emulator(architecture: Architecture) -> Tool:
    return Tool(architecture.qemu, architecture.qemu_remedy)


def user_mode_emulator(architecture: Architecture) -> Tool:
    return Tool(architecture.qemu.replace("-system", ""), "install QEMU's user mode, on Linux (Debian: qemu-user)")


def needed_tools() -> list[Tool]:
    """What most uses of `verify` need. An image, a board or a stand-in core needs more, and says so when it is used."""
    usual = [each for each in ARCHITECTURES.values() if not each.is_for_stand_in]
    cross = [(cross_tool(each, "gcc"), cross_library(each), emulator(each)) for each in usual]
    return [HOST_CC, *(tool for tools in cross for tool in tools), *WHEELS.values()]


def run(command: Command, folder: Path | None = None, timeout: float | None = None) -> str:
    """Returns all that the command printed. It is killed if it overstays, or if anything interrupts the wait."""
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=folder, text=True, errors="replace", **streams) as process:
        try:
            printed: str = process.communicate(timeout=timeout)[0]
        except subprocess.TimeoutExpired:
            raise RunError(f"it did not finish in {timeout:g} s: it hangs, or needs a longer --timeout") from None
        finally:
            process.kill()
            process.wait()
    if process.returncode:
        # QEMU warns that the MPS2 boards' Ethernet port is not connected.
        lines = [line for line in printed.splitlines() if line.strip("= ") and "has no peer" not in line]
        raise RunError("\n".join(lines[:20]) or f"{Path(command[0]).name} ended with status {process.returncode}")
    return printed
