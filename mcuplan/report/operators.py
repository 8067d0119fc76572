"""The table of supported operators, drawn from the code that compiles them."""

import tomllib
from pathlib import Path

from mcuplan.errors import UnsupportedModelError
from mcuplan.ir.conditions import conditions_of
from mcuplan.ops.registry import OPERATORS, Limit, Registration

NODE_TESTS = Path(__file__).with_name("node_tests.toml")
"""What becomes of ONNX's own tests, by operator. The test suite holds these counts to the truth."""


def operator_table() -> list[tuple[str, str, list[str]]]:
    """Each kind, its types, and the limits that mcuplan adds to the rules of the format."""
    return [(kind, ", ".join(definition.types), _limits(definition)) for kind, definition in sorted(OPERATORS.items())]


def _limits(definition: Registration) -> list[str]:
    return [
        limit.sentence
        for limit in conditions_of(definition.cls, Limit)
        if limit.error is UnsupportedModelError and set(limit.types or definition.types) & set(definition.types)
    ]


def markdown() -> str:
    rows = [f"| {kind} | {types} | {' '.join(limits)} |" for kind, types, limits in operator_table()]
    return "\n".join(["| operator | types | limits |", "|---|---|---|", *rows, "", *_onnx_table()])


def _onnx_table() -> list[str]:
    recorded = tomllib.loads(NODE_TESTS.read_text("utf-8"))
    cases: dict[str, list[int]] = recorded["cases"]
    passed, rounded, refused = (sum(column) for column in zip(*cases.values(), strict=True))
    rows = [f"| {name} | {' | '.join(map(str, row))} |" for name, row in cases.items() if any(row[:2])]
    return [
        "## ONNX",
        "",
        f"Of the {passed + rounded + refused:,} node tests of onnx {recorded['onnx']}, {passed:,} pass, "
        f"{rounded} differ only in rounding, {refused} are refused, and none is wrong.",
        "[ONNX](onnx.md#how-it-is-tested) explains these verdicts, and lists the other operators that are supported.",
        "",
        "| operator | pass | rounded | refused |",
        "|---|--:|--:|--:|",
        *rows,
        "",
        f"All tests of these are refused: {', '.join(name for name, row in cases.items() if not any(row[:2]))}.",
    ]
