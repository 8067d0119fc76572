"""Each of ONNX's own node tests passes or is refused, as the operator table says."""

import tomllib

import onnx
import pytest

from mcuplan.report.operators import NODE_TESTS
from tests.onnx.standard import cases_by_operator, counts

PARTS = 4


@pytest.mark.parametrize("part", range(PARTS))
def test_node_tests(part):
    recorded = tomllib.loads(NODE_TESTS.read_text("utf-8"))
    found = counts(list(cases_by_operator())[part::PARTS])
    if onnx.__version__ == recorded["onnx"]:  # Another version has other cases, of which none may be wrong either.
        assert found == {name: recorded["cases"].get(name) for name in found}, "run python -m tests.onnx.standard"
    assert sum(passed for passed, _, _ in found.values()) > 100
