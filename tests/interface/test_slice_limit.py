"""--max-slice is a limit: work is cut until it fits, or the model is refused. `verify` measures every slice."""

import re

import numpy as np
import pytest

import mcuplan
from mcuplan.estimates import figures_of
from tests.builder import Builder
from tests.kernels.layers import Layers
from tests.ops.detection_models import OPTIONS, Detections
from tests.ops.test_convolution import add_transposed
from tests.ops.test_convolution_3d import add_conv_3d
from tests.ops.test_dense import add_fully_connected
from tests.ops.weighted_models import Net
from tests.support import assert_matches_reference, load


def shortest_slice(model, **options):
    with pytest.raises(mcuplan.DoesNotFitError) as refusal:
        mcuplan.plan(load(model), max_slice=1, **options)
    return int(re.search(r"The least that would fit is --max-slice (\d+)", str(refusal.value))[1])


def wide_layers():
    """Each has rows that take several times 4,000 cycles."""
    net = Layers(5)
    image = net.convolution((1, 3, 60, 3), 8, (3, 3))
    net.binary("ADD", image, net.convolution(net.depthwise(image), 8))
    net.convolution((2, 4, 37, 5), 12, (2, 3), dilation=(2, 2))
    net.convolution((1, 2, 9, 40), 22, (3, 3), (2, 2))
    net.depthwise((1, 4, 50, 4), (3, 5), (2, 1), multiplier=2)
    net.depthwise((1, 3, 3, 256))
    net.pool("MAX_POOL_2D", (1, 5, 7, 96), (5, 5), (1, 2))
    net.pool("AVERAGE_POOL_2D", (1, 4, 200, 8), (2, 2), (2, 2))
    net.pool("AVERAGE_POOL_2D", (1, 2, 300, 16), (2, 300), (2, 300), "VALID")
    floats = net.input((1, 2, 120, 6))
    net.add("MUL", [floats, net.constant(np.arange(6.0), "float32")], net.like(floats))
    net.binary("MUL", (1, 2, 200, 8), (1, 1, 1, 8))
    net.add("SOFTMAX", [floats], net.like(floats), beta=1.0)
    net.add("SUM", [floats, [1, 2]], net.tensor((1, 6)))
    net.add("REDUCE_MAX", [floats, [3]], net.tensor((1, 2, 120)))
    return net


@pytest.mark.parametrize(
    ("target", "limit", "options"),
    [("cortex-m4", 4000, {"optimize": "ram"}), ("cortex-m0", 35_000, {}), ("cortex-m55", 4000, {})],
)
def test_long_rows_are_cut_into_slices_that_keep_the_limit(target, limit, options):
    plan = assert_matches_reference(wide_layers(), target=target, max_slice=limit, samples=2, cycles=True, **options)
    assert any(layer.kernel_name.startswith("patches") for layer in plan.layers)


def test_a_hybrid_layer_finds_its_range_in_parts():
    net = Net("hybrid")
    net.convolve(net.activations((1, 30, 8, 8)), (1, 1), 4)
    assert_matches_reference(net, against="litert", target="cortex-m4", max_slice=10_000, samples=2, cycles=True)


@pytest.mark.parametrize(
    ("options", "limit"), [({"target": "xtensa"}, 60_000), ({"chip": "esp32", "target": "xtensa"}, 20_000)]
)
def test_floats_keep_their_slices_on_xtensa_or_are_not_held_to_them(options, limit):
    """The stand-in has no FPU. The bare target is planned for that, and the ESP32 for its own."""
    net = Net("float32")
    net.convolve(net.activations((1, 6, 6, 4)), (1, 1), 4)
    (result,) = mcuplan.verify(load(net), max_slice=limit, samples=1, checked=False, **options).targets
    assert result.passed, result.failures
    assert (result.slice_cycles > limit) == ("chip" in options)


def test_a_loop_that_overflows_the_code_cache_keeps_its_slices():
    net = Net("int8")
    net.convolve(net.activations((1, 12, 8, 8)), (3, 3), 2)
    assert_matches_reference(net, target="cortex-m4", flash_wait_states=5, max_slice=20_000, samples=1, cycles=True)


def keeps_its_shortest_slice(net, **options):
    assert_matches_reference(net, max_slice=shortest_slice(net, **options), samples=1, cycles=True, **options)


def test_floats_in_software_that_overflow_the_code_cache_keep_the_shortest_slice():
    net = Net("float32")
    net.convolve(net.activations((1, 2, 2, 16)), (1, 1), 8)
    keeps_its_shortest_slice(net, target="xtensa", flash_wait_states=5)


def test_the_phase_with_the_most_taps_keeps_the_shortest_slice():
    net = Net("int8")
    add_transposed(net, (3, 20), (12, 20), (5, 3), (4, 1), "SAME")
    keeps_its_shortest_slice(net, target="cortex-m0")


def test_even_a_model_without_layers_needs_a_slice():
    net = Net("int8")
    net.add("RESHAPE", [x := net.activations((2, 3)), [6]], net.like(x, shape=(6,)))
    keeps_its_shortest_slice(net, target="rv32imc")


def test_the_phases_of_a_transposed_convolution_stay_whole_rows():
    net = Net("int8")
    add_transposed(net, (1, 45), (2, 90), (2, 2), (2, 2), "SAME")
    model = load(net)
    assert_matches_reference(model, target="cortex-m4", max_slice=shortest_slice(model, target="cortex-m4"))


def test_flash_does_not_grow_with_the_number_of_slices():
    net = Layers(1)
    image = net.convolution((1, 512, 512, 3), 8, (3, 3))
    net.binary("ADD", image, net.convolution(net.depthwise(image), 8))
    whole, sliced = (mcuplan.plan(load(net), target="cortex-m4", max_slice=limit) for limit in (None, 2000))
    assert figures_of(sliced).flash_bytes < 1.5 * figures_of(whole).flash_bytes


def worst_detections():
    """Scores rise, so each passes all before it in the queue. Nine boxes stand apart, and the rest lie on the last."""
    net, count = Detections(), 200
    places = np.minimum(np.arange(count)[::-1], 8).astype(np.float32)
    rising = np.linspace(0.5, 1, count, dtype=np.float32)
    anchors = net.constant(np.stack([places, places, 0 * places + 0.9, 0 * places + 0.9], axis=1))
    offsets = net.given(np.full((1, 1, count, 4), 0.01, np.float32))
    scores = net.given((rising[:, None] * [0.8, 0.9, 1]).astype(np.float32)[None, None])
    for is_regular in False, True:
        options = OPTIONS | {"num_classes": 3, "max_detections": 10, "use_regular_nms": is_regular}
        net.add(
            "TFLite_Detection_PostProcess", [offsets, scores, anchors], [net.tensor(()) for _ in range(4)], **options
        )
    corners = net.given(np.stack([places, places, places + 9, places + 9], axis=1)[None])
    inputs = [corners, ranked := net.given(rising[None]), 10, 0.9, 0.0]
    net.add("NON_MAX_SUPPRESSION_V4", inputs, [net.tensor((), "int32"), net.tensor((), "int32")])
    net.add(
        "NON_MAX_SUPPRESSION_V5", [*inputs, 0.5], [net.tensor((), "int32"), net.tensor(()), net.tensor((), "int32")]
    )
    net.add("TOPK_V2", [ranked, 50], [net.tensor(()), net.tensor((), "int32")])
    return net


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m4"])
def test_operators_that_rank_keep_the_shortest_slice_on_their_worst_input(target):
    net = worst_detections()
    net.check(against="litert", target=target, max_slice=shortest_slice(net, target=target), cycles=True)


def test_operators_that_rank_resume_anywhere():
    net = Detections(runs=6)
    net.post_process("uint8", max_classes_per_detection=2, ties=False)
    net.post_process("int8", use_regular_nms=True)
    net.suppression(sigma=0.5)
    net.suppression()
    net.top_k((2, 3, 170), "int8", 5)
    net.check(against="litert", max_slice=shortest_slice(net))


def resized_and_joined(channels):
    net = Net("int8")
    x = net.activations((1, 6, 6, channels))
    large = net.add("RESIZE_NEAREST_NEIGHBOR", [x, [9, 12]], net.like(x, shape=(1, 9, 12, channels)))
    net.add("CONCATENATION", [large, large], net.like(x, shape=(1, 9, 12, 2 * channels)), axis=3)
    return net


@pytest.mark.parametrize(
    ("channels", "options"),
    [
        (8, {"target": "cortex-m33", "aligned_access": True, "flash_wait_states": 5}),
        (19, {"target": "rv32imc"}),
        (6, {"target": "cortex-m33", "cc": "clang"}),
        (40, {"target": "cortex-m0", "import_inputs": [0], "import_outputs": [0]}),
        (40, {"target": "rv32imc", "stream_input": True, "memory_manager": "test"}),
    ],
)
def test_copies_that_go_byte_by_byte_keep_the_shortest_slice(channels, options):
    net, planning = resized_and_joined(channels), {name: value for name, value in options.items() if name != "cc"}
    assert_matches_reference(net, max_slice=shortest_slice(net, **planning), samples=1, cycles=True, **options)


def test_a_convolution_in_three_dimensions_with_one_channel_keeps_the_shortest_slice():
    net = Builder()
    add_conv_3d(net, net.input((1, 5, 2, 3, 1)), channels=2)
    limit = shortest_slice(net, target="cortex-m7")
    assert_matches_reference(net, against="litert", target="cortex-m7", max_slice=limit, samples=1, cycles=True)


@pytest.mark.parametrize("variant", ["int8", "int16", "float32"])
def test_a_deep_dense_layer_is_cut_along_its_inputs(variant):
    net = Net(variant)
    add_fully_connected(net, (1, 5003), 5003, 5)
    plan = assert_matches_reference(net, against="litert", target="cortex-m4", max_slice=8000, samples=2, cycles=True)
    assert len(plan.layers) > 5


def test_a_slice_that_cannot_be_met_is_refused_with_the_least_that_can():
    net = Layers(2)
    net.add("SOFTMAX", [x := net.input((1, 900))], net.like(x), beta=1.0)
    with pytest.raises(mcuplan.DoesNotFitError, match=r"slices of 2,000 cycles: SOFTMAX \(operator 0\) needs"):
        mcuplan.plan(load(net), target="cortex-m4", max_slice="20us", clock="100M")
    least = shortest_slice(net, target="cortex-m4")
    assert_matches_reference(net, target="cortex-m4", max_slice=least, samples=1, cycles=True)
