"""The bytes that gcc -O2 makes of counted operations, and those that they pull in from the libraries.

Both tables are written by benchmarks/code_sizes.py, which measures them on synthetic models.
"""

import functools
import tomllib
from collections.abc import Mapping
from pathlib import Path

from mcuplan.estimates.operations import Operations
from mcuplan.targets import TARGETS, Target

CODE_SIZES = Path(__file__).parent.parent / "backends" / "sizes" / "code_sizes.toml"
LIBRARY_SIZES = CODE_SIZES.with_name("library_sizes.toml")


class Sizes:
    def __init__(self, target: Target) -> None:
        target, table = _measured_relative(target), _table(CODE_SIZES)
        self._each = next(table[folder] for folder in target.backend.folders() if folder in table)
        self._library = [(set(users.split(", ")), size) for users, size in _table(LIBRARY_SIZES)[target.name].items()]
        self._routines = set[str]().union(*(users for users, _ in self._library))

    def code_bytes(self, operations: Operations) -> float:
        """The bytes that these operations compile to, apart from those that are known exactly."""
        return sum(self._each.get(kind, 0) * count for kind, count in self.by_kind(operations).items())

    def library_bytes(self, operations: Operations) -> int:
        """A piece of a library is linked once, however many operations need it."""
        return round(sum(size for users, size in self._library if any(operations[user] for user in users)))

    def most_library_bytes(self, operations: Operations) -> int:
        """gcc may turn a loop into a call of memcpy or memset, and an addition into a subtraction or the reverse.

        Operations are counted as signed ones, so their unsigned routines may be needed too.
        """
        possible = Operations(["memcpy", "memset", *(f"unsigned {name}" for name in +operations)])
        for kind in "float", "double":
            if any(name.startswith(kind) for name in +operations):
                possible.update([f"{kind} add", f"{kind} subtract", f"{kind} compare", f"int to {kind}"])
        return self.library_bytes(operations + possible)

    def by_kind(self, operations: Operations) -> Operations:
        """Groups the operations that compile alike on this target."""
        kinds = Operations()
        for name, count in operations.items():
            if name in self._routines:
                kinds["long library call" if "long" in name or "double" in name else "library call"] += count
            elif "float" in name or "double" in name:
                kinds["float compare" if name.endswith("compare") else "float operation"] += count
            elif name not in ("bytes", "stack"):
                kinds[name.replace("subtract", "add").replace("int shift", "int add")] += count
        return kinds


@functools.cache
def _table(path: Path) -> Mapping[str, Mapping[str, float]]:
    return tomllib.loads(path.read_text("utf-8"))


def _measured_relative(target: Target) -> Target:
    """The target itself or the one that is most like it. For `portable`, that is the first with an FPU."""

    def likeness(other: Target) -> tuple[bool, int, bool]:
        own, its = target.backend, other.backend
        shared = set(own.folders()) & set(its.folders())
        return other.name == target.name, len(shared), own.has_soft_floats == its.has_soft_floats

    return max((TARGETS[name] for name in _table(LIBRARY_SIZES)), key=likeness)
