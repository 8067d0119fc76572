"""How far a layer's estimate is trusted when it must keep to a time slice."""

from dataclasses import is_dataclass

from mcuplan.chips.chip import MARGIN_OF_C
from mcuplan.ir.arguments import Code


def margin_of(kernel: Code) -> float:
    """The factor by which its cycles count. Assembly is timed instruction by instruction, so it counts as it is."""
    return 1 if _has_assembly(kernel) else MARGIN_OF_C


def _has_assembly(part: object) -> bool:
    """A driver's parameters hold its microkernels, directly or inside tuples and records."""
    if isinstance(part, Code):
        return part.macro == "assembly.function" or any(map(_has_assembly, part.parameters.values()))
    if is_dataclass(part):
        return any(map(_has_assembly, vars(part).values()))
    return isinstance(part, tuple) and any(map(_has_assembly, part))
