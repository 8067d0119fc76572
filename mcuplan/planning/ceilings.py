"""What a chip's memories allow. They are ceilings that a plan must stay under, and no budget for it to spend."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from mcuplan.files.units import parse_size
from mcuplan.memory.problem import Pool
from mcuplan.options import Options
from mcuplan.plans import Layout, Region

_PROGRAM_SECTIONS = (".text", ".rodata")


def ram_ceiling(layout: Layout, options: Options, stack_bytes: int) -> int | None:
    """The chip's RAM less the stack. Workspace pools may lie in any memory, so they have only their own sizes."""
    if not options.datasheet or any(region.pool for region in layout.regions if region.kind == "workspace"):
        return None
    return max(0, options.datasheet.ram.size - stack_bytes)


def within_memories(pools: Sequence[Pool], options: Options) -> list[Pool]:
    """A pool with the name of one of the chip's memories is no larger than that."""
    sizes = {name: each.size for name, each in options.datasheet.all_memories.items()} if options.datasheet else {}
    return [replace(pool, size_hint_bytes=lowest(pool.size_hint_bytes, sizes.get(pool.name))) for pool in pools]


def flash_limit(options: Options) -> int | None:
    """The lower of `--flash-limit` and the chip's flash."""
    return lowest(options.flash_limit, options.datasheet.flash.size if options.datasheet else None)


def lowest(*sizes: int | str | None) -> int | None:
    return min((parse_size(size) for size in sizes if size is not None), default=None)


def is_external(pool: Pool, options: Options) -> bool:
    """Whether it holds constants outside the program's own flash, so that no limit on flash counts them."""
    is_other_memory = bool(options.datasheet and pool.name in options.datasheet.memories)
    has_own_section = bool(pool.section and not pool.section.startswith(_PROGRAM_SECTIONS))
    return pool.kind == "constant" and pool.name != "flash" and (is_other_memory or has_own_section)


def external_bytes(regions: Iterable[Region], options: Options) -> int:
    return sum(region.size for region in regions if region.pool and is_external(region.pool, options))
