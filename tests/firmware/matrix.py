"""Verifies every kernel under each compiler and set of flags, with SysTick firing on Cortex-M.

    python -m tests.firmware.matrix [WORD ...]

runs the cases that have all the words, such as `cortex-m4 clang`. CLANG in the environment names another clang.
The cases called `gcc-14` need the programs that scripts/newer-tools.sh unpacks: gcc 14 and QEMU 10. NEWER_TOOLS names
their folder, which is build/newer-tools by default.
"""

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import mcuplan
from mcuplan.targets import TARGETS
from tests.firmware.every_kernel import litert_kernels, tflm_kernels
from tests.kernels.winograd_layers import AMPLE, paying
from tests.passes.test_hopping import unpadded_series
from tests.support import load

# One target for each family of kernels.
THUMB2 = ("cortex-m3", "cortex-m4", "cortex-m55")
ARM = ("cortex-m0", *THUMB2)
CROSS = (*ARM, "rv32imafc")
ALL = ("portable", *CROSS)
BOTH = ("gcc", "clang")


@dataclass(frozen=True)
class Build:
    cflags: str
    targets: tuple = ALL
    compilers: tuple = BOTH
    options: dict = field(default_factory=dict)


BUILDS = {
    "default": Build("", tuple(TARGETS)),
    "debug": Build("-O0 -std=c99 -Wpedantic -fno-omit-frame-pointer"),
    "small": Build("-Os -ffreestanding -fsigned-char -fno-short-enums -fno-strict-aliasing"),
    "least-flash": Build("-Os -fstack-protector-all", CROSS, options={"optimize": "size"}),
    "fast": Build("-Ofast -flto -ffp-contract=fast -funsigned-char -fshort-enums", compilers=("gcc",)),
    "unrolled": Build("-O3 -funroll-loops -funsigned-char -fshort-enums", compilers=("clang",)),
    "instrumented": Build("-Og -fstack-protector-all -finstrument-functions --coverage", CROSS, ("gcc",)),
    "canaries": Build("-O1 -fstack-protector-all -finstrument-functions", CROSS, ("clang",)),
    "soft-float": Build("-mfloat-abi=soft", ("cortex-m4",)),
    "integer-helium": Build("-mcpu=cortex-m55+nomve.fp", ("cortex-m55",)),
    "static-base": Build("-fPIC -msingle-pic-base -mno-pic-data-is-text-relative", ARM, ("gcc",), {"reserve_r9": True}),
    "rwpi": Build("-frwpi", ARM, ("clang",), {"reserve_r9": True}),
    "restricted": Build(
        "-Wpedantic -ffixed-r9 -mno-unaligned-access", THUMB2, BOTH, {"reserve_r9": True, "aligned_access": True}
    ),
}
CASES = [
    (target, compiler, name)
    for name, build in BUILDS.items()
    for target in build.targets
    for compiler in build.compilers
    if (target, compiler) != ("xtensa", "clang")  # Clang's back end for it does not work.
]
CASES += [
    (target, "gcc-14", name)
    for target, compiler, name in CASES
    if compiler == "gcc" and target not in ("portable", "xtensa") and name in ("default", "small", "fast", "restricted")
]
NEWER_TOOLS = Path(os.environ.get("NEWER_TOOLS", "build/newer-tools"), "bin").absolute()


def verified(model, rounding, target, compiler, name, **options):
    """The result of one case. Its `failures` is empty if it passed."""
    build = BUILDS[name]
    cc = os.environ.get("CLANG", "clang") if compiler == "clang" else None
    cflags = [*build.cflags.split(), "-DPLATFORM_INTERRUPTS"]
    settings = {"cc": cc, "cflags": cflags, "checked": False, "samples": 2}
    path = os.environ["PATH"]
    if compiler == "gcc-14":
        assert NEWER_TOOLS.is_dir(), f"{NEWER_TOOLS} is missing: run scripts/newer-tools.sh {NEWER_TOOLS.parent}"
        path, settings = f"{NEWER_TOOLS}{os.pathsep}{path}", settings | {"max_cycles": 10**12}  # The plugin must load.
    with mock.patch.dict(os.environ, PATH=path):
        return mcuplan.verify(model, target=target, rounding=rounding, **settings | build.options | options).targets[0]


def main():
    failed = 0
    models = [(load(tflm_kernels()), "tflm", {}), (load(litert_kernels()), "litert", {})]
    models += [(load(paying()), "tflm", AMPLE | {"optimize": "speed"}), (load(unpadded_series()), "tflm", {"hop": 1})]
    cases = [case for case in CASES if all(word in case for word in sys.argv[1:])]
    for case in cases:
        results = [verified(model, rounding, *case, **options) for model, rounding, options in models]
        failures = [each for result in results for each in result.failures]
        print(*case, "FAILED" if failures else "passed", *failures, flush=True)
        failed += bool(failures)
    print(f"{len(cases) - failed} of {len(cases)} passed")
    sys.exit(bool(failed) or not cases)


if __name__ == "__main__":
    main()
