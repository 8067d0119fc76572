"""The estimates for a RISC-V core, against its RTL. `make check-cycles` has both cores and larger models."""

import pytest

import mcuplan
from benchmarks.rtl import build_simulator, true_cycles
from mcuplan.estimates import figures_of
from tests.interface.programs import DIGITS


def test_ibex_takes_the_estimated_cycles(tmp_path):
    cycles = true_cycles(DIGITS, "ibex", build_simulator("ibex", tmp_path, optimization="-O0"))
    (result,) = mcuplan.verify(DIGITS, chip="ibex", samples=1, checked=False).targets
    assert result.cycles == pytest.approx(cycles, rel=0.01)
    assert figures_of(result.plan).cycles == pytest.approx(cycles, rel=0.15)
