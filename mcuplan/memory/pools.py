"""Reads the pools file."""

import re
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, structs

from mcuplan.errors import UsageError, naming
from mcuplan.files.toml import Bytes, Table, as_table, one_of, read_toml
from mcuplan.files.units import LARGEST
from mcuplan.memory.problem import Pool
from mcuplan.targets import TARGETS

_LARGEST_ALIGNMENT = 1 << 16
_Count = Annotated[int, Meta(ge=0, le=LARGEST)]
_Rate = Annotated[float, Meta(ge=1e-15, le=LARGEST)]


class _PoolsFile(Table):
    pools: dict[str, dict[str, Any]] = {}


class _PoolTable(Table):
    """A `Pool` as the file has it. A key that is left out gets the default of `Pool`."""

    kind: str = "workspace"
    size_hint_bytes: Bytes | None = None
    alignment: Bytes | None = None
    clock_frequency_hz: _Rate | None = None
    read_bandwidth_bytes_per_cycle: _Rate | None = None
    write_bandwidth_bytes_per_cycle: _Rate | None = None
    read_latency_cycles: _Count = 0
    write_latency_cycles: _Count = 0
    target_burst_bytes: dict[str, Bytes] = {}
    targets: tuple[str, ...] | None = None
    is_internal: bool = False
    section: str | None = None
    tensors: tuple[str, ...] = ()
    inputs: tuple[_Count, ...] = ()
    outputs: tuple[_Count, ...] = ()


def read_pools(path: Path | str) -> tuple[Pool, ...]:
    """The pools, in the file's order."""
    pools = []
    for name, entries in read_toml(path, _PoolsFile).pools.items():
        with naming(f"{path}: pool {name!r}"):
            pools.append(_checked(_pool(name, as_table(entries, _PoolTable))))
    if not pools:
        raise UsageError(f"{path}: there are no pools; start each with a line like [pools.sram]")
    return tuple(pools)


def _pool(name: str, table: _PoolTable) -> Pool:
    values: dict[str, Any] = structs.asdict(table) | {
        "kind": one_of(table.kind, ("workspace", "constant"), "kind"),
        "clock_frequency_hz": table.clock_frequency_hz and max(round(table.clock_frequency_hz), 1),
        "target_burst_bytes": {one_of(key, TARGETS, "target"): size for key, size in table.target_burst_bytes.items()},
        "targets": table.targets and tuple(one_of(target, TARGETS, "target") for target in table.targets),
    }
    return Pool(name, **{key: value for key, value in values.items() if value is not None})


def _checked(pool: Pool) -> Pool:
    if not pool.name:
        raise UsageError("a pool needs a name")
    if pool.alignment.bit_count() != 1 or pool.alignment > _LARGEST_ALIGNMENT:
        raise UsageError(f"alignment: expected a power of two up to {_LARGEST_ALIGNMENT}, but found {pool.alignment}")
    if 0 in pool.target_burst_bytes.values():
        raise UsageError("target_burst_bytes: a burst has at least one byte")
    if pool.kind == "constant" and (pool.inputs or pool.outputs):
        raise UsageError("inputs and outputs are written, so they cannot be in a constant pool")
    # The section's name goes into a C string, and from there to the assembler.
    if pool.section is not None and not re.fullmatch(r"[A-Za-z0-9._$]+", pool.section):
        raise UsageError(f"section: expected a name made of letters, digits, '.', '_' and '$', not {pool.section!r}")
    if pool.kind == "workspace" and pool.section and not pool.is_internal:
        raise UsageError("section: only storage that the generated code owns has one; add is_internal = true")
    return pool
