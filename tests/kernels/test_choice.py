"""Kernels are chosen by cost, and both a kernel and a target can come from outside the package."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import mcuplan
from mcuplan.ir.arguments import Code, Read, RowCount, Scratch, Write
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.problems import Pooling
from mcuplan.ir.program import Choice
from mcuplan.kernels import import_shared_kernels, kernel
from mcuplan.kernels.kernel import Kernel, only_if
from mcuplan.targets import TARGETS
from tests.builder import Builder
from tests.kernels.layers import Layers
from tests.support import assert_matches_reference, load

MODELS = Path(__file__).parents[2] / "examples" / "models"
TEMPLATE = """
{% macro pairs(name) %}
{{ kernel }} void {{ name }}(const float *input, float *output, int32_t count, void *scratch)
{
    (void)scratch;
    for (int32_t i = 0; i < count; i++) {
        output[i] = input[2 * i] > input[2 * i + 1] ? input[2 * i] : input[2 * i + 1];
    }
}
{% endmacro %}
"""


@pytest.fixture
def add_toys(tmp_path, monkeypatch):
    """Adds the target "toy", and a kernel for it that offers a candidate for each (cycles, scratch) that is given."""
    (tmp_path / "toy.c.j2").write_text(TEMPLATE)
    monkeypatch.setitem(TARGETS, "toy", replace(TARGETS["cortex-m3"], name="toy", recognised_by=None))

    def add(*offers):
        class MaximumOfPairs(Kernel):
            name = "toy pairs"
            solves = Pooling

            def applies(self):
                return self.chip.target.name == "toy"

            @only_if
            def takes_pairs(self):
                """The window is two neighbouring values."""
                return (self.problem.geometry.y.taps, self.problem.geometry.x.taps) == (1, 2)

            def candidates(self):
                input, output, geometry = self.problem.input, self.problem.output, self.problem.geometry
                operands = {"input": Read(input, "rows"), "output": Write(output, "rows")}
                for cycles, scratch in offers:
                    arguments = {**operands, "count": RowCount(geometry.x.output), "scratch": Scratch(scratch)}
                    code = Code(f"{tmp_path}/toy.pairs")
                    yield Candidate(code, arguments, geometry.y.output, cost=Cost(per_row=cycles))

        import_shared_kernels()  # Or they would register in the copy, and be lost with it.
        monkeypatch.setattr(kernel, "KERNELS", [*kernel.KERNELS, MaximumOfPairs])

    return add


def pooled(width=2):
    net = Builder()
    x = net.input((1, 20, 12, 1), "float32")
    window = {"filter_height": 1, "filter_width": width, "stride_h": 1, "stride_w": width, "padding": "VALID"}
    net.add("MAX_POOL_2D", [x], net.like(x, shape=(1, 20, 12 // width, 1)), **window)
    return load(net)


def test_a_kernel_from_outside_wins_because_it_is_cheaper(add_toys):
    add_toys((60, 4))
    (layer,) = assert_matches_reference(pooled(), target="toy").layers
    assert layer.kernel_name == "toy pairs"
    assert mcuplan.plan(pooled(), target="cortex-m3").layers[0].kernel_name == "scalar pooling"


def test_the_same_kernel_loses_if_it_is_dearer(add_toys):
    add_toys((60_000, 4))
    assert mcuplan.plan(pooled(), target="toy").layers[0].kernel_name == "scalar pooling"


def test_scratch_is_traded_for_time_within_the_limit(add_toys):
    add_toys((100, 4), (70, 4000))

    def scratch(**options):
        return mcuplan.plan(pooled(), target="toy", **options).layers[0].scratches[0].bytes

    assert [scratch(), scratch(optimize="ram"), scratch(ram_limit="4K"), scratch(ram_limit="8K")] == [4, 4, 4, 4000]


def test_the_report_says_why_a_layer_fell_back(add_toys, tmp_path):
    add_toys((60, 4))
    mcuplan.compile(pooled(width=3), tmp_path, name="net", target="toy")
    (layer,) = json.loads((tmp_path / "net.json").read_text())["layers"]
    assert layer["kernel"] == "scalar pooling"
    assert "The window is two neighbouring values" in json.dumps(layer)


def test_only_the_chosen_candidate_is_packed():
    net = Layers(seed=0)
    net.convolution((1, 6, 9, 8), 16, (3, 3))
    plan = mcuplan.plan(load(net), target="cortex-m4", flash_wait_states=5)
    (offered,) = (item for item in plan.schedule.program.lowering.items if isinstance(item, Choice))
    tuned = [each for each in offered.candidates if each.kernel_name != "plain C"]
    assert len(tuned) > 2
    assert sum("data" in vars(each.arguments["weights"]) for each in tuned) == 1


# Instruction counts are exact, so these budgets are only a few percent above what the tuned kernels take.
BUDGETS = {
    "digits": {
        "cortex-m0": 420_000,
        "cortex-m3": 186_000,
        "cortex-m4": 113_000,
        "cortex-m55": 30_000,
        "rv32imc": 266_000,
    },
    "redraw": {"cortex-m0": 42_500, "cortex-m3": 21_200, "cortex-m4": 9_100, "cortex-m55": 1_750, "rv32imc": 28_300},
}


@pytest.mark.parametrize("name", BUDGETS)
def test_the_examples_keep_their_instruction_budgets(name):
    verification = mcuplan.verify(
        MODELS / f"{name}.tflite", target=list(BUDGETS[name]), checked=False, cycles=False, samples=2
    )
    for result in verification.targets:
        assert result.passed
        assert result.instructions <= BUDGETS[name][result.target], result.target
