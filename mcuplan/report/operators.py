"""The table of supported operators, drawn from the code that compiles them."""

from mcuplan.errors import UnsupportedModelError
from mcuplan.ir.conditions import conditions_of
from mcuplan.ops.registry import OPERATORS, Definition, Limit


def operator_table() -> list[tuple[str, str, list[str]]]:
    """Each kind, its types, and the limits that mcuplan adds to the rules of the format."""
    return [(kind, ", ".join(definition.types), _limits(definition)) for kind, definition in sorted(OPERATORS.items())]


def _limits(definition: Definition) -> list[str]:
    return [
        limit.sentence
        for limit in conditions_of(definition.cls, Limit)
        if limit.error is UnsupportedModelError and set(limit.types or definition.types) & set(definition.types)
    ]


def markdown() -> str:
    rows = [f"| {kind} | {types} | {' '.join(limits)} |" for kind, types, limits in operator_table()]
    return "\n".join(["| operator | types | limits |", "|---|---|---|", *rows])
