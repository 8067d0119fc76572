"""Finds the target and the options that suit a C compiler's command line."""

import re
import shlex
import subprocess
from collections.abc import Sequence

from mcuplan.errors import UsageError
from mcuplan.targets import ARCHITECTURES, TARGETS

_RESTRICTIONS = [
    (f"--{option.replace('_', '-')}", restriction)
    for architecture in ARCHITECTURES.values()
    for option, restriction in architecture.restrictions.items()
]


def detect(compiler: Sequence[str]) -> tuple[str, list[str]]:
    """The best target for what this gcc or clang command builds, and the options that its flags call for."""
    guards = {f"guard {name}": target.guard for name, target in TARGETS.items() if target.guard}
    marks = {f"mark {name}": target.recognised_by for name, target in TARGETS.items() if target.recognised_by}
    needs = {f"need {index}": restriction.condition for index, (_, restriction) in enumerate(_RESTRICTIONS)}
    holding = _conditions_that_hold(compiler, guards | marks | needs)

    # Predefined macros do not tell a Cortex-M7 from an M4, but -mcpu does. The M33 has two targets.
    cpus = [flag.removeprefix("-mcpu=").partition("+")[0] for flag in compiler if flag.startswith("-mcpu=")]
    named = [name for name in TARGETS if cpus and f"{name}-".startswith(f"{cpus[-1]}-") and f"guard {name}" in holding]
    recognised = [name for name in TARGETS if f"mark {name}" in holding]
    options = [
        option
        for key, (option, restriction) in zip(needs, _RESTRICTIONS, strict=True)
        if key in holding or any(re.fullmatch(restriction.flags, flag) for flag in compiler)
    ]
    return (named or recognised or ["portable"])[0], options


def _conditions_that_hold(compiler: Sequence[str], conditions: dict[str, str]) -> set[str]:
    """The keys of those that the compiler's own preprocessor finds true."""
    questions = "".join(f'#if {condition}\n"{key}"\n#endif\n' for key, condition in conditions.items())
    done = subprocess.run([*compiler, "-w", "-E", "-xc", "-"], input=questions, capture_output=True, text=True)
    if done.returncode:
        raise UsageError(f"the compiler refused its own flags: {shlex.join(compiler)}\n{done.stderr.strip()}")
    return {key for key in conditions if f'"{key}"' in done.stdout}
