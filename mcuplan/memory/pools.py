"""Reads the pools file."""

import re
from pathlib import Path
from typing import Any

from mcuplan.errors import UsageError, naming
from mcuplan.files.toml import Reader, fields, list_of, one_of, read_toml, such_that, table, text
from mcuplan.memory.problem import Pool
from mcuplan.targets import TARGETS
from mcuplan.units import LARGEST, parse_size

_LARGEST_ALIGNMENT = 1 << 16


def read_pools(path: Path | str) -> tuple[Pool, ...]:
    """The pools, in the file's order."""
    return read_toml(path, _pools)


def _pools(document: dict[str, Any]) -> tuple[Pool, ...]:
    pools = []
    for name, entry in fields(document, {"pools": table}).get("pools", {}).items():
        with naming(f"pool {name!r}"):
            pools.append(_pool(name, entry))
    if not pools:
        raise UsageError("there are no pools; start each with a line like [pools.sram]")
    return tuple(pools)


def _pool(name: str, entry: Any) -> Pool:
    pool = Pool(name, **fields(entry, _FIELDS))
    if not name:
        raise UsageError("a pool needs a name")
    if pool.kind == "constant" and (pool.inputs or pool.outputs):
        raise UsageError("inputs and outputs are written, so they cannot be in a constant pool")
    if pool.kind == "workspace" and pool.section and not pool.is_internal:
        raise UsageError("section: only storage that the generated code owns has one; add is_internal = true")
    return pool


def _alignment(value: Any) -> int:
    alignment = parse_size(value)
    if alignment.bit_count() != 1 or alignment > _LARGEST_ALIGNMENT:
        raise UsageError(f"expected a power of two up to {_LARGEST_ALIGNMENT}, but found {value!r}")
    return alignment


_count = such_that("a whole number, 0 or more", lambda value: type(value) is int and 0 <= value <= LARGEST)
_rate = such_that("a number above 0", lambda value: type(value) in (int, float) and 1 / LARGEST < value <= LARGEST)

_FIELDS: dict[str, Reader] = {
    "kind": one_of(("workspace", "constant"), "kind"),
    "size_hint_bytes": parse_size,
    "alignment": _alignment,
    "clock_frequency_hz": lambda value: max(round(_rate(value)), 1),
    "read_bandwidth_bytes_per_cycle": _rate,
    "write_bandwidth_bytes_per_cycle": _rate,
    "read_latency_cycles": _count,
    "write_latency_cycles": _count,
    "target_burst_bytes": lambda value: fields(value, dict.fromkeys(TARGETS, lambda size: _rate(parse_size(size)))),
    "targets": list_of(one_of(TARGETS, "target")),
    "is_internal": such_that("true or false", lambda value: isinstance(value, bool)),
    # The name goes into a C string, and from there to the assembler.
    "section": such_that(
        "a name made of letters, digits, '.', '_' and '$'",
        lambda value: isinstance(value, str) and re.fullmatch(r"[A-Za-z0-9._$]+", value),
    ),
    "tensors": list_of(text),
    "inputs": list_of(_count),
    "outputs": list_of(_count),
}
