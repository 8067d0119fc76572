"""Measures what each operation pulls in from libc, libm and libgcc, and writes backends/sizes/library_sizes.toml.

Each operation is linked alone, and the linker's map says which sections of which library members it needed.
"""

import itertools
import re
import tempfile
from collections import defaultdict
from pathlib import Path

from mcuplan.estimates.sizes import LIBRARY_SIZES
from mcuplan.targets import TARGETS
from mcuplan.toolchain import toolchain_for

TYPES = {"int": "int32_t", "long": "int64_t", "float": "float", "double": "double"}
SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "compare": "<"}
ROUNDINGS = ["ceil", "floor", "rint", "round"]
"""The generated code brings all other float functions itself."""
HEADING = """\
# Written by benchmarks/library_sizes.py. The bytes that are linked if a model has any of the operations in the key.
"""
# A line of the map: a section that takes flash, its size, and the library member that it comes from.
SECTION = re.compile(
    r"^ (\.(?:text|s?rodata|s?data|ARM\.ex|eh_frame)\S*)\s+0x\w+ +0x(\w+) \S*/(\S+\.a\(.*\))$", re.MULTILINE
)


def probes() -> dict[str, tuple[str, str]]:
    """For each operation, the type of `a` and `b`, and a statement."""
    found = {}
    for (kind, type), (name, sign) in itertools.product(TYPES.items(), SIGNS.items()):
        found[f"{kind} {name}"] = type, f"*a = *a {sign} *b;"
    for source, target in itertools.permutations(TYPES, 2):
        found[f"{source} to {target}"] = TYPES[source], f"*({TYPES[target]} *)a = *b;"
    for operation, (type, statement) in list(found.items()):
        if operation in ("int divide", "long divide") or (" to " in operation and "int" in type + statement):
            found[f"unsigned {operation}"] = type.replace("int", "uint"), statement.replace("int", "uint")
    found["long shift"] = "int64_t", "*a = *a << *b >> b[1];"
    for suffix, type in ("f", "float"), ("", "double"):
        found |= {name + suffix: (type, f"*a = {name}{suffix}(*a);") for name in ROUNDINGS}
    found |= {name: ("int32_t", f"{name}(a, b, *b);") for name in ("memcpy", "memmove")}
    found["memset"] = "int32_t", "memset(a, 1, *b);"
    return found


def measure(target: str, folder: Path) -> dict[str, int]:
    toolchain, source, probe, listing = toolchain_for(target), *(folder / name for name in ("p.c", "p.o", "p.map"))
    functions = [
        f"void probe{i}({type} *a, {type} *b) {{ {body} }}" for i, (type, body) in enumerate(probes().values())
    ]
    source.write_text("\n".join([*(f"#include <{name}.h>" for name in ("math", "stdint", "string")), *functions]))
    toolchain.compiler.compile([source, "-w"], probe)
    users = defaultdict(list)
    for index, operation in enumerate(probes()):
        toolchain.link_alone([probe, f"-Wl,-Map={listing}"], [f"probe{index}"], folder / "p.elf", [])
        for section in set(SECTION.findall(listing.read_text().partition("Linker script and memory map")[2])):
            users[section].append(operation)
    sizes: dict[str, int] = defaultdict(int)
    for (_, size, _), operations in users.items():
        sizes[", ".join(operations)] += int(size, 16)
    return {operations: size for operations, size in sorted(sizes.items()) if size}


def main() -> None:
    text = HEADING
    with tempfile.TemporaryDirectory() as folder:
        for target in (name for name, each in TARGETS.items() if each.board):
            text += f"\n[{target}]\n"
            text += "".join(f'"{key}" = {size}\n' for key, size in measure(target, Path(folder)).items())
    LIBRARY_SIZES.write_text(text)


if __name__ == "__main__":
    main()
