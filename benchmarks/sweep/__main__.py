"""Ranks the cases by their cycles over their floor. Every figure is from a run that passed `verify`.

The cases of one type run side by side in one model, which `verify` traces operator by operator.
"""

import argparse
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

import mcuplan
from benchmarks.sweep.cases import CASES, TYPES, Case, layers_of, model_of
from benchmarks.sweep.floors import CORES
from mcuplan.estimates.cycles import estimate_cycles
from tests.support import load

LIMIT = 3
"""A case that takes more than so many times its floor is a slow corner."""
CASES_IN_A_MODEL = 24
"""More would not fit the memory of the emulated boards."""


class Result(NamedTuple):
    ratio: float
    target: str
    family: str
    title: str
    cycles: int
    estimate: float
    """That of `plan`."""
    kernel: str


def measure(cases: Sequence[Case], type: str, targets: Sequence[str]) -> Iterator[Result]:
    net, works = model_of(cases, type)
    for result in mcuplan.verify(load(net), target=targets, optimize="speed", samples=1).targets:
        if not result.passed:
            raise SystemExit(f"{type} on {result.target}: {result.failures[0]}")
        estimates = estimate_cycles(result.plan, result.plan.options).by_layer
        for index, (case, work) in enumerate(zip(cases, works, strict=True)):
            cycles = sum(each.cycles for each in result.operators if each.index == index)
            layers = layers_of(result.plan, index)
            ratio = cycles / CORES[result.target].floor(work, np.dtype(type).itemsize)
            estimate, kernel = sum(estimates[each] for each in layers), ", ".join(dict.fromkeys(layers.values()))
            yield Result(ratio, result.target, case.family, case.title(type), cycles, estimate, kernel)


def sweep(pattern: str, targets: Sequence[str]) -> Iterator[Result]:
    for type in TYPES:
        able = [each for each in targets if CORES[each].takes(type)]
        cases = [each for each in CASES if type in each.types and re.search(pattern, each.title(type))]
        for first in range(0, len(cases) if able else 0, CASES_IN_A_MODEL):
            yield from measure(cases[first : first + CASES_IN_A_MODEL], type, able)


def print_ranking(results: Sequence[Result]) -> None:
    print("over floor    cycles  plan's error")
    for each in sorted(results, reverse=True):
        figures = f"{each.ratio:10.2f} {each.cycles:9,} {each.estimate / each.cycles - 1:+5.0%}"
        print(f"{figures}  {each.target:10} {each.title}: {each.kernel}")


def print_summary(results: Sequence[Result], targets: Sequence[str]) -> None:
    """Each cell has the median, the largest ratio, and how many cases are over the limit."""
    ratios = defaultdict(lambda: defaultdict(list))
    for each in results:
        ratios[each.family][each.target].append(each.ratio)

    def cell(values: Sequence[float]) -> str:
        slow = sum(each > LIMIT for each in values)
        return f"{statistics.median(values):.1f}, {max(values):.1f} ({slow} of {len(values)})" if values else ""

    print(f"\n| family | {' | '.join(targets)} |\n|---|{'--:|' * len(targets)}")
    for family, by_target in ratios.items():
        print(f"| {family} | {' | '.join(cell(by_target[target]) for target in targets)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help='a regular expression, such as "int16 (pool|depthwise)"')
    parser.add_argument("--target", action="append", choices=CORES, help="only this one; may be repeated")
    arguments = parser.parse_args()
    targets = arguments.target or list(CORES)
    results = list(sweep(arguments.pattern, targets))
    print_ranking(results)
    print_summary(results, targets)


if __name__ == "__main__":
    main()
