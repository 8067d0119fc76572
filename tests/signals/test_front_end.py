"""--front-end: one run takes a block of samples, and gives what the two models give one after the other."""

import json
from pathlib import Path

import numpy as np
import pytest

import mcuplan
from mcuplan.report.data import describe
from mcuplan.report.load import load_in_words
from mcuplan.verification import verifying
from mcuplan.verification.front_end import converted_rows
from tests.builder import Builder
from tests.interface.programs import run_c
from tests.kernels.layers import Layers
from tests.support import assert_matches_reference, load

EXAMPLES = Path(__file__).parents[2] / "examples" / "models"
FRAMES = {"rate": 8000, "window": 100, "step": 60, "bands": 6}


@pytest.fixture(scope="module")
def front(tmp_path_factory):
    """Its first whole frame is that of the second run."""
    mcuplan.features(path := tmp_path_factory.mktemp("front") / "front.tflite", **FRAMES)
    return path


def spotter(shape=(1, 9, 6, 1)):
    net = Layers(3)
    x = net.convolution(net.input(shape, "int8", 0.05, 0), 4, (3, 3), (2, 1))
    size = int(np.prod(x.shape))
    net.output(net.fully_connected(net.add("RESHAPE", [x, [1, size]], net.like(x, shape=(1, size))), 3))
    return net


def showing(shape, type="float32", **grid):
    """A model whose output is its window."""
    net = Builder()
    window, size = net.input(shape, type, **grid), int(np.prod(shape))
    net.output(net.add("RESHAPE", [window, [size]], net.like(window, shape=(size,))))
    return load(net)


def test_the_joined_code_matches_both_references(front):
    options = {"target": "cortex-m4", "max_slice": 20000, "self_test": True}
    plan = assert_matches_reference(spotter(), front_end=front, hop=2, checked=True, samples=8, **options)
    assert (plan.inputs[0].type, plan.inputs[0].count, plan.answers) == ("int16", 60, (9, 2))


def test_tflms_own_front_end_joins_a_streaming_model():
    assert_matches_reference(EXAMPLES / "words.tflite", front_end=EXAMPLES / "front_end.tflite", self_test=True)


def test_verify_notices_rows_that_are_wrong(front, monkeypatch):
    monkeypatch.setattr(verifying, "converted_rows", lambda *given: np.roll(converted_rows(*given), 1, axis=0))
    assert not mcuplan.verify(showing((1, 4, 6)), front_end=front, samples=3, checked=False)


@pytest.mark.parametrize(("shape", "hop"), [((1, 5, 6), 3), ((1, 30), 5), ((1, 1, 6, 5), None)], ids=str)
def test_each_window_holds_the_newest_whole_frames(front, shape, hop):
    blocks = np.random.default_rng(0).integers(-9000, 9000, (14, 60), np.int16)
    rows = mcuplan.run(front, blocks)[0][1:, 0]
    windows = [rows[start : start + 5] for start in range(0, 9, hop or 1)]
    (given,) = mcuplan.run(showing(shape), blocks, front_end=front, hop=hop)
    np.testing.assert_array_equal(given, [(each.T if shape[-1] == 5 else each).ravel() for each in windows])


def test_a_front_end_with_a_stride_is_waited_for_and_its_integers_are_converted(tmp_path):
    """The stacker has a new pair of frames in runs 1, 3 and so on."""
    net = Builder()
    outputs = [net.tensor((4,), "int16", scale=0.5, zero_point=0), net.tensor((), "bool")]
    context = {"stacker_left_context": 0, "stacker_right_context": 1, "stacker_step": 2}
    net.output(*net.add("SignalStacker", [net.input((2,), "int16")], outputs, num_channels=2, **context))
    net.save(front := tmp_path / "stacker.tflite")
    model, samples = showing((1, 3, 4), "uint8", scale=2.0, zero_point=10), 4 * np.arange(24, dtype=np.int16)
    (given,) = mcuplan.run(model, samples.reshape(12, 2), front_end=front, hop=2)
    np.testing.assert_array_equal(given, [10 + np.arange(12), 18 + np.arange(12)])
    assert_matches_reference(model, front_end=front, hop=2, samples=4, against="litert")


def test_each_signature_that_suits_the_rows_has_its_own_stream(front, tmp_path):
    """Two signatures add up windows of different lengths, and the third takes no features."""
    net, keys = Builder(), ["long", "short", "other"]
    for key, graph, shape in zip(keys, [net, net.subgraph(), net.subgraph()], [(7, 6), (3, 6), (5, 1)], strict=True):
        window = graph.input(shape)
        graph.output(total := graph.add("SUM", [window, [0]], graph.tensor(shape[1:])))
        graph.signature(key, {"window": window}, {"total": total})
    options = {"front_end": front, "signature": keys, "hop": 2, "self_test": True}
    plan = assert_matches_reference(net, against="litert", samples=3, **options)
    assert [entry.inputs[0].tensor.count for entry in plan.entries] == [60, 60, 5]
    assert [entry.answers for entry in plan.entries] == [(7, 2), (3, 2), (0, 1)]


@pytest.fixture(scope="module")
def framed(tmp_path_factory):
    """A front end that takes frames of 8 samples, and gives them back through a flat window."""
    net = Builder()
    frame = net.input((8,), "int16")
    net.output(net.add("SignalWindow", [frame, np.full(8, 4096, np.int16)], net.like(frame), shift=12))
    net.save(path := tmp_path_factory.mktemp("framed") / "framed.tflite")
    return path


def test_a_step_keeps_the_overlap_of_whole_frames(framed):
    samples, model = np.arange(21, dtype=np.int16), showing((1, 2, 8))
    (given,) = mcuplan.run(model, samples.reshape(7, 3), front_end=framed, step=3)
    frames = [samples[end - 8 : end] for end in range(9, 22, 3)]
    np.testing.assert_array_equal(given, np.hstack([frames[:-1], frames[1:]]))
    assert_matches_reference(model, front_end=framed, step=3, samples=4, self_test=True)
    with pytest.raises(mcuplan.UsageError, match="--step must be at most the 8 samples"):
        mcuplan.plan(model, front_end=framed, step=9)


def test_the_header_and_the_report_describe_the_signal(front, tmp_path):
    plan = mcuplan.compile(load(spotter()), tmp_path, front_end=front, hop=2, target="cortex-m4", clock="4M")
    assert "NET_INPUT_0_RATE 8000 " in (tmp_path / "net.h").read_text()
    report = json.loads((tmp_path / "net.json").read_text())
    alone = describe(mcuplan.plan(front, target="cortex-m4"))["estimated_cycles"]
    # An answer takes two runs of 60 samples, and in the first only the front end works.
    share = (alone + report["estimated_cycles"]) / 120 * 8000 / 4e6
    assert report["signal"]["estimated_core_share"] == pytest.approx(share, rel=0.03)
    assert "% of the core" in " ".join(load_in_words(describe(plan)))


def test_a_hop_alone_gives_the_share_at_a_rate_or_the_highest_rate():
    model, options = load(spotter()), {"hop": 2, "target": "cortex-m4", "clock": "1M"}
    report = describe(mcuplan.plan(model, rate=50, **options))
    assert report["signal"]["estimated_core_share"] == pytest.approx(report["estimated_cycles"] * 25 / 1e6)
    assert "keeps up with" in " ".join(load_in_words(describe(mcuplan.plan(model, **options))))


def test_a_run_waits_whenever_it_has_no_new_answer(front, tmp_path):
    mcuplan.compile(load(spotter()), tmp_path, front_end=front, hop=2)
    run_c(tmp_path, """
    #include "net.h"
    NET_ALIGNED static uint8_t arena[NET_ARENA_BYTES], state[NET_STATE_BYTES];
    static net_memory memory = {.arena = arena, .state = state};
    int main(void) {
        for (int stream = 0; stream < 2; stream++) {
            assert(net_init(&memory) == NET_OK);
            for (int run = 0; run < 15; run++) {
                memset(net_input_0(&memory), run, NET_INPUT_0_BYTES);
                assert(net_run(&memory) == (run >= 9 && run % 2 ? NET_OK : NET_WAITING));
            }
        }
        return 0;
    }
    """)  # fmt: skip


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (((1, 5, 4),), {}, "gives 6 values in a run, which do not fill input 0"),
        (((1, 5, 6),), {"hop": 6}, "at most the window's 5"),
        (((1, 5, 6), "int32"), {}, "float32 cannot become the int32"),
        (((1, 5, 6),), {"rate": 16000}, "made for 8,000 samples a second"),
        (((1, 5, 6),), {"step": 30}, "cuts its own frames from blocks of 60 samples"),
        (((1, 5, 6),), {"stream_input": True}, "choose one"),
        (((1, 5, 6),), {"feedback": ["0:0"]}, "differ in type|cannot both"),
    ],
)
def test_what_cannot_be_joined_is_refused(front, model, options, message):
    with pytest.raises(mcuplan.Error, match=message):
        mcuplan.plan(showing(*model), front_end=front, **options)
