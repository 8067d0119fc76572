"""The link between a layer and its C function, and the names in the generated code."""

import re

import numpy as np
import pytest

import mcuplan
from mcuplan.codegen import render
from mcuplan.errors import InvalidPlanError
from mcuplan.ir.arguments import Code, Constant, Read, RowCount, Scratch, Write
from mcuplan.ir.candidate import Candidate
from tests.builder import Builder
from tests.interface.programs import run_c
from tests.interface.test_generated_c import MEMORY
from tests.kernels.layers import Layers

TEMPLATE = """
{% macro scale(name) %}
/* Not the signature: {{ name }}(int8_t wrong). */
{{ kernel }} __attribute__((unused)) void {{ name }}(const float *restrict input, float output[], const int8_t count,
    float gain /* of all, (or none) */, const int16_t *const offsets, void *spare __attribute__((unused)))
{
    for (int i = 0; i < count; i++) output[i] = input[i] * gain + offsets[i];
}
{% endmacro %}
"""


@pytest.fixture
def source_with(tmp_path, monkeypatch):
    """Generates a model whose one operator calls the kernel above, with some arguments changed."""
    (tmp_path / "toy.c.j2").write_text(TEMPLATE)
    net = Builder()
    net.add("NEG", [net.input((2,))], net.tensor((2,)))

    def generate(changes=lambda op: {}, **fields):
        def lower(op, context):
            arguments = {
                "spare": Scratch(4),
                "offsets": Constant("offsets", np.int16([10, 20])),
                "gain": 3,
                "count": RowCount(2),
                "output": Write(op.output),
                "input": Read(op.input),
            } | changes(op)
            given = {name: value for name, value in arguments.items() if value is not None}
            yield Candidate(Code(f"{tmp_path}/toy.scale", name="times_gain"), given, **fields)

        path = net.save(tmp_path)
        monkeypatch.setattr(type(mcuplan.load(path).graphs[0].operators[0]), "lower", lower)
        mcuplan.compile(path, tmp_path)
        return (tmp_path / "net.c").read_text()

    return generate


def test_arguments_go_by_name_and_are_labelled(source_with, tmp_path):
    source = source_with()
    assert "/* count */ 2" in source and "/* Used by layer 0. */" in source and "net_times_gain(" in source
    run_c(tmp_path, MEMORY + """
    int main(void) {
        net_memory memory = {.arena = arena};
        memcpy(net_input_0(&memory), (float[]){1, 2}, 8);
        assert(net_run(&memory) == NET_OK && net_output_0(&memory)[0] == 13 && net_output_0(&memory)[1] == 26);
    }""")  # fmt: skip


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (lambda op: {"gain": None}, "gets no argument 'gain'"),
        (lambda op: {"bias": 1}, "has no parameter 'bias'"),
        (lambda op: {"count": 2.0}, "`int8_t count` cannot take 2.0"),
        (lambda op: {"count": RowCount(128)}, "`int8_t count` cannot take RowCount"),
        (lambda op: {"gain": Read(op.input)}, "`float gain` cannot take a Read"),
        (lambda op: {"spare": 0}, "spare` cannot take 0"),
        (lambda op: {"spare": Read(op.input)}, "spare` cannot take a Read"),
        (lambda op: {"offsets": Constant("offsets", np.int32([1]))}, "cannot take a Constant of int32"),
        (lambda op: {"offsets": Read(op.input)}, "offsets` cannot take a Read of float32"),
    ],
)
def test_a_wrong_argument_fails_at_generation(source_with, changes, message):
    with pytest.raises(InvalidPlanError, match=f"NEG.*net_times_gain.*{message}"):
        source_with(changes)


def test_a_layer_and_its_function_agree_on_a_status(source_with):
    with pytest.raises(InvalidPlanError, match="must return a status"):
        source_with(fallible=True)


def test_a_kernel_cannot_take_the_name_of_another_part_of_the_source(tmp_path):
    net = Builder()
    net.add("NEG", [net.input((2,))], net.tensor((2,)))
    plan = mcuplan.plan(net.save(tmp_path), max_slice=1000)
    plan.layers[0].kernel.name = "all_steps"
    assert "net_all_steps_for_layer_0(" in render(plan)["net.c"]


def test_no_pool_can_take_the_name_of_a_member_or_a_variable(tmp_path):
    net = Layers(0)
    net.convolution((1, 40, 6, 3), 4, (3, 3), (2, 2))
    path, options = net.save(tmp_path), {"stream_input": True, "max_slice": 10**6}

    def members(**more):
        header = render(mcuplan.plan(path, **options | more))["net.h"]
        struct = re.sub(r"/\*.*?\*/", "", header.partition("} net_memory;")[0].rpartition("typedef struct")[2])
        return set(re.findall(r"(\w+)(?:\)\(|[;\[])", struct))

    names = members(memory_manager="simple") | members(memory_manager="buddy")
    assert {"read_row", "free_lists", "input_fifo", "progress_"} <= names
    names |= {"row", "position", "load", "turns", "condition", "result", "status"}
    (tmp_path / "pools.toml").write_text("".join(f"[pools.{name}]\n" for name in sorted(names)))
    mcuplan.compile(path, tmp_path, pools=tmp_path / "pools.toml", **options)
    # These are the names that such pools have always had.
    run_c(tmp_path, """
    #include "net.h"
    int main(void) {
        net_memory memory = {.row_2 = 0, .step_2 = 0, .user_2 = 0, .arena = 0, .position = 0, .progress = 0};
        return net_init(&memory) != NET_ERROR_NULL;
    }""")  # fmt: skip
