"""Holds generated code against a reference.

    @covers("ADD SUB", "int8 int16")
    def test_sums():
        net = Builder()
        ...
        plan = assert_matches_reference(net, target=["portable", "cortex-m4"], optimize="ram")

`covers` declares every pair of those operators and types; for one case, use `pytest.param(..., marks=covers(...))`.
The test fails unless each pair was in a plan that it compared, and test_coverage.py fails for a pair that no test
declares.
"""

import tempfile
from pathlib import Path

import pytest

import mcuplan
from mcuplan.formats.tflite.custom import built_in
from mcuplan.ir.candidate import Lowerable
from mcuplan.ir.graph import Model
from mcuplan.ops.registry import OPERATORS
from tests.builder import Builder

compared = set()
"""The (kind, type) pairs that the running test has compared so far."""


def covers(kinds, types):
    kinds, types = (names.split() if isinstance(names, str) else list(names) for names in (kinds, types))
    return pytest.mark.covers([(kind, type) for kind in kinds for type in types])


def load(model):
    """From a Builder, a file's bytes or a path."""
    if not isinstance(model, Builder | bytes):
        return model if isinstance(model, Model) else mcuplan.load(model)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "net.tflite")
        path.write_bytes(model.build() if isinstance(model, Builder) else model)
        return mcuplan.load(path)


def assert_matches_reference(model, *, against="tflm", checked=False, **options):
    """Returns the plan of the first target. The options are those of `mcuplan.verify`.

    `against` is "tflm" or "litert", which also sets the rounding, or the expected outputs for `inputs`. No other
    reference may stand in for it. Only outputs are compared, in one build, unless `checked` asks for the checked
    build too, which compares every operator.
    """
    model = load(model)
    options.setdefault("cycles", False)
    if isinstance(against, str):
        options.setdefault("rounding", against)
    verification = mcuplan.verify(model, against=against, checked=checked, **options)
    for result in verification.targets:
        assert result.reference == against or not isinstance(against, str) or not result.plan, result.notes
        if not result.passed and not checked:
            closer = mcuplan.verify(model, against=against, **options | {"target": result.target})
            pytest.fail("\n".join([f"on {result.target}:", *result.failures, *closer.targets[0].failures]))
        assert result.passed, "\n".join([f"on {result.target}:", *result.failures])
        compared.update(_pairs(result.plan))
    return verification.targets[0].plan


def _pairs(plan):
    # Operators without a kernel, and those on float16 weights, never reach a plan: passes fold or replace them.
    operators = plan.model.graphs[plan.signature.subgraph].walk()
    decoding = (built_in(each) if getattr(each, "name", "") == "TFLM_DECODE" else each for each in operators)
    in_file = [each for each in decoding if each.kind in OPERATORS]
    replaced = [each for each in in_file if not isinstance(each, Lowerable) or each.variant == "float16"]
    return {(operator.kind, operator.variant) for operator in (*plan.graph.walk(), *replaced)}
