"""Holds the cycles that `plan` estimates and those that `verify` traces against the RTL of two RISC-V cores."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import mcuplan
from benchmarks.rtl import CORES, build_simulator, true_cycles
from mcuplan.estimates import figures_of

LARGEST_ERROR, MEDIAN_ERROR = 0.15, 0.05


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    models, errors = parser.parse_args().models, []
    print("| core | model | RTL | verify | plan |\n|---|---|--:|--:|--:|")
    for core in CORES:
        with tempfile.TemporaryDirectory() as folder:
            simulator = build_simulator(core, Path(folder))
            for model in models:
                cycles = true_cycles(model, core, simulator)
                (result,) = mcuplan.verify(model, chip=core, samples=1, checked=False).targets
                traced, planned = (each / cycles - 1 for each in (result.cycles, figures_of(result.plan).cycles))
                errors.append(abs(planned))
                print(f"| {core} | {model.stem} | {cycles:,} | {traced:+.1%} | {planned:+.1%} |", flush=True)
    if max(errors) > LARGEST_ERROR or statistics.median(errors) > MEDIAN_ERROR:
        sys.exit(f"an estimate is off by more than {LARGEST_ERROR:.0%}, or half of them by over {MEDIAN_ERROR:.0%}")


if __name__ == "__main__":
    main()
