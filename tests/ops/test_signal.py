"""TFLM's Signal operators and CIRCULAR_BUFFER against TFLM, and the transforms of `tf.signal` against LiteRT."""

import wave

import numpy as np
import pytest

import mcuplan
from tests.ops.signal_models import RandomAudio, Streams
from tests.support import assert_matches_reference, covers, load

LENGTHS = [4, 8, 16, 32, 128, 512, 1024]


@covers("SignalRfft SignalIrfft", "int16 int32 float32")
def test_transforms_of_every_length_and_loudness():
    net = Streams(runs=12)
    for type in ("int16", "int32", "float32"):
        for length in LENGTHS:
            net.rfft(net.stream((length,), type), length)
            net.irfft(net.stream((length + 2,), type))
        net.rfft(net.stream((1, 3, 2, 11), type), 16)
        net.irfft(net.stream((3, 18), type))
    net.check(cflags=["-O0"])


@covers("SignalRfft SignalIrfft", "int16")
@pytest.mark.parametrize(
    "options",
    [{}, {"cflags": ["-O0", "-fno-omit-frame-pointer"]}, {"cc": "clang"}, {"aligned_access": True, "reserve_r9": True}],
    ids=["gcc", "unoptimised", "clang", "restricted"],
)
def test_int16_transforms_with_the_dsp_extension(options):
    net = Streams(runs=12)
    for length in (4, 8, 256, 512):
        net.rfft(net.stream((3, length - 1)), length)  # Every other frame starts between two words.
        net.irfft(net.stream((length + 2,)))
    net.check(target="cortex-m4", **options)


@covers("SignalWindow SignalFftAutoScale SignalEnergy", "int16")
@covers("SignalFilterBank", "uint32")
def test_from_a_frame_to_the_filter_bank():
    net = Streams(runs=100)
    for shape, shift in [((7,), 0), ((2, 3, 9), 12), ((1, 16), 31)]:
        net.window(net.stream(shape), shift)
    for weights in ([-4095, 4096], [-4096], [4097]):  # Only the first of these windows can never overflow.
        net.window(net.stream((9,)), 12, weights)
    net.auto_scale(net.stream((33,)))
    net.auto_scale(net.given(net.random.choice([-32768, -300, -5, 0, 3, 900], (net.runs, 4)).astype(np.int16)))
    for start, end in [(0, 9), (2, 7), (4, 4)]:
        net.energy(net.stream((18,)), start, end)
    for lowest_weight in (0, -32768):
        net.filter_bank(net.stream((20,), "uint32"), 9, lowest_weight)
    net.check()


def test_a_window_that_keeps_upper_halves_survives_gccs_vectorizer():
    net = Streams(runs=4)
    net.window(net.stream((12,)), 16)
    net.check(target="rv32imc", cflags=["-O3"], checked=False)


@covers("SignalFilterBankSquareRoot", "uint64")
def test_square_roots_round_at_the_right_place():
    net = Streams(runs=64)
    roots = net.random.integers(0, 1 << 32, (64, 200), np.uint64) >> (np.arange(64, dtype=np.uint64)[:, None] // 2)
    roots[:, 0] = [(1 << (run // 2 + 1)) - 1 - run % 2 for run in range(64)]
    halfway = roots * roots + roots
    values = np.hstack([roots * roots - 1, roots * roots, halfway, halfway + 1, halfway + roots])
    net.square_root(net.given(values), 0)
    net.square_root(net.stream((500,), "uint64"), net.given(np.arange(64, dtype=np.int32) // 2))
    net.check()


@covers("SignalFilterBankSpectralSubtraction SignalPCAN SignalFilterBankLog", "uint32")
def test_noise_gain_and_logarithm_over_a_long_run():
    net = Streams(runs=1000)
    for bits, changes in [(14, {}), (14, {"clamping": True, "smoothing_bits": 0}), (30, {"smoothing_bits": 31})]:
        net.subtract_noise(net.stream((5,), "uint32"), bits, **changes)
    for shift in (0, 6, 40):
        net.control_gain(net.stream((40,), "uint32"), net.stream((40,), "uint32"), shift)
    for bits, scale in [(0, 2900), (3, 64), (0, 1 << 16), (31, 1)]:
        net.logarithm(net.stream((100,), "uint32"), bits, scale)
    net.check()


@covers("SignalDelay SignalFramer SignalStacker SignalOverlapAdd", "int16")
@covers("SignalOverlapAdd", "float32")
def test_streams_over_a_long_run():
    net = Streams(runs=300)
    for shape, length in [((2, 3, 5), 3), ((2, 4), 13), ((5,), 0)]:
        net.delay(net.stream(shape), length)
    for shape, size, step in [((4,), 4, 4), ((3,), 11, 3), ((2, 6), 9, 2), ((2, 1, 12), 5, 4)]:
        for prefill in (False, True):
            net.framer(net.stream(shape), size, step, prefill)
    net.framer(net.stream((10,)), 3, 5, prefill=False)
    for left, right, step in [(0, 0, 1), (2, 0, 1), (1, 3, 2), (0, 2, 3), (3, 1, 4)]:
        net.stacker(net.stream((3,)), left, right, step)
    for type in ("int16", "float32"):
        for shape, step in [((1, 4), 4), ((2, 3, 7), 2), ((2, 5), 3)]:
            net.overlap_add(net.stream(shape, type), step)
    net.check()


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m55", "rv32imc"])
def test_a_chain_of_every_operator(target):
    RandomAudio(seed=3, runs=30).check(target=target, checked=True, optimize="ram")


def streaming_network(first, second, variable=True):
    """Two buffers, each followed by a pool over all that it holds. There is an output before, between and after."""
    net = Streams(runs=25)
    x = net.stream((1, 1, 2, 3), "int8", scale=0.1, zero_point=-7)
    outputs = [net.add("LEAKY_RELU", [x], net.like(x), alpha=0.5)]
    for slots, options in (first, second):
        held = net.circular_buffer(outputs[-1], slots, variable, **options)
        window = {"filter_height": slots, "filter_width": 1, "stride_h": 1, "stride_w": 1, "padding": "VALID"}
        outputs.append(net.add("AVERAGE_POOL_2D", [held], net.like(x), **window))
    net.output(*outputs)
    return net


@covers("CIRCULAR_BUFFER", "int8")
@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        ((4, {"cycles_max": 1}), (5, {}), {"checked": True}),
        ((3, {}), (4, {"cycles_max": 3}), {"checked": True}),
        ((2, {"cycles_max": 2}), (3, {"cycles_max": 2}), {"memory_manager": "simple", "optimize": "ram"}),
    ],
    ids=["unstrided", "strided", "managed"],
)
def test_circular_buffers_run_what_follows_once_in_each_stride(first, second, options):
    streaming_network(first, second).check(**options)


def test_a_circular_buffer_keeps_its_slots_where_the_file_does_not_ask_for_it():
    net = Streams(runs=6)
    net.circular_buffer(net.stream((1, 1, 1, 2), "int8", scale=1, zero_point=9), 3, variable=False, cycles_max=2)
    stream = np.concatenate([np.full((2, 2), 9, np.int8), net.values[0].reshape(6, 2)])
    net.check(against=[np.array([stream[run : run + 3].reshape(1, 3, 1, 2) for run in range(6)])])
    streaming_network((3, {}), (4, {"cycles_max": 3}), variable=False).check()


def test_a_stride_inside_a_branch_is_refused():
    net = Streams()
    x, branches = net.input((1, 1, 1, 4), "int8", 1.0), [net.subgraph(), net.subgraph()]
    for branch in branches:
        branch.add("CIRCULAR_BUFFER", [branch.input(x.shape, "int8", 1.0)], branch.like(x), cycles_max=2)
    indices = {"then_subgraph_index": branches[0], "else_subgraph_index": branches[1]}
    net.add("IF", [net.input((), "bool"), x], net.like(x), **indices)
    with pytest.raises(mcuplan.UnsupportedModelError, match="only supported in the outermost graph"):
        mcuplan.plan(load(net))


def test_two_callers_of_a_subgraph_share_its_state():
    net = Streams(runs=8)
    x, flag = net.stream((4,)), net.given(np.ones(8, bool))
    body = net.subgraph()
    own = body.input(x.shape, "int16")
    body.add("SignalDelay", [own], body.like(own), delay_length=3)
    for _ in range(2):
        x = net.add("IF", [flag, x], net.like(x), then_subgraph_index=body, else_subgraph_index=body)
    net.check()


@covers("RFFT2D", "float32")
@covers("COMPLEX_ABS REAL IMAG", "complex64")
def test_transforms_of_images_and_their_parts():
    net = Streams(runs=2)
    for shape, height, width in [
        ((1, 5, 1, 64), 1, 64),
        ((3, 1, 11), 1, 32),
        ((1, 21), 1, 8),
        ((2, 3, 5), 4, 8),
        ((11, 9), 8, 2),
        ((3, 4), 1, 4),
        ((16, 4), 32, 4),
    ]:
        y = net.tensor((*shape[:-2], height, width // 2 + 1), "complex64")
        spectrum = net.add("RFFT2D", [net.stream(shape, "float32"), [height, width]], y)
        for kind in ("COMPLEX_ABS", "REAL", "IMAG"):
            net.add(kind, [spectrum], net.like(y, type="float32"))
    net.check(against="litert", cflags=["-O0"])


@covers("RESHAPE SQUEEZE EXPAND_DIMS", "uint32 uint64 complex64")
def test_spectra_change_their_shape():
    net = Streams(runs=2)
    spectra = net.draw((2, 6), "float32").view(np.complex64)
    for x in (net.stream((2, 3), "uint32"), net.stream((2, 3), "uint64"), net.given(spectra)):
        wider = net.add(
            "EXPAND_DIMS", [net.add("RESHAPE", [x, [6]], net.like(x, shape=(6,))), 0], net.like(x, shape=(1, 6))
        )
        net.add("SQUEEZE", [wider], net.like(x, shape=(6,)))
    net.check(against=[values.reshape(2, 6) for values in net.values])


@pytest.mark.parametrize(
    ("build", "rule"),
    [
        (lambda net: net.rfft(net.stream((12,)), 12), "fft_length is a power of two"),
        (lambda net: net.rfft(net.stream((12,)), -16), "fft_length is a power of two"),
        (lambda net: net.rfft(net.stream((12,)), 8), "no longer than fft_length"),
        (lambda net: net.irfft(net.stream((26,))), "fft_length is a power of two"),
        (lambda net: net.window(net.stream((4,)), 32), "shift is from 0 to 31"),
        (lambda net: net.energy(net.stream((8,)), 1, 5), "end_index <= half the input's length"),
        (lambda net: net.filter_bank(net.stream((8,), "uint32"), 0), "num_channels is above 0"),
        (lambda net: net.subtract_noise(net.stream((4,), "uint32"), num_channels=5), "has num_channels elements"),
        (lambda net: net.subtract_noise(net.stream((4,), "uint32"), smoothing=-1), "No option is negative"),
        (lambda net: net.control_gain(*[net.stream((4,), "uint32")] * 2, 6, entries=124), "at least 125"),
        (lambda net: net.logarithm(net.stream((4,), "uint32"), -1, 64), "input_correction_bits is from 0 to 31"),
        (lambda net: net.delay(net.stream((4,)), -1), "delay_length is not negative"),
        (lambda net: net.delay(net.stream((4,)), 2**31 - 1), "the size in bytes of its state"),
        (lambda net: net.delay(net.stream((4,), "float32"), 1), "float32 is not supported, only int16"),
        (lambda net: net.framer(net.stream((7,)), 4, 2, False), "frame_step divides"),
        (lambda net: net.framer(net.stream((8,)), 4, 0, False), "frame_step are above 0"),
        (lambda net: net.overlap_add(net.stream((1, 4)), 5), "frame_step is from 1"),
        (lambda net: net.stacker(net.stream((4,)), 1, 1, 4), "stacker_step is from 1"),
        (lambda net: net.circular_buffer(net.stream((2, 1, 1, 4), "int8"), 3), "The batch is 1"),
        (lambda net: net.circular_buffer(net.stream((1, 1, 1, 4), "int8"), 3, cycles_max=-2), "is not negative"),
        (
            lambda net: net.add("RFFT2D", [net.stream((1, 8), "float32"), [1, 12]], net.tensor((1, 7), "complex64")),
            "constant powers of two",
        ),
    ],
)
def test_bad_options_are_refused(build, rule):
    build(net := Streams())
    with pytest.raises((mcuplan.InvalidModelError, mcuplan.UnsupportedModelError), match=rule):
        mcuplan.plan(load(net))


def test_micro_speech_hears_the_clips(shared):
    """Each clip starts from a fresh state, as in TFLM's own test."""
    front_end, network = (shared / "models" / f"{name}_int8.tflite" for name in ("audio_preproc", "micro_speech"))
    features = []
    for clip in ("yes", "no", "silence", "noise"):
        with wave.open(str(shared / "audio" / f"{clip}.wav")) as file:
            samples = np.frombuffer(file.readframes(16000), "<i2")
        frames = np.lib.stride_tricks.sliding_window_view(samples, 480)[::320]
        assert_matches_reference(front_end, inputs=[frames])
        features.append(mcuplan.run(front_end, [frames]).outputs[0].ravel())
    assert_matches_reference(network, inputs=[np.array(features)])
    scores = mcuplan.run(network, [np.array(features)]).outputs[0].reshape(4, 4)
    heard = [["silence", "unknown", "yes", "no"][best] for best in scores.argmax(axis=1)]
    assert heard == ["yes", "no", "silence", "silence"]


def test_micro_speech_hears_sound_files_through_its_own_front_end(shared):
    front_end, network = (shared / "models" / f"{name}_int8.tflite" for name in ("audio_preproc", "micro_speech"))
    (scores,) = mcuplan.run(network, shared / "audio", front_end=front_end, step=320, hop=2)
    assert scores.reshape(4, 4).argmax(axis=1).tolist() == [3, 0, 0, 2]  # The clips are no, noise, silence and yes.
