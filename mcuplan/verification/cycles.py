"""Estimates cycles from the instructions that really run.

Each instruction of the program is priced here, beforehand. A plugin in QEMU (firmware/harness/cycle_counter.c) then
adds up the prices as the program runs, and follows the flash's caches.
"""

import functools
import itertools
import re
import struct
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from mcuplan.chips.chip import Chip
from mcuplan.chips.pipeline import Effects, Kind, Pipeline
from mcuplan.errors import MissingToolError
from mcuplan.files import write_files
from mcuplan.installation import FIRMWARE
from mcuplan.options import Options
from mcuplan.verification.toolchain import Cross
from mcuplan.verification.tools import HOST_CC, Command, RunError, run

_CHIP = struct.Struct("=10I")
_PRICE = struct.Struct("=I5H2x")
_MARKS = {"start": 1, "stop": 2}

# Lines of objdump: a section that stays in flash, a label that the harness set, and an instruction.
_SECTION = re.compile(r"^ *\d+ (?!\.boot)\S+ +(\w{8}) +(\w{8}) .*\n.*ALLOC.*READONLY", re.MULTILINE)
_MARK = re.compile(r"^(\w{8}) .* count_cycles_(start|stop)_\d+", re.MULTILINE)
_INSTRUCTION = re.compile(r"^ *(\w+):\t\w{4}( ?\w{4})? +\t([a-z]\S*)\t?([^@;<\n]*)", re.MULTILINE)


class CannotCountError(Exception):
    """QEMU or the host cannot trace a program. The message says why."""


class _Located(NamedTuple):
    address: int
    effects: Effects
    last_operand: str


@dataclass(frozen=True)
class CycleCounter:
    chip: Chip
    core: type[Pipeline]
    objdump: str
    plugin: bytes

    @classmethod
    def of(cls, options: Options, toolchain: Cross) -> Self:
        chip, architecture = Chip.of(options), toolchain.architecture
        if chip.pipeline is None or options.target.startswith("rv"):
            raise CannotCountError(f"there is no timing model for {options.target}")
        return cls(chip, chip.pipeline, architecture.binutil("objdump"), _plugin(architecture.qemu.require()))

    def prepare(self, program: Path) -> Command:
        """Returns what to add to QEMU's command, which must run in the program's folder."""
        files = {"prices.bin": self._price_list(program), "cycle_counter.so": self.plugin, "cycles.bin": b""}
        write_files({program.with_name(name): content for name, content in files.items()})
        return ["-plugin", "./cycle_counter.so"]

    def read(self, folder: Path) -> Iterator[int]:
        """The cycles of each stretch that the harness marked, in the order in which they ran."""
        return (count for (count,) in struct.iter_unpack("=Q", (folder / "cycles.bin").read_bytes()))

    def _price_list(self, program: Path) -> bytes:
        reader = self.chip.target.backend.module("timings").disassembly
        listing = run([self.objdump, "--section-headers", "--syms", "-d", *reader.OBJDUMP_FLAGS, program])
        marks = dict.fromkeys((int(address, 16) for address, _ in _MARK.findall(listing)), 0)
        for address, kind in _MARK.findall(listing):
            marks[int(address, 16)] |= _MARKS[kind]
        code = sorted(
            _Located(
                int(at, 16), reader.read_instruction(name, operands, 4 if more else 2), operands.rpartition(",")[2]
            )
            for at, more, name, spaced in _INSTRUCTION.findall(listing)
            for operands in [spaced.strip()]
        )
        prices = [
            _PRICE.pack(each.address, each.effects.bytes, *cycles, marks.get(each.address, 0))
            for each, cycles in zip(code, self._prices(code), strict=True)
        ]
        sections = [(int(start, 16), int(size, 16)) for size, start in _SECTION.findall(listing)]
        start, stop = min(start for start, _ in sections), max(map(sum, sections))
        flash = self.chip.flash
        caches = flash.line_bytes, flash.code_cache_bytes, flash.data_cache_bytes, flash.shares_cache, flash.prefetch
        chip = _CHIP.pack(
            start, stop - start, round(flash.wait_states), *caches, self.core.splits_unaligned_access, len(prices)
        )
        return chip + b"".join(prices)

    def _prices(self, code: list[_Located]) -> Iterator[tuple[int, int, int]]:
        """Each instruction's cycles after its neighbour and after a branch, and those of its own branch if taken."""
        core, straight = self.core, self.core()
        # A loop that the hardware counts has no branch in its pipeline, so its first instruction follows its last.
        loop_ends = {
            end.last_operand.strip(): last.effects
            for last, end in itertools.pairwise(code)
            if end.effects.kind is Kind.LOOP_END
        }
        for address, effects, _ in code:
            refilled = core()
            if last := loop_ends.get(f"{address:x}"):
                refilled.issue(last)
            straddles = core.fetches_words and effects.bytes == 4 and address % 4 == 2
            in_sequence = straight.issue(effects) + straight.stalls_at(address, effects)
            yield in_sequence, refilled.issue(effects) + straddles, core.refill(effects.kind)


@functools.cache
def _plugin(qemu: str) -> bytes:
    """Built for this host, and shown to load into this QEMU."""
    release = re.search(r"version (\d+)", run([qemu, "--version"]))
    version = 2 if release and int(release[1]) >= 9 else 1  # QEMU 9 dropped the first version of its interface.
    flags = ["-O2", "-shared", "-fPIC", f"-DPLUGIN_VERSION={version}"]
    flags += ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
    with tempfile.TemporaryDirectory() as folder:
        try:
            run([HOST_CC.require(), *flags, FIRMWARE / "harness" / "cycle_counter.c", "-o", "plugin.so"], Path(folder))
        except (MissingToolError, RunError) as error:
            raise CannotCountError(f"the host cannot build QEMU's plugin ({str(error).splitlines()[0]})") from None
        try:
            run([qemu, "-M", "none", "-display", "none", "-plugin", "./plugin.so,probe=on"], Path(folder), timeout=60)
        except RunError as error:
            raise CannotCountError(f"this QEMU cannot load plugins ({str(error).splitlines()[0]})") from None
        return Path(folder, "plugin.so").read_bytes()
