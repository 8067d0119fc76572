"""Measures the bytes that gcc -O2 makes of each kind of operation, and writes mcuplan/backends/sizes/code_sizes.toml.

Synthetic models are compiled and linked. For each instruction set, least squares then finds the sizes that best explain
the kernels' bytes from their counted operations, and likewise the run function's.
"""

import argparse
import itertools
import random
import re
import tempfile
import tomllib
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import mcuplan
from benchmarks.fitting import least_squares
from mcuplan.codegen import render
from mcuplan.estimates.inventory import take_inventory
from mcuplan.estimates.kernels import count_kernels
from mcuplan.estimates.operations import Operations
from mcuplan.estimates.sizes import CODE_SIZES, Sizes
from mcuplan.ir.candidate import Context
from mcuplan.ir.graph import Model
from mcuplan.plans import Plan
from mcuplan.targets import TARGETS
from mcuplan.toolchain import elf, toolchain_for
from tests.random_graphs import RandomGraph
from tests.robustness import originals
from tests.support import load

TARGETS_BY_SET = {
    "thumb1": ["cortex-m0"],
    "thumb2": ["cortex-m3", "cortex-m4", "cortex-m55"],
    "riscv": ["rv32imc", "rv32imafc"],
    "xtensa": ["xtensa"],
}
MODES: list[dict[str, Any]] = [
    *[{}, {"optimize": "ram"}, {"optimize": "size"}, {}, {"max_slice": 20_000}, {}, {"optimize": "ram"}],
    *[{"memory_manager": manager} for manager in ("simple", "buddy", "test")],
    {},
]
HEADING = "# Written by benchmarks/code_sizes.py. The bytes of one operation of each kind, as gcc -O2 compiles it.\n"
_INSTRUCTION_BYTES = 3


class Sample(NamedTuple):
    kinds: Operations
    bytes: int


def models(first: int, count: int) -> Iterator[tuple[Model, dict[str, Any]]]:
    """Single operators, random graphs and small converted networks, in turn."""
    families = [originals.original, originals.original, originals.converted, originals.weighted]
    for seed in range(first, first + count):
        model = families[seed % 5](random.Random(seed)) if seed % 5 < len(families) else RandomGraph(seed)
        yield load(model), MODES[seed % len(MODES)]


def symbol_sizes(source: dict[str, str], target: str) -> dict[str, int]:
    """Of all that is linked into a program which initialises and runs the model."""
    toolchain = toolchain_for(target)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, text in source.items():
            (folder / file).write_text(text)
        toolchain.compiler.compile([folder / "net.c"], folder / "net.o")
        toolchain.link_alone([folder / "net.o"], ["net_run", "net_init"], folder / "net.elf", [])
        symbols = elf.symbols(folder / "net.elf")
    return {each.name: each.size for each in symbols if each.name.startswith("net_") and "_holder" not in each.name}


def samples(plan: Plan) -> tuple[list[Sample], Sample]:
    """The kernels of each layer, and the run function. The bytes that are known exactly are taken off."""
    measured = Counter[str]()
    for symbol, size in symbol_sizes(render(plan), plan.options.target).items():
        measured[re.split("[.$]", symbol)[0]] += size  # A specialised function has a suffix, such as ".constprop.0".
    sizes, kernels = Sizes(TARGETS[plan.options.target]), []
    for definitions in count_kernels(plan.schedule, Context(plan.options)):
        operations = sum(definitions.values(), Operations())
        size = sum(measured.pop(name, 0) for name in definitions)
        kernels.append(Sample(sizes.by_kind(operations), size - operations["bytes"]))
    inventory = take_inventory(plan, plan.options)
    operations = sum(inventory.calls, inventory.interface)
    del operations["memcpy"], operations["memset"]
    data = tuple(f"net_{layer.label}_{index}_" for index, layer in enumerate(plan.layers))
    size = sum(size for name, size in measured.items() if not name.startswith(data))
    return [each for each in kernels if +each.kinds], Sample(sizes.by_kind(operations), size - operations["bytes"])


def fit(found: Sequence[Sample]) -> dict[str, float]:
    """Larger code may have a larger error."""
    weights = [(20 + sample.kinds.total()) ** -1.5 for sample in found]
    return {
        kind: size for kind, size in least_squares(found, weights, usual=_INSTRUCTION_BYTES, pull=1).items() if size
    }


def spread(found: Sequence[Sample], sizes: dict[str, float]) -> str:
    estimates = [sum(sizes.get(kind, 0) * count for kind, count in sample.kinds.items()) for sample in found]
    ratios = [sample.bytes / size for sample, size in zip(found, estimates, strict=True) if size > 200]
    return " ".join(f"{ratio:.2f}" for ratio in np.percentile(ratios or [1], [0, 10, 50, 90, 100]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=110, help="for each instruction set")
    parser.add_argument("--set", action="append", choices=TARGETS_BY_SET, help="measure only this one; may be repeated")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", mcuplan.ModelWarning)
    table = tomllib.loads(CODE_SIZES.read_text())
    for instruction_set in arguments.set or TARGETS_BY_SET:
        found = []
        for (model, options), target in zip(
            models(0, arguments.models), itertools.cycle(TARGETS_BY_SET[instruction_set])
        ):
            try:
                found.append(samples(mcuplan.plan(model, name="net", target=target, **options)))
            except mcuplan.Error:
                continue  # Some of the random models are meant to be refused.
        table[instruction_set] = {}
        kernels, runs = zip(*found, strict=True)
        for part, own in ("kernels", [*itertools.chain(*kernels)]), ("run", runs):
            sizes = fit(own)
            print(f"{instruction_set} {part}: measured / estimated, at 0, 10, 50, 90 and 100%: {spread(own, sizes)}")
            table[instruction_set] |= sizes
    rows = {name: "".join(f'"{kind}" = {size:.2f}\n' for kind, size in own.items()) for name, own in table.items()}
    CODE_SIZES.write_text(HEADING + "".join(f"\n[{name}]\n{own}" for name, own in rows.items()))


if __name__ == "__main__":
    main()
