"""Sound files and pictures as samples."""

import numpy as np
import pytest
import soundfile
from PIL import Image

import mcuplan
from mcuplan.formats.samples import SampleFile
from mcuplan.verification.samples import intake_of, pick
from tests.builder import Builder
from tests.signals.test_front_end import FRAMES, framed, showing  # noqa: F401
from tests.support import load

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 5, 3), np.uint8)


def saved(path, values, rate=8000, **settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, values, rate, **settings) if path.suffix == ".wav" else Image.fromarray(values).save(path)
    return path


def picked(model, source, **options):
    plan = mcuplan.plan(model, **options)
    file = SampleFile(source, intake_of(plan))
    return pick(file, plan, "input").whole()[0], file.labels


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_sound_is_cut_into_blocks_of_the_inputs_type(subtype, tmp_path):
    samples = np.arange(-11, 11, dtype=np.int16) * 2900
    path = saved(tmp_path / "a.wav", samples / 32768 if subtype == "FLOAT" else samples, subtype=subtype)
    np.testing.assert_array_equal(picked(showing((1, 10), "int16"), path)[0].ravel(), samples[:20])
    np.testing.assert_array_equal(picked(showing((30,)), path)[0].ravel(), np.pad(samples, (0, 8)) / 32768)


@pytest.mark.parametrize(
    ("model", "options", "expected"),
    [
        ({"shape": (1, 4, 5, 3)}, {}, PIXELS),
        ({"shape": (1, 3, 4, 5)}, {}, PIXELS.transpose(2, 0, 1) / 255),
        ({"shape": (1, 4, 5, 3)}, {"pixel_range": (-1, 1)}, PIXELS / 127.5 - 1),
        ({"shape": (1, 4, 5, 3), "type": "int8", "scale": 1 / 255, "zero_point": -128}, {}, PIXELS - 128.0),
        ({"shape": (1, 4, 5, 3), "type": "int8", "scale": 1 / 127.5, "zero_point": -1}, {}, PIXELS - 128.0),
        ({"shape": (1, 4, 5, 3), "type": "uint8", "scale": 1 / 128, "zero_point": 128}, {}, PIXELS),
        ({"shape": (1, 4, 5, 3), "type": "uint8"}, {}, PIXELS),
    ],
)
def test_pixels_take_the_models_layout_and_range(model, options, expected, tmp_path):
    values, _ = picked(showing(**model), saved(tmp_path / "a.png", PIXELS), **options)
    np.testing.assert_allclose(values[0, 0], expected, atol=1e-6)


def test_subfolders_are_classes_by_their_numbers_or_in_order(tmp_path):
    for name in ("numbered/10_yes/a", "numbered/2/a", "numbered/2/b", "named/no/a", "named/yes/a", "named/.old/a"):
        saved(tmp_path / f"{name}.png", PIXELS)
    (tmp_path / "named" / "README.txt").write_text("not a sample")
    model = showing((1, 4, 5, 3))
    assert picked(model, tmp_path / "numbered")[1].tolist() == [10, 2, 2]
    assert picked(model, tmp_path / "named")[1].tolist() == [[True, False], [False, True]]


@pytest.mark.parametrize(
    ("name", "values", "shape", "message"),
    [
        ("a.wav", np.zeros(9), (4,), "a.wav: has a rate of 8,000 Hz, but the model takes 16,000 Hz"),
        ("a.wav", np.zeros((9, 2)), (4,), "has 2 channels, but the model takes 1"),
        ("a.wav", np.zeros(9), (1, 49, 10, 1), "give the --front-end"),
        ("a.wav", None, (4,), "is damaged"),
        ("a.png", PIXELS, (1, 5, 4, 3), "a.png: has 5 x 4 pixels, but the model takes 4 x 5"),
        ("a.png", PIXELS, (1, 4, 5, 1), "is in colour, with 3 channels, but"),
        ("a.png", None, (1, 4, 5, 1), "cannot identify"),
        ("a.txt", None, (4,), "holds no sound files or pictures"),
    ],
)
def test_the_wrong_kind_of_file_is_refused_with_the_cause(name, values, shape, message, tmp_path):
    (tmp_path / name).write_text("junk") if values is None else saved(tmp_path / name, values)
    with pytest.raises(mcuplan.UsageError, match=message):
        picked(showing(shape), tmp_path, rate=16000 if "rate" in message else None)


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    """A front end, clips of a high and of a low tone, and a model that tells them apart by their bands."""
    folder, random = tmp_path_factory.mktemp("tones"), np.random.default_rng(0)
    mcuplan.features(folder / "front.tflite", **FRAMES)
    for name, pitch in ("high", 2.2), ("low", 0.3):
        for clip, length in enumerate([280, 700, 1500, 1900]):
            sound = random.uniform(0.1, 0.8) * np.sin(pitch * np.arange(length)) + random.normal(0, 0.01, length)
            saved(folder / "clips" / name / f"{clip}.wav", sound)
    net, slope = Builder(), np.tile(np.linspace(-1, 1, 6, dtype=np.float32), 4)
    net.output(net.add("FULLY_CONNECTED", [net.input((1, 24)), np.stack([slope, -slope]), None], net.tensor((1, 2))))
    return load(net), folder / "clips", {"front_end": folder / "front.tflite", "hop": 2}


def test_each_clip_is_a_stream_whose_answers_have_its_class(tones):
    model, clips, options = tones
    result = mcuplan.run(model, clips, **options)
    # The window is full after 5 runs of 60 samples, and then every second run gives an answer.
    assert result.confusion.tolist() == [[1 + 4 + 11 + 14, 0], [0, 1 + 4 + 11 + 14]]
    np.testing.assert_array_equal(mcuplan.run(model, clips / "high" / "1.wav", **options)[0], result[0][1:5])


def test_quantize_calibrates_on_the_front_ends_features(tones, tmp_path):
    model, clips, options = tones
    assert mcuplan.quantize(model, clips, tmp_path / "int8.tflite", **options)
    (rows,) = mcuplan.run(options["front_end"], clips)
    window = mcuplan.load(tmp_path / "int8.tflite").graphs[0].inputs[0]
    assert (127 - window.zero_point) * window.scale == pytest.approx(rows.max(), rel=0.2)
    assert mcuplan.verify(tmp_path / "int8.tflite", inputs=clips, checked=False, **options)


def test_sound_for_a_front_end_that_takes_whole_frames_needs_their_step(framed, tmp_path):  # noqa: F811
    clip, model = saved(tmp_path / "a.wav", np.arange(32, dtype=np.int16)), showing((1, 2, 8))
    with pytest.raises(mcuplan.UsageError, match=r"takes whole frames.*--step"):
        picked(model, clip, front_end=framed)
    assert picked(model, clip, front_end=framed, step=4)[0].shape == (8, 4)
    assert picked(mcuplan.load(framed), clip, hop=8)[0].shape == (4, 8)
