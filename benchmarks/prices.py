"""Measures the units of work that single kernels have, such as a pooled row, and writes them into the tables of prices.

Synthetic layers of many sizes run side by side under `mcuplan verify`, which traces each operator through the core's
pipeline. Least squares then finds the prices that best explain those cycles. The units that all kernels share, such as
a load, are not fitted: they always occur together, so a fit cannot tell them apart.
"""

import argparse
import itertools
import json
import tomllib
from collections import Counter
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import numpy as np

import mcuplan
from benchmarks.fitting import least_squares
from mcuplan.chips.chip import Chip
from mcuplan.ir.candidate import PLAIN_C, KernelProblem
from mcuplan.ir.cost import Cost
from mcuplan.kernels import offers
from mcuplan.kernels.kernel import Kernel, kernels_for
from mcuplan.targets import TARGETS
from tests.ops.signal_models import Streams
from tests.ops.weighted_models import Net
from tests.support import load

HEADING = """\
# The cycles of one unit of work on each core, as gcc -O2 compiles it. The units up to "instruction" are read from the
# cores' timings and gcc's code. benchmarks/prices.py measures the others, and writes this file.
"""
COLUMNS = {name: name for name in TARGETS if name.startswith("cortex") and not name.endswith("nodsp")}
COLUMNS |= {"cv32e40p": "rv32imc", "ibex": "rv32imc", "hazard3": "rv32imac", "lx106": "xtensa"}
"""For each column of the tables, the target on which it is measured."""
SHARED_UNITS = {"step", "load", "store", "loop", "instruction", "float_operation", "float_division", "library_call"}
RUNS = [*range(1, 9), 10, 12, 21, 30, 32, 48, 58, 101, 128]
"""In bytes."""
CALL_CYCLES = 10
"""What the trace counts for the call itself, which estimates add separately."""


def copies() -> Streams:
    net = Streams()
    for run in RUNS:
        # Two layers of each kind share its code, so that the compiler cannot build their sizes into it.
        for height, width in (4, 20), (4, 9), (12, 6), (7, 5):
            x, other = (net.stream((1, height, width, run), "int8", scale=1.0) for _ in range(2))
            net.add("TRANSPOSE", [x, [0, 2, 1, 3]], net.like(x, shape=(1, width, height, run)))
            net.add("CONCATENATION", [x, other], net.like(x, shape=(1, height, width, 2 * run)), axis=3)
            net.add("RESIZE_NEAREST_NEIGHBOR", [x, [height + 2, 9]], net.like(x, shape=(1, height + 2, 9, run)))
            net.add("GATHER", [x, [2, 0, 0, 1, 2]], net.like(x, shape=(1, height, 5, run)), axis=2)
            framed = (1, height + 2, width + 4, run)
            for kind, options in ("PAD", {}), ("MIRROR_PAD", {"mode": 0}):
                net.add(kind, [x, [[0, 0], [1, 1], [2, 2], [0, 0]]], net.like(x, shape=framed), **options)
            net.add("PAD", [x, [[0, 0], [0, 0], [0, 0], [0, run]]], net.like(x, shape=(1, height, width, 2 * run)))
            # The rows of a series are single runs, so these show what it takes to find a row.
            series = net.stream((1, 5 * height, 2 * run), "int8", scale=1.0)
            net.add("SLICE", [series, [0, 0, run], [1, 5 * height, run]], net.like(x, shape=(1, 5 * height, run)))
        net.add("FILL", [[10, 30 * run], net.stream((), "int8", scale=1.0)], net.like(x, shape=(10, 30 * run)))
        if run > 8:
            net.circular_buffer(net.stream((1, 1, 1, run), "int8", scale=1.0), 5)
        for shape in [(3, 5, 6), (3, 11, 4), (5, 4, 12), (14, 5, 6)] * (run <= 4):
            x = net.stream((*shape, run), "int8", scale=1.0)
            net.add("TRANSPOSE", [x, [2, 1, 0, 3]], net.like(x, shape=(*shape[::-1], run)))
    return net


def audio() -> Streams:
    net = Streams()
    for length in 128, 512:
        samples = net.stream((length,))
        net.window(samples, 12), net.window(samples, 12, range(4096))
        _, bits = net.auto_scale(samples)
        energies = net.energy(net.rfft(samples, length), 0, length // 2 + 1)
        channels = net.square_root(net.filter_bank(energies, length // 8), bits)
        net.filter_bank(net.stream((6,), "uint32"), length // 8)
        net.logarithm(net.control_gain(*net.subtract_noise(channels), 6), 3, 64)
        for type in "int32", "float32":
            net.rfft(net.stream((length,), type), length)
    return net


def images(type: str) -> Net:
    net = Net(type)
    kinds = ["MAX_POOL_2D", "AVERAGE_POOL_2D", *(["L2_POOL_2D"] if type == "float32" else [])]
    for channels in 2, 16:
        x = net.activations((1, 8, 8, channels))
        for kind, taps in itertools.product(kinds, [(1, 4), (2, 2), (4, 1), (5, 5), (8, 8)]):
            net.pool(kind, x, taps, (2, 2))
        for kind in kinds:
            net.pool(kind, net.activations((1, 2, 2, 8 * channels)), (2, 2))
        net.add("RESIZE_BILINEAR", [x, [12, 12]], net.like(x, shape=(1, 12, 12, channels)))
    return net


def preferring_plain_c(problem: KernelProblem, chip: Chip) -> list[Kernel[Any]]:
    """The units are those of plain C, which a tuned kernel would otherwise keep from being measured."""
    kernels = kernels_for(problem, chip)
    return [kernel for kernel in kernels if kernel.name == PLAIN_C] or kernels


def samples(target: str) -> Iterator[tuple[Counter[str], float]]:
    """The work and the cycles of each operator that counts only units of its own."""
    priced = Cost.on

    def remembering(cost: Cost, chip: Chip, rows: int = 1) -> Cost:
        done = priced(cost, chip, rows)
        if cost.work:
            works[id(done)] = done, Counter(cost.work)
        return done

    for net in copies(), audio(), *map(images, ("float32", "int8", "int16", "uint8")):
        works, given = {}, {"inputs": net.values} if isinstance(net, Streams) else {"samples": 1}
        with patch.object(Cost, "on", remembering), patch.object(offers, "kernels_for", preferring_plain_c):
            (result,) = mcuplan.verify(load(net), target=target, **given).targets
        assert result.passed, result.failures
        for traced in result.operators:
            layers = [each for each in result.plan.layers if each.operator and each.operator.origin[1] == traced.index]
            cost, work = works.get(id(layers[0].cost), (None, None)) if len(layers) == 1 else (None, None)
            if work and not work.keys() & SHARED_UNITS:
                yield work, traced.cycles - cost.per_call - CALL_CYCLES


def share_after_relu(target: str) -> float:
    """The cycles of a float layer whose input has passed a ReLU, as a share of those for an input without zeros."""
    net = Streams()
    x, weights = net.stream((4, 64), "float32"), net.random.normal(0, 1, (16, 64)).astype(np.float32)
    for input in x, net.add("RELU", [x], net.like(x)):
        net.add("FULLY_CONNECTED", [input, weights, None], net.tensor((4, 16)))
    (result,) = mcuplan.verify(load(net), target=target, inputs=net.values).targets
    dense, rectified = (each for each in sorted(result.operators, key=lambda each: each.index) if each.index)
    return rectified.cycles / dense.cycles


def refit(target: str, column: str) -> None:
    path = TARGETS[target].backend.module("timings").PRICES
    table = tomllib.loads(path.read_text())
    rows, position = table["cycles"], table["cores"].index(column)
    with patch.object(Chip, "core", column):
        found = list(samples(target))
    fitted = least_squares(found, [spent**-2 for _, spent in found], usual=5, pull=0.001)
    ratios = [sum(fitted[unit] * count for unit, count in work.items()) / spent for work, spent in found]
    spread = np.percentile(ratios, [0, 10, 50, 90, 100]).round(2)
    print(f"{column}: {len(found)} layers; estimated / traced, at 0, 10, 50, 90 and 100%: {spread}")
    for unit, cycles in fitted.items():
        rows[unit][position] = round(cycles, 2)
    lines = "".join(f'"{unit}" = {row}\n' for unit, row in rows.items())
    path.write_text(f"{HEADING}cores = {json.dumps(table['cores'])}\n\n[cycles]\n{lines}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--core", action="append", choices=COLUMNS, help="measure only this one; may be repeated")
    for column in parser.parse_args().core or COLUMNS:
        refit(COLUMNS[column], column)
        if column in ("cortex-m0plus", "cortex-m3"):
            print(f"{column}: a float layer takes {share_after_relu(column):.2f} of its time after a ReLU")


if __name__ == "__main__":
    main()
