"""Right code must pass, on every target and however it is given its memory."""

import re
import shlex
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import mcuplan
from mcuplan.targets import TARGETS
from mcuplan.toolchain.tools import Tool, run
from mcuplan.verification import known_answer
from tests.builder import Builder
from tests.interface.test_signatures import KEYS
from tests.interface.test_signatures import model as signatures  # noqa: F401 (a fixture)
from tests.support import assert_matches_reference, load
from tests.verify import models

POOLS = """
[pools.sram]
kind = "workspace"
inputs = [0]
[pools.dtcm]
kind = "workspace"
alignment = 16
tensors = ["second"]
is_internal = {internal}
{section}
[pools.qspi]
kind = "constant"
is_internal = {internal}
section = ".qspi"
"""


@pytest.mark.parametrize("target", TARGETS)
def test_every_target_boots_and_verifies(target):
    (result,) = mcuplan.verify(load(models.classifier()), target=target).targets
    assert (result.failures, result.reference) == ((), "tflm")
    assert not [note for note in result.notes if not note.startswith("QEMU has no")]
    assert (result.cycles is None) == (target == "portable")
    assert [operator.operator for operator in result.operators] == ["CONV_2D", "CONV_2D", "ADD", "FULLY_CONNECTED"]
    if target != "portable":
        assert result.flash_bytes > result.plan.constant_bytes > 40 * 288 // 2  # The dense weights fit in 4 bits.
        assert result.static_ram_bytes == 0
        assert sum(operator.instructions for operator in result.operators) == pytest.approx(result.instructions, 0.02)


@pytest.mark.parametrize(
    "options",
    [
        {"memory_manager": "simple", "self_test": True},
        {"memory_manager": "simple", "target": "portable"},
        {"memory_manager": "buddy"},
        {"memory_manager": "test"},
        {"stream_input": True, "optimize": "ram", "self_test": True},
        {"import_inputs": [0], "import_outputs": [0], "name": "glue"},
        {"preserve_inputs": True, "name": "trace"},
        {"outputs": ["second", "image", "second"]},
        {"cc": "clang", "cflags": ["-Os", "-mfloat-abi=soft"]},
        {"cc": "clang", "target": "rv32imc"},
        {"cc": "clang", "target": "portable"},
    ],
    ids=str,
)
def test_options(options):
    assert_matches_reference(models.classifier(), checked=True, **{"target": "cortex-m4"} | options)


@pytest.mark.parametrize("internal", [True, False])
def test_pools_lie_in_different_memories(tmp_path, internal):
    pools = tmp_path / "pools.toml"
    pools.write_text(POOLS.format(internal=str(internal).lower(), section='section = ".dtcm"' * internal))
    verification = mcuplan.verify(load(models.classifier()), target="cortex-m4", pools=pools, keep=tmp_path)
    assert verification.passed, verification
    assert verification.targets[0].static_ram_bytes == 0
    symbols = run([Tool("arm-none-eabi-nm", "").require(), tmp_path / "cortex-m4" / "plain.elf"])
    banks = re.findall(r"^(\w\w)\w+ \w (?:space_\d|net_pool_\w+_storage)$", symbols, re.MULTILINE)
    assert sorted(banks) == ["00", "20", "21"]


def test_the_kept_command_runs_again(tmp_path):
    folder = tmp_path / "with space"
    (result,) = mcuplan.verify(load(models.doubler()), target="cortex-m3", keep=folder, checked=False).targets
    output = folder / "cortex-m3" / "output.bin"
    output.unlink()
    subprocess.run(shlex.split(output.with_name("plain.command").read_text()), cwd=output.parent, check=True)
    assert output.read_bytes().endswith(result.outputs[0][-1].tobytes())


def test_feedback_carries_over_samples():
    net = Builder()
    total, x = (net.input((3,), "int8", 1.0, 5) for _ in range(2))
    net.add("ADD", [total, x], net.like(x))
    steps = np.full((4, 3), 5 + 2, np.int8)
    (result,) = mcuplan.verify(load(net), feedback=["0:0"], inputs=[steps], self_test=True).targets
    assert result.passed, result
    assert result.outputs[0][:, 0].tolist() == [7, 9, 11, 13]


def test_a_signature_picks_its_subgraph_in_the_reference_too():
    net = models.doubler("float32", None)
    other = net.subgraph()
    x = other.input((2, 3))
    other.signature("square", {"x": x}, {"y": other.add("MUL", [x, x], other.like(x))})
    for against in ("tflm", "litert"):
        assert_matches_reference(net, against=against, signature="square", target="cortex-m4", self_test=True)


def test_a_cut_hides_a_custom_operator_from_the_reference():
    assert_matches_reference(models.custom(), outputs=["doubled"], target="cortex-m3", checked=True)


def test_a_difference_inside_a_loop_is_blamed_on_the_loop():
    def loop(step):
        net = Builder()
        condition, body = net.subgraph(), net.subgraph()
        i, _ = condition.input((1,), "int32"), condition.input((4,))
        condition.add("LESS", [i, [3]], condition.tensor((1,), "bool"))
        i, x = body.input((1,), "int32"), body.input((4,))
        body.output(body.add("ADD", [i, [1]], body.like(i)), body.add("ADD", [x, [step]], body.like(x)))
        x = net.input((4,))
        results = [net.tensor((1,), "int32"), net.like(x)]
        net.add("WHILE", [[0], x], results, cond_subgraph_index=condition, body_subgraph_index=body)
        net.output(net.add("NEG", [results[1]], net.like(x)))
        return net

    assert_matches_reference(loop(1.0), target="cortex-m4", checked=True)
    wrong = replace(load(loop(2.0)), content=loop(1.0).build())
    assert mcuplan.verify(wrong, target="cortex-m4").targets[0].difference.operator == "WHILE (operator 0)"


@pytest.mark.parametrize("net", [models.doubler(), models.doubler("float32", None)], ids=["int8", "float32"])
def test_the_self_test_notices_a_wrong_answer(monkeypatch, net):
    answer = known_answer.known_answer(mcuplan.plan(load(net)))
    answer.outputs[0].values[-1, -1] //= 3
    monkeypatch.setattr(known_answer, "known_answer", lambda plan: answer)
    (result,) = mcuplan.verify(load(net), target="cortex-m4", self_test=True, checked=False).targets
    assert "the self-test returned NET_ERROR_MISMATCH" in result.failures[0]


@pytest.mark.parametrize("options", [{"against": "litert", "preserve_inputs": True}, {"memory_manager": "simple"}])
def test_several_signatures_take_turns_on_one_state(signatures, options):  # noqa: F811
    (result,) = mcuplan.verify(signatures, signature=KEYS, target="cortex-m4", samples=3, **options).targets
    assert result.passed, result
    _, errors, before, after = result.outputs
    assert np.allclose(after, before + errors) and np.array_equal(before[1:], after[:-1])
    assert all(each.cycles for each in result.operators if each.operator == "FULLY_CONNECTED")


@pytest.mark.parametrize(
    "options",
    [
        {"stream_input": True, "import_inputs": [1], "feedback": ["0:2"], "self_test": True},
        {"stream_input": True, "preserve_inputs": True, "import_outputs": [0], "max_slice": 2000},
    ],
    ids=str,
)
def test_signatures_go_with_the_options_for_ports(options):
    net = Builder()
    for graph, key, rows in [(net, "add", 8), (net.subgraph(), "add_more", 12)]:
        x, y, z = (graph.input((1, rows, 3, channels), "int8", 0.05) for channels in (2, 4, 4))
        difference = graph.add("SUB", [models.convolution(graph, x, rows), y], graph.like(y))
        total = graph.add("ADD", [difference, z], graph.like(z))
        graph.signature(key, {"x": x, "y": y, "z": z}, {"total": total})
    assert_matches_reference(net, signature=["add", "add_more"], target="cortex-m4", checked=True, **options)


def test_a_fault_in_a_later_signature_is_found(signatures):  # noqa: F811
    model = load(signatures)
    wrong = [replace(each, kind="ADD") if each.kind == "SUB" else each for each in model.graphs[1].operators]
    graphs = (model.graphs[0], replace(model.graphs[1], operators=tuple(wrong)), *model.graphs[2:])
    (result,) = mcuplan.verify(replace(model, graphs=graphs), signature=KEYS, target="cortex-m4", samples=2).targets
    assert "of subgraph 1" in result.difference.operator


def test_the_reference_takes_the_input_shape():
    net = Builder()
    x = net.input((1, 1, 4), shape_signature=(1, -1, 4))
    net.add("TANH", [x], net.tensor((1, 1, 4), shape_signature=(1, -1, 4)))
    plan = assert_matches_reference(net, input_shape=["1,9,4"], target="cortex-m4", checked=True, self_test=True)
    assert plan.outputs[0].shape == (1, 9, 4)
