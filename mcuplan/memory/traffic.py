"""How fast the user's pools are: for choosing where a buffer goes, and for the time that the core then waits."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mcuplan.chips.chip import Chip
from mcuplan.chips.memory import Memory
from mcuplan.memory.problem import Buffer, Pool, Problem, Solution

_WORD_BYTES = 4


@dataclass(frozen=True)
class Estimate:
    bytes_read: int
    bytes_written: int
    cycles: int
    seconds: float | None
    """The cycles as a time, or None if the pool has no clock."""


def estimate(problem: Problem, solution: Solution) -> dict[str, Estimate]:
    """The traffic of one run, by pool name."""
    estimates = {}
    for pool, speed in zip(problem.pools, _speeds(problem.pools, problem.target), strict=True):
        buffers = [buffer for buffer in problem.buffers if solution.places[buffer].pool == pool.name]
        cycles = sum(map(speed.cycles, buffers))
        estimates[pool.name] = Estimate(
            sum(buffer.bytes_read for buffer in buffers),
            sum(buffer.bytes_written for buffer in buffers),
            cycles,
            cycles / pool.clock_frequency_hz if pool.clock_frequency_hz else None,
        )
    return estimates


def delays(problem: Problem) -> list[list[int]]:
    """What each buffer would cost in each pool, in cycles of the fastest clock."""
    speeds = _speeds(problem.pools, problem.target)
    fastest = max(speed.clock for speed in speeds)
    return [[round(speed.cycles(buffer) * fastest / speed.clock) for speed in speeds] for buffer in problem.buffers]


def pool_waits(pools: Sequence[Pool], chip: Chip, hertz: int | None) -> dict[str, tuple[float, float]]:
    """By pool, the core's cycles that are lost for each byte that is read, and for each that is written.

    A kernel's own cycles allow for a word in each cycle. A pool is no faster than the chip's memory of the same name.
    """
    waits, memories = {}, chip.datasheet.all_memories if chip.datasheet else {}
    for pool, speed in zip(pools, _speeds(pools, chip.target.name), strict=True):
        slower = hertz / pool.clock_frequency_hz if hertz and pool.clock_frequency_hz else 1
        least = memories[pool.name].wait_per_byte if pool.name in memories else 0
        read = slower * (1 / speed.read_bandwidth + pool.read_latency_cycles / speed.burst)
        written = slower * (1 / speed.write_bandwidth + pool.write_latency_cycles / speed.burst)
        waits[pool.name] = max(least, read - 1 / _WORD_BYTES), max(least, written - 1 / _WORD_BYTES)
    return waits


def constant_memory(pools: Sequence[Pool], constant_bytes: int, chip: Chip, hertz: int | None) -> Memory:
    """One memory that stands for all the constant pools, since kernels are chosen before constants are placed.

    Its wait is the average over so many bytes, if they fill the fastest pools first.
    """
    pools = [pool for pool in pools if pool.kind == "constant"]
    waits, left, total = pool_waits(pools, chip, hertz), constant_bytes, 0.0
    for pool in sorted(pools, key=lambda pool: waits[pool.name]):
        held = left if pool.size_hint_bytes is None else min(left, pool.size_hint_bytes)
        left, total = left - held, total + held * max(waits[pool.name][0], chip.flash.wait_per_byte)
    return chip.flash.waiting(total / (constant_bytes - left) * chip.flash.line_bytes if total else None)


@dataclass(frozen=True)
class _Speed:
    pool: Pool
    read_bandwidth: float
    write_bandwidth: float
    burst: int
    clock: float

    def cycles(self, buffer: Buffer) -> int:
        """Each burst waits out the latency, and then its bytes move at the bandwidth."""
        return math.ceil(
            buffer.bytes_read / self.read_bandwidth
            + buffer.bytes_written / self.write_bandwidth
            + math.ceil(buffer.bytes_read / self.burst) * self.pool.read_latency_cycles
            + math.ceil(buffer.bytes_written / self.burst) * self.pool.write_latency_cycles
        )


def _speeds(pools: Sequence[Pool], target: str) -> list[_Speed]:
    """A pool that leaves out a rate gets the lowest among the other pools, so that saying nothing is no advantage."""

    def lowest(rates: Iterable[float | None], default: float) -> float:
        return min(filter(None, rates), default=default)

    read = lowest((pool.read_bandwidth_bytes_per_cycle for pool in pools), _WORD_BYTES)
    write = lowest((pool.write_bandwidth_bytes_per_cycle for pool in pools), _WORD_BYTES)
    clock = lowest((pool.clock_frequency_hz for pool in pools), 1)
    return [
        _Speed(
            pool,
            pool.read_bandwidth_bytes_per_cycle or read,
            pool.write_bandwidth_bytes_per_cycle or write,
            pool.target_burst_bytes.get(target, 1),
            pool.clock_frequency_hz or clock,
        )
        for pool in pools
    ]
