"""Gives a schedule's buffers their addresses: in pools, in the state, in a heap or in the caller's own buffers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from mcuplan.errors import UsageError
from mcuplan.integers import round_up
from mcuplan.memory.bounds import live_bytes
from mcuplan.memory.buddy import SMALLEST_BLOCK, plan_buddy_heap
from mcuplan.memory.planners import solve
from mcuplan.memory.problem import Buffer, Place, Pool, Problem
from mcuplan.names import KEYWORDS, Namespace, identifier
from mcuplan.options import Options
from mcuplan.plans import Layout, Region, RegionAddress
from mcuplan.schedule.steps import Schedule, settle_overlaps

ALIGNMENT = 8
"""Every pool starts at a multiple of this many bytes, which is the size of the widest element."""

_RENAMED_POOLS = """
    arena_bytes allocate buffers flag free_lists heap i image memory next_row read_row release row rows state
    step user int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t size_t
""".split()
"""Names that a pool's member of the `memory` struct cannot have: a pool called "row" becomes `row_2`.

Users' code spells those members, so this list must never change. Give a new member of the struct a name that begins
with `input_` or `output_`, or ends in `_`. No pool's member does.
"""


def member_names(pools: Sequence[Pool]) -> Mapping[str, str]:
    """The name in C of each pool, by the name that the user gave it."""
    has_workspace = any(pool.kind == "workspace" for pool in pools)
    names = Namespace([*KEYWORDS, *_RENAMED_POOLS, *([] if has_workspace else ["arena"])])
    wanted = {pool.name: identifier(pool.name, "pool").lower() for pool in pools}
    return {name: names.claim(f"pool_{c}" if c.startswith(("input_", "output_")) else c) for name, c in wanted.items()}


def lay_out(schedule: Schedule, pools: Sequence[Pool], options: Options) -> Layout:
    lowering, parts = schedule.program.lowering, schedule.program.parts
    scratch = [step.scratch for step in schedule.steps if step.scratch]
    transient = [buffer for storage, buffer in schedule.buffers.items() if storage.home == "arena"] + scratch
    borrowed = []
    if options.memory_manager in ("simple", "buddy"):
        # Inputs and outputs outlive a run, so they keep planned places. The manager hands out the rest.
        at_edge = {parts[tensor].storage for tensor in lowering.ports.keys() - lowering.streamed}
        fixed = {schedule.buffers[storage] for storage in at_edge}
        borrowed = [buffer for buffer in transient if buffer not in fixed]
        transient = [buffer for buffer in transient if buffer in fixed]

    workspace = [pool for pool in pools if pool.kind == "workspace"]
    overlaps = [step.overlap for step in schedule.steps if step.overlap]
    problem = Problem(transient, overlaps, workspace or [Pool("arena")], options.target)
    solution = solve(problem, options.planner, options.effort)

    members = member_names(pools) if workspace else {"arena": "arena"}
    regions = {
        pool.name: Region(
            pool.name,
            members[pool.name],
            "workspace",
            solution.sizes[pool.name],
            max(ALIGNMENT, pool.alignment),
            pool if workspace else None,
        )
        for pool in problem.pools
    }
    in_heap: dict[Buffer, RegionAddress] = {}
    if options.memory_manager == "buddy":
        heap, offsets = plan_buddy_heap(borrowed)
        start = round_up(regions["arena"].size, SMALLEST_BLOCK)
        regions["arena"] = replace(regions["arena"], size=start + heap)
        in_heap = {buffer: RegionAddress(regions["arena"], start + offsets[buffer]) for buffer in borrowed}
    elif options.memory_manager == "simple":
        regions["heap"] = Region("heap", "heap", "heap", max(live_bytes(Problem(borrowed)), default=0), ALIGNMENT)
        in_heap = _end_to_end(borrowed, regions["heap"])
    addresses = {buffer: _address(solution.places[buffer], regions) for buffer in transient} | in_heap

    variables = [buffer for storage, buffer in schedule.buffers.items() if storage.home == "state"]
    state = Region("state", "state", "state", _length(variables), ALIGNMENT)
    imported = dict(_imported(schedule))
    for name in {region.member for region in imported.values()}.intersection(member_names(pools).values()):
        raise UsageError(f"a pool cannot be called {name!r}, since an imported buffer has that name in C")
    addresses |= _end_to_end(variables, state)
    addresses |= {buffer: RegionAddress(region, 0) for buffer, region in imported.items()}
    settled = settle_overlaps(schedule, solution.places)
    return Layout(settled, problem, solution, [*regions.values(), state, *imported.values()], addresses, borrowed)


def _address(place: Place, regions: Mapping[str, Region]) -> RegionAddress:
    return RegionAddress(regions[place.pool], place.offset)


def _offsets(buffers: Sequence[Buffer]) -> Iterator[tuple[Buffer, int]]:
    end = 0
    for buffer in buffers:
        yield buffer, (start := round_up(end, buffer.alignment))
        end = start + buffer.size


def _length(buffers: Sequence[Buffer]) -> int:
    return max((offset + buffer.size for buffer, offset in _offsets(buffers)), default=0)


def _end_to_end(buffers: Sequence[Buffer], region: Region) -> dict[Buffer, RegionAddress]:
    return {buffer: RegionAddress(region, offset) for buffer, offset in _offsets(buffers)}


def _imported(schedule: Schedule) -> Iterator[tuple[Buffer, Region]]:
    """Each input or output that lies in a buffer of the caller's, which is a region of its own."""
    for tensor, port in schedule.program.lowering.ports.items():
        if port.storage == "imported":
            region = Region(port.name, port.name, "imported", tensor.bytes, tensor.dtype.itemsize)
            yield schedule.buffers[schedule.program.parts[tensor].storage], region
