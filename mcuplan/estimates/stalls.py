"""The cycles that layers lose to RAM that is slower than the core. Kernels count those lost to flash themselves."""

from collections.abc import Iterator

from mcuplan.memory.problem import Buffer
from mcuplan.memory.traffic import pool_waits
from mcuplan.options import Options
from mcuplan.plans import Layout

_PRODUCTS_PER_READ = 4
"""A tile uses each input that it loads for about this many output channels."""


def stalls_of(layout: Layout, options: Options) -> Iterator[float]:
    """The cycles that one round of each layer waits for RAM.

    A layer touches each operand once. One that multiplies reads its inputs again and again, directly or from scratch,
    and without a cache each of those reads waits too.
    """
    chip, schedule = options.processor, layout.schedule
    waits = pool_waits(layout.problem.pools, chip, options.hertz)
    usual = chip.datasheet.ram.wait_per_byte if chip.datasheet else 0
    cache = chip.datasheet.ram.data_cache_bytes if chip.datasheet else 0

    def per_byte(buffer: Buffer | None) -> tuple[float, float]:
        """The wait for reading a byte, and for writing one. Buffers that all fit the cache stay in it."""
        if buffer is None or layout.ram_bytes <= cache:
            return 0, 0
        pool = layout.addresses[buffer].region.pool
        return waits[pool.name] if pool else (usual, usual)

    for step in schedule.steps:
        for layer in schedule.program.layers[step.layers.start : step.layers.stop]:
            reads, writes = (
                [(each.tensor, per_byte(schedule.buffers[schedule.program.parts[each.tensor].storage])) for each in own]
                for own in (layer.reads, layer.writes)
            )
            once = sum(tensor.bytes * read for tensor, (read, _) in reads)
            once += sum(tensor.bytes * written for tensor, (_, written) in writes)
            scratch = per_byte(step.scratch if layer.scratches else None)[0]
            again = max((tensor.dtype.itemsize * max(read, scratch) for tensor, (read, _) in reads), default=0)
            yield once + (0 if cache else again * layer.multiplies / _PRODUCTS_PER_READ)
