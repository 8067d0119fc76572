"""Reads the file that describes a chip: one of those in built_in/, or the user's own."""

import functools
from collections.abc import Mapping
from pathlib import Path

from msgspec import structs

from mcuplan.chips.memory import Memory
from mcuplan.errors import UsageError, naming
from mcuplan.files.toml import Table, one_of, read_toml
from mcuplan.files.units import parse_clock
from mcuplan.targets import TARGETS

_BUILT_IN = Path(__file__).with_name("built_in")


class Datasheet(Table, frozen=True, kw_only=True):  # type: ignore[misc]
    name: str = ""
    """The file's stem, unless it gives another."""
    title: str = ""
    target: str
    core: str | None = None
    """Whose timings apply, where the target covers several cores."""
    clock: int | str
    flash: Memory
    """Holds the code and the constants. It may lie outside the chip."""
    ram: Memory
    """The largest RAM in one piece, in which the arena is taken to lie."""
    memories: dict[str, Memory] = {}
    """The others. A pool of the same name has that memory's timing."""
    assumed: tuple[str, ...] = ()
    """The keys whose values no source gives, such as "flash.wait_states"."""
    sources: tuple[str, ...] = ()

    @property
    def clock_hz(self) -> int:
        return parse_clock(self.clock)

    @property
    def all_memories(self) -> Mapping[str, Memory]:
        return {"flash": self.flash, "ram": self.ram, **self.memories}


def built_in_names() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.toml"))


def read_datasheet(chip: Path | str) -> Datasheet:
    """A bare word is the name of a built-in chip, and anything else is the user's own file."""
    path = Path(chip)
    if isinstance(chip, Path) or path.suffix or path.name != chip:
        return _read(path)
    return _built_in(one_of(str(chip), built_in_names(), "chip"))


@functools.cache
def _built_in(name: str) -> Datasheet:
    return _read(_BUILT_IN / f"{name}.toml")


def _read(path: Path) -> Datasheet:
    sheet = read_toml(path, Datasheet)
    with naming(path):
        target = TARGETS[one_of(sheet.target, TARGETS, "target")]
        core = sheet.core and one_of(sheet.core, target.backend.module("timings").PIPELINES, "core")
        parse_clock(sheet.clock)
        if taken := sheet.memories.keys() & {"flash", "ram"}:
            raise UsageError(f"[memories.{min(taken)}] needs another name, since [{min(taken)}] has that one")
        for name, memory in sheet.all_memories.items():
            if not memory.size or (memory.start or 0) + memory.size > 1 << 32:
                raise UsageError(f"{name}: a memory has at least one byte, and ends within the first 4 GiB")
            if max(memory.code_cache_bytes, memory.data_cache_bytes) > 1 << 24:
                raise UsageError(f"{name}: a cache has at most 16 MiB")
        keys = ["core", "clock", *(f"{name}.{key}" for name in sheet.all_memories for key in Memory.__struct_fields__)]
        if unknown := set(sheet.assumed) - {*keys, *sheet.all_memories}:
            raise UsageError(f"assumed: {min(unknown)!r} is no key of this file; write it like 'flash.wait_states'")
    return structs.replace(sheet, name=sheet.name or path.stem, target=target.name, core=core)
