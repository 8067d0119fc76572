"""Estimates cycles from the instructions that really run.

Each instruction of the program is priced here, beforehand. A plugin in QEMU (firmware/harness/cycle_counter.c) then
adds up the prices as the program runs, and follows the flash's caches.
"""

import itertools
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from mcuplan.chips.chip import Chip
from mcuplan.chips.pipeline import Effects, Kind, Pipeline
from mcuplan.files import write_files
from mcuplan.installation import FIRMWARE
from mcuplan.options import Options
from mcuplan.toolchain import elf
from mcuplan.toolchain.compilers import CrossCompiler
from mcuplan.toolchain.runners import Qemu
from mcuplan.toolchain.tools import Command, RunError, run

_CHIP = struct.Struct("=10I")
_PRICE = struct.Struct("=I5H2x")
_MARKS = {"count_cycles_start": 1, "count_cycles_stop": 2}
"""The labels that the harness sets, each followed by a number."""

# An instruction, as objdump prints it.
_INSTRUCTION = re.compile(r"^ *(\w+):\t(\w+(?: \w+)?) +\t([a-z]\S*)\t?([^@;<\n]*)", re.MULTILINE)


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
    def of(cls, options: Options, compiler: CrossCompiler, qemu: Qemu) -> Self:
        """Raises RunError, with the reason, if cycles cannot be counted."""
        if (chip := options.processor).pipeline is None:
            raise RunError(f"there is no timing model for {options.target}")
        plugin = qemu.plugin(FIRMWARE / "harness" / "cycle_counter.c")
        return cls(chip, chip.pipeline, compiler.binutil("objdump"), plugin)

    def prepare(self, program: Path) -> Command:
        """Returns what to add to QEMU's command, which must run in the program's folder."""
        files = {"prices.bin": self._price_list(program), "cycle_counter.so": self.plugin, "cycles.bin": b""}
        write_files({program.with_name(name): content for name, content in files.items()})
        return ["-plugin", "./cycle_counter.so"]

    def read(self, folder: Path) -> Iterator[int]:
        """The cycles of each stretch that the harness marked, in the order in which they ran."""
        return (count for (count,) in struct.iter_unpack("=Q", (folder / "cycles.bin").read_bytes()))

    def _price_list(self, program: Path) -> bytes:
        code = sorted(self._disassembled(program))
        marks: dict[int, int] = {}
        for name, address, *_ in elf.symbols(program):
            marks[address] = marks.get(address, 0) | _MARKS.get(name.rpartition("_")[0], 0)
        prices = [
            _PRICE.pack(each.address, each.effects.bytes, *cycles, marks.get(each.address, 0))
            for each, cycles in zip(code, self._prices(code), strict=True)
        ]
        sections = [each for each in elf.sections(program) if not each.is_writable and each.name != ".boot"]
        start, stop = min(each.address for each in sections), max(each.address + each.size for each in sections)
        flash = self.chip.flash
        caches = flash.line_bytes, flash.code_cache_bytes, flash.data_cache_bytes, flash.shares_cache, flash.prefetch
        chip = _CHIP.pack(
            start, stop - start, round(flash.wait_states), *caches, self.core.splits_unaligned_access, len(prices)
        )
        return chip + b"".join(prices)

    def _disassembled(self, program: Path) -> Iterator[_Located]:
        reader = self.chip.target.backend.module("timings").disassembly
        listing = run([self.objdump, "-d", *reader.OBJDUMP_FLAGS, program])
        for address, digits, mnemonic, operands in _INSTRUCTION.findall(listing):
            effects = reader.read_instruction(mnemonic, operands.strip(), len(digits.replace(" ", "")) // 2)
            yield _Located(int(address, 16), effects, operands.rpartition(",")[2].strip())

    def _prices(self, code: list[_Located]) -> Iterator[tuple[int, int, int]]:
        """Each instruction's cycles after its neighbour and after a branch, and those of its own branch if taken."""
        core, straight = self.core, self.core()
        # A loop that the hardware counts has no branch in its pipeline, so its first instruction follows its last.
        loop_ends = {
            end.last_operand: last.effects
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
