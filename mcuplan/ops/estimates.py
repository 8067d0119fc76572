"""A rough cost for an operator whose only kernel is its own plain C."""

from mcuplan.ir.candidate import Context, Cost
from mcuplan.targets import Feature, InstructionSet

_CYCLES_PER_INSTRUCTION = 1.4
"""The average in a short loop, which has loads and a taken branch."""
_THUMB1_GROWTH = 2
"""How many more instructions the same C takes with eight registers and no long multiplication."""
_SOFT_FLOAT_INSTRUCTIONS = 40


def plain_cost(context: Context, instructions: float, code_bytes: int, *, floats: float = 0, rows: int = 1) -> Cost:
    """`instructions` is the whole layer's count of integer ones on a Cortex-M4, and `floats` its float operations."""
    instructions += floats * (1 if context.chip.has(Feature.FPU) else _SOFT_FLOAT_INSTRUCTIONS)
    growth = _THUMB1_GROWTH if context.target.instruction_set is InstructionSet.THUMB1 else 1
    return Cost(per_row=instructions * growth * _CYCLES_PER_INSTRUCTION / rows, code_bytes=code_bytes)
