"""Holds the pipelines of the Cortex-M3 and M4 against cycles that were counted on real chips.

The counts and the builds of Embench are those of mimuw-distributed-systems-group/cmemu, whose checkout is the
argument. Each program runs under QEMU, traced as `verify` traces a model. It needs zstd, and PyPI's msgpack.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from mcuplan.options import Options
from mcuplan.toolchain import toolchain_for
from mcuplan.toolchain.tools import run
from mcuplan.verification.cycles import CycleCounter

LONGEST_RUN = 600_000_000
"""Programs of more cycles are left out, since tracing them takes too long."""
_CALL = bytes.fromhex("8847")
"""`blx r1`, with which each program calls its benchmark."""


class Silicon(NamedTuple):
    target: str
    machine: str
    flash_start: int
    settings: tuple[str, ...]
    """Those under which the chip comes closest to memory that never waits."""


CHIPS = {
    "stm32f100rbt6": Silicon("cortex-m3", "stm32vldiscovery", 0x08000000, ("'wbEn': True",)),
    "cc2652": Silicon("cortex-m4", "mps2-an386", 0, ("'wbEn': True", "'lbEn': True", "'cache_enabled': True")),
}


def traced_cycles(chip: Silicon, image: bytes, facts: dict[str, Any], folder: Path) -> int | None:
    """None if the program does not finish, as when it needs the chip's ROM or its peripherals."""
    toolchain = toolchain_for(chip.target)
    call = image.index(_CALL, facts["symbols"]["tested_code"] - chip.flash_start)
    reset = (facts["emulator_main_addr"] | 1).to_bytes(4, "little")  # This entry skips the chip's own start.
    (folder / "flash.bin").write_bytes(image[:4] + reset + image[8:])
    labels = {"$t": 0, "count_cycles_start_0": call, "count_cycles_stop_0": call + len(_CALL)}
    wrapping = ["-Ibinary", "-Oelf32-littlearm", "--rename-section=.data=.text,alloc,load,contents,code,readonly"]
    wrapping += [f"--add-symbol={name}=.text:{offset},local" for name, offset in labels.items()]
    run([toolchain.compiler.binutil("objcopy"), *wrapping, "flash.bin", "flash.o"], folder)
    run([toolchain.compiler.binutil("ld"), f"-Ttext={chip.flash_start:x}", "-e0", "flash.o", "-o", "flash.elf"], folder)
    counter = CycleCounter.of(Options(target=chip.target), toolchain.compiler, toolchain.runner)
    command = ["qemu-system-arm", "-M", chip.machine, "-display", "none", "-kernel", "flash.elf"]
    command += counter.prepare(folder / "flash.elf")
    # The program never exits, so QEMU is stopped once the count is there.
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as qemu:
        deadline = time.monotonic() + 60
        while not any(counter.read(folder)) and qemu.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)
        qemu.kill()
    return next(counter.read(folder), None)


def error_of(chip: Silicon, archive: Path) -> float | None:
    with tempfile.TemporaryDirectory() as name:
        run(["tar", "--zstd", "-xf", archive.resolve(), "-C", name])
        for dump in sorted(Path(name).rglob("*.dump")):
            facts = msgpack.unpackb(dump.read_bytes())
            if all(setting in facts["configuration_name"] for setting in ("-O3", *chip.settings)):
                (count,) = (each["content"] for each in facts["mem_dump"] if each["symbol_name"] == "cyccnt")
                measured = int.from_bytes(bytes(count), "little")
                image = dump.with_suffix(".flash").read_bytes()
                traced = measured <= LONGEST_RUN and traced_cycles(chip, image, facts, Path(name))
                return traced / measured - 1 if traced else None
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    tests = parser.parse_args().checkout / "cmemu-tests" / "tests"
    for name, chip in CHIPS.items():
        errors = []
        for archive in sorted(tests.glob(f"{name}/benchmarks/embench/*.tzst")):
            if (error := error_of(chip, archive)) is not None:
                errors.append(error)
                print(f"{name} {archive.stem}: {error:+.1%}", flush=True)
        median = statistics.median(map(abs, errors))
        print(
            f"{name}: {len(errors)} programs; median error {median:.1%}, from {min(errors):+.1%} to {max(errors):+.1%}"
        )


if __name__ == "__main__":
    main()
