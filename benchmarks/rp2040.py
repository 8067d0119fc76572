"""Holds the cycles that `verify` estimates for Cortex-M0+ against those of rp2040js, an independent emulator.

Both run the same program on the same sample. It needs node, with rp2040js on NODE_PATH.
rp2040js 1.4 stores LR in a PUSH for free, where Arm's manual charges a cycle for each register, so those are added.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

import mcuplan
from mcuplan.toolchain.tools import Tool, run

TARGET = "cortex-m0plus"
LARGEST_DIFFERENCE = 0.001


def both_counts(model: Path) -> tuple[int, int, int]:
    node = Tool("node", "install Node.js (Debian: nodejs npm)").require()
    with tempfile.TemporaryDirectory() as temporary:
        (result,) = mcuplan.verify(model, target=TARGET, samples=1, checked=False, keep=temporary).targets
        if not (result.passed and result.cycles):
            sys.exit("\n".join([*result.failures, *result.notes]))
        folder = Path(temporary, TARGET)
        symbols = run(["arm-none-eabi-nm", "plain.elf"], folder)
        marks = {edge: f"0x{address}" for address, edge in re.findall(r"(\w+) t count_cycles_(start|stop)", symbols)}
        (folder / "output.bin").unlink()
        script = Path(__file__).resolve().with_suffix(".cjs")
        cycles, pushes = map(int, run([node, script, "plain.elf", marks["start"], marks["stop"]], folder).split())
        if not (folder / "output.bin").read_bytes().endswith(result.outputs[-1].tobytes()):
            sys.exit(f"{model}: rp2040js computed other outputs than QEMU")
    return result.cycles, cycles, pushes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    print("| model | verify | rp2040js | pushes of LR | difference |\n|---|--:|--:|--:|--:|")
    differences = []
    for model in parser.parse_args().models:
        ours, theirs, pushes = both_counts(model)
        differences.append(ours / (theirs + pushes) - 1)
        print(f"| {model.stem} | {ours:,} | {theirs:,} | {pushes:,} | {differences[-1]:+.3%} |", flush=True)
    if max(map(abs, differences)) > LARGEST_DIFFERENCE:
        sys.exit(f"the counts differ by more than {LARGEST_DIFFERENCE:.1%}")


if __name__ == "__main__":
    main()
