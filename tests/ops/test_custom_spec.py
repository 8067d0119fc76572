"""Users' own operators: what `--custom-spec` gives them, and the shapes that `--custom` must not guess."""

from pathlib import Path

import numpy as np
import pytest

import mcuplan
from tests.builder import Builder
from tests.support import assert_matches_reference, load

SPEC = """\
[operators."Delay */"]
function = "run_delay"
init = "start_delay"
state_bytes = "4 * options.steps * inputs[0].count"
scratch_bytes = "outputs[0].bytes"
output_shapes = [[1, "inputs[0].shape[-1] + 2"]]

[operators."Delay */".options]
steps = "int"
first = { type = "float", default = 0.5 }
taps = { type = "int[]", default = [] }
label = { type = "string", default = "" }
"""
LABEL = 'a "b" \\ */ ??/'


def delays(**options):
    net = Builder()
    x = net.input((1, 3), "int8", 0.25, 2)
    operands = [x, net.constant([[1], [1]], "int8", [9, 2]), None]
    net.add("Delay */", operands, net.tensor(()), steps=1, **options)
    net.add("Delay */", operands, net.tensor(()), steps=2, first=3.0, taps=[4, -9], label=LABEL)
    return net


def saved(folder, text):
    (folder / "spec.toml").write_text(text)
    return folder / "spec.toml"


def test_state_scratch_init_shapes_quantisation_and_options(tmp_path):
    inputs = np.int8([[[6, 10, -2]], [[2, 3, 4]], [[0, 0, 0]]])
    real = (inputs[:, 0] - 2) * 0.25
    expected = [
        np.float32([[[*2 * row, 0, 0]] for row in [np.full(3, 0.5), *real[:2]]]),
        np.float32([[[*2 * row, -5, len(LABEL)]] for row in [np.full(3, 3), np.full(3, 3), real[0]]]),
    ]
    options = {"custom_spec": saved(tmp_path, SPEC), "link": [Path(__file__).with_name("custom_operators.c")]}
    plan = assert_matches_reference(
        delays(), inputs=[inputs], against=expected, target=["portable", "cortex-m0"], checked=True, **options
    )
    assert plan.state_bytes == 16 + 24
    failing = mcuplan.verify(load(delays(first=-1.0)), inputs=[inputs], against=expected, checked=False, **options)
    assert "ABORTED" in failing.targets[0].failures[0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('function = "run_delay"', "", "operator 'Delay ./': it needs a line like function"),
        ('"run_delay"', '"run(); x"', "x' is not a name that C allows"),
        ('"start_delay"', '"run_delay"', "run_delay is named twice"),
        ("state_bytes", "state_byte", "unknown key 'state_byte'; did you mean state_bytes"),
        ("4 * options", "4 * * options", "state_bytes: .* is neither a size nor an expression"),
        ("options.steps", "options.step", "state_bytes of 'Delay ./': .* cannot be worked out: .*'step'"),
        ("outputs[0].bytes", "outputs[1].bytes", "scratch_bytes of .* cannot be worked out"),
        ("outputs[0].bytes", "size", "'size' is undefined"),
        ("4 * options", "0.5 * options", "gives 1.5, and must give a whole number"),
        ("4 * options", "2 ** 40 * options", "above mcuplan's limit"),
        ("[[1,", "[[1], [1,", "there are 2, but the operator has 1 outputs"),
        ("output_shapes", "# ", "leaves the shape of its output 't2' open"),
        ('steps = "int"', 'steps = "integer"', "steps: unknown type 'integer'"),
        ('steps = "int"', 'steps = "string"', "option steps is 1, and must be text"),
        ('steps = "int"', 'steps = "int"\nrate = "int"', "its options lack rate"),
        ('steps = "int"', 'taps_count = "int"', "two options would be called taps_count"),
        ("default = 0.5", 'default = "half"', "first: .* must be a finite number"),
    ],
)
def test_a_bad_spec_is_refused(tmp_path, old, new, message):
    with pytest.raises(mcuplan.Error, match=message):
        mcuplan.plan(load(delays()), custom_spec=saved(tmp_path, SPEC.replace(old, new)))


def test_an_operator_is_bound_in_only_one_way(tmp_path):
    with pytest.raises(mcuplan.UsageError, match="both --custom and --custom-spec"):
        mcuplan.plan(load(delays()), custom_spec=saved(tmp_path, SPEC), custom={"Delay */": "f"})


def one(name, input_signature=None, **output):
    net = Builder()
    y = net.add(name, [net.input((1, 4), shape_signature=input_signature)], net.tensor(**output))
    return net, y


@pytest.mark.parametrize(
    ("input", "output", "input_shape"),
    [
        (None, {"shape": ()}, []),
        ((-1, 4), {"shape": (1, 1), "shape_signature": (-1, -1)}, []),
        (None, {"shape": (1, 4), "shape_signature": (-1, 4)}, []),
        ((-1, 4), {"shape": (1, 4), "shape_signature": (-1, 4)}, ["2,4"]),
    ],
)
def test_a_plain_function_is_refused_where_the_size_of_an_output_is_open(input, output, input_shape):
    with pytest.raises(mcuplan.UnsupportedModelError, match=r"could write past its end: .* --custom-spec"):
        mcuplan.plan(load(one("Mine", input, **output)[0]), custom={"Mine": "f"}, input_shape=input_shape)


def test_an_open_batch_and_a_true_scalar_need_no_spec():
    batched, _ = one("Mine", (-1, 4), shape=(1, 4), shape_signature=(-1, 4))
    scalar, y = one("Mine", shape=())
    y.table.hasRank = True
    assert [mcuplan.plan(load(net), custom={"Mine": "f"}).outputs[0].shape for net in (batched, scalar)] == [(1, 4), ()]


def test_a_function_that_replaces_a_built_in_operator_gets_its_shapes():
    net = Builder()
    operands = [net.input((1, 6, 4)), net.input((1, 6, 3)), np.ones((6, 4), np.float32)]
    options = dict.fromkeys(
        ["y_scale", "x_scale", "h_scale", "w_scale", "nms_score_threshold", "nms_iou_threshold"], 0.5
    )
    options |= {"max_detections": 5, "max_classes_per_detection": 1, "num_classes": 2}
    net.add("TFLite_Detection_PostProcess", operands, [net.tensor(()) for _ in range(4)], **options)
    plan = mcuplan.plan(load(net), custom={"TFLite_Detection_PostProcess": "f"})
    assert [tensor.shape for tensor in plan.outputs] == [(1, 5, 4), (1, 5), (1, 5), (1,)]
    assert plan.graph.operators[0].function == "f"


def test_an_operator_of_another_compiler_cannot_be_bound():
    name, custom = "ethos-u", {"ethos-u": "f"}
    with pytest.raises(mcuplan.UnsupportedModelError, match=r"cannot be bound .* before Vela"):
        mcuplan.plan(load(one(name, shape=(1, 4))[0]), custom=custom)
