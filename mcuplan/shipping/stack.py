"""Bounds the stack that a linked program needs, from its call graph. Nothing is run, so it holds for every input."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from mcuplan.toolchain.elf import symbols

_INSTRUCTION = re.compile(r"^ *([0-9a-f]+):\t(.*)", re.MULTILINE)
_DESTINATION = re.compile(r"\b([0-9a-f]+) <")


@dataclass(eq=False)
class _Function:
    name: str
    start: int
    end: int
    frame_bytes: int = 0
    callees: set["_Function"] = field(default_factory=set)
    calls_pointer: bool = False


class _UnboundedError(Exception):
    pass


def deepest_stack(program: Path, listing: str, usage_files: Iterable[Path], disassembly: ModuleType) -> int | None:
    """None if a function is recursive, or has an array whose size is known only at run time.

    `listing` is objdump's, and the back end's `disassembly` module reads its lines. That covers assembly and library
    code. A large frame is made with a register instead of a constant, so its size comes from `-fstack-usage`.
    """
    try:
        compiled = _compiled_frames(usage_files)
        functions = _call_graph(program, listing, disassembly)
        for function in functions:
            function.frame_bytes = max(function.frame_bytes, compiled.get(_source_name(function.name), 0))
        return _deepest(functions, compiled)
    except _UnboundedError:
        return None


def _compiled_frames(usage_files: Iterable[Path]) -> dict[str, int]:
    frames: dict[str, int] = {}
    for line in (line for path in usage_files for line in path.read_text(errors="replace").splitlines()):
        place, size, kind = line.rsplit("\t", 2)
        if kind == "dynamic":
            raise _UnboundedError
        name = _source_name(place.rpartition(":")[2])
        frames[name] = max(frames.get(name, 0), int(size))
    return frames


def _source_name(symbol: str) -> str:
    """A compiler may clone a function, under a name such as "pool.constprop.0"."""
    return symbol.partition(".")[0]


def _call_graph(program: Path, listing: str, disassembly: ModuleType) -> list[_Function]:
    functions = _functions(program)
    starts = [function.start for function in functions]
    instructions = [(int(address, 16), text) for address, text in _INSTRUCTION.findall(listing)]
    for function in functions:
        first, last = (bisect_left(instructions, (address, "")) for address in (function.start, function.end))
        for _, instruction in instructions[first:last]:
            function.frame_bytes += disassembly.stack_taken(instruction)
            function.calls_pointer |= disassembly.calls_pointer(instruction)
            for address in (int(found, 16) for found in _DESTINATION.findall(instruction)):
                other = functions[bisect_right(starts, address) - 1]
                if other.start <= address < other.end and not function.start < address < function.end:
                    function.callees.add(other)
    return functions


def _functions(program: Path) -> list[_Function]:
    # The lowest bit of a function's address can be a flag, and is then no part of the address.
    spans = sorted((each.address & ~1, each.size, each.name) for each in symbols(program) if each.is_function)
    if not spans:
        raise _UnboundedError  # The user's flags stripped the symbols.
    return [_Function(name, start, start + size) for start, size, name in spans]


def _deepest(functions: Sequence[_Function], compiled: Mapping[str, int]) -> int:
    """A call through a pointer counts as a call of the deepest function that is not itself on the way to one."""
    depths: dict[_Function, tuple[int, int | None]] = {}

    def depth_of(function: _Function, callers: tuple[_Function, ...]) -> tuple[int, int | None]:
        """The deepest stack beneath its caller, and the deepest at which a pointer is called, if one is."""
        if function in callers:
            # Library routines jump back and forth between each other, which takes no stack.
            if function.frame_bytes and _source_name(function.name) in compiled:
                raise _UnboundedError
            return 0, None
        if function not in depths:
            below = [depth_of(callee, (*callers, function)) for callee in function.callees]
            at_pointers = [depth for _, depth in below if depth is not None] + [0] * function.calls_pointer
            own = function.frame_bytes
            deepest = own + max((depth for depth, _ in below), default=0)
            depths[function] = deepest, own + max(at_pointers) if at_pointers else None
        return depths[function]

    found = [depth_of(function, ()) for function in functions]
    behind_pointer = max((deepest for deepest, at_pointer in found if at_pointer is None), default=0)
    return max(max(deepest, 0 if at_pointer is None else at_pointer + behind_pointer) for deepest, at_pointer in found)
