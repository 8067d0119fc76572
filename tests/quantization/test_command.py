"""`mcuplan quantize` on the example model: what it promises, what it refuses, and the search against limits."""

import json
import re
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner

import mcuplan
from mcuplan.cli import commands
from mcuplan.errors import DoesNotFitError, UsageError
from mcuplan.estimates import figures_of
from tests import support
from tests.quantization.support import GESTURE_SAMPLES, GESTURES, ROOT, Network, normal, operators_of, quantized, run_in

with np.load(GESTURE_SAMPLES) as arrays:
    READINGS, LABELS = arrays["acceleration"].astype(np.float32), arrays["labels"]
GIVEN, UNSEEN = READINGS[:150], READINGS[150:]


def command(*arguments, model=GESTURES, inputs=GESTURE_SAMPLES):
    words = ["quantize", model, "--inputs", inputs, *arguments]
    return CliRunner().invoke(commands, list(map(str, words)), catch_exceptions=False)


def classes(content):
    return run_in("litert", content, [UNSEEN])[0].reshape(len(UNSEEN), -1).argmax(axis=1)


def agreement(content):
    return np.mean(classes(content) == classes(GESTURES.read_bytes()))


def test_the_report_is_what_another_runtime_finds_and_the_bytes_repeat(tmp_path):
    given, test, output = (tmp_path / name for name in ("given.npy", "test.npz", "int8.tflite"))
    np.save(given, GIVEN)
    np.savez(test, input_0=UNSEEN, labels=LABELS[150:])
    report = json.loads(command("--test", test, "-o", output, "--json", inputs=given).stdout)
    content = output.read_bytes()
    assert (report["calibration_samples"], report["comparison_samples"]) == (150, 250)
    assert report["agreement"] == agreement(content) > 0.98
    assert report["accuracy"] == np.mean(classes(content) == LABELS[150:])
    assert report["float_accuracy"] == np.mean(classes(GESTURES.read_bytes()) == LABELS[150:])
    assert [edge["type"] for edge in report["inputs"] + report["outputs"]] == ["int8", "int8"]
    assert mcuplan.quantize(GESTURES, GIVEN, test=UNSEEN).content == content
    support.assert_matches_reference(content, samples=2)


def test_narrow_weights_keep_the_classes():
    result = quantized(GESTURES, GIVEN, weights=3)
    filters = [each.inputs[1].value for each in operators_of(result) if each.kind == "CONV_2D"]
    assert (min(map(np.min, filters)), max(map(np.max, filters))) == (-4, 3)
    assert agreement(result.content) > 0.96


def test_a_ruined_model_is_not_written(tmp_path):
    net, output, page = Network(), tmp_path / "out.tflite", tmp_path / "page.html"
    net.dense(net.input((1, 32), name="<b>"), 32, 200)
    np.save(tmp_path / "x.npy", normal(64, 32))
    done = command("--weights", 2, "-o", output, "--html", page, model=net.save(tmp_path), inputs=tmp_path / "x.npy")
    assert (done.exit_code, output.exists()) == (1, False)
    assert re.search(r"agreement \d+\.\d% is below --min-agreement 0.8.*--weights 4", done.stderr, re.DOTALL)
    assert "no model was written" in page.read_text()


def spoilt(value):
    samples = GIVEN.copy()
    samples[97, 3, 1] = value
    return samples


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (GIVEN[:5], {}, "5 samples are too few"),
        (np.zeros_like(GIVEN), {}, "the samples are constant"),
        (GIVEN[np.arange(150) % 3], {}, "only 3 of them differ"),
        (spoilt(np.nan), {}, "sample 97 holds NaN in the input 'acceleration'"),
        (GIVEN, {"test": spoilt(np.inf)}, "sample 97 holds an infinity"),
        (GIVEN, {"test": {"x": UNSEEN, "labels": LABELS[:9]}}, r"the labels have shape \[9\]; expected 250"),
        (GIVEN, {"weights": 1}, "2 to 8 bits"),
        (GIVEN, {"min_agreement": 95}, "a fraction from 0 to 1"),
    ],
)
def test_misleading_samples_and_options_are_refused(samples, options, message):
    with pytest.raises(UsageError, match=message):
        mcuplan.quantize(GESTURES, samples, **options)


def test_an_integer_model_and_an_output_over_an_input_are_refused(tmp_path):
    with pytest.raises(UsageError, match="nothing to quantise"):
        mcuplan.quantize(ROOT / "examples" / "models" / "digits.tflite", normal(20, 8, 8))
    model = tmp_path / "model.tflite"
    model.write_bytes(GESTURES.read_bytes())
    with pytest.raises(UsageError, match=r"model\.tflite"):
        mcuplan.quantize(model, GIVEN, model)
    assert model.read_bytes() == GESTURES.read_bytes()


def test_the_test_is_never_the_samples_that_it_calibrated_on():
    net = Network()
    net.dense(net.input((1, 8)), 8, 200)
    samples = normal(40, 8)
    selection = quantized(net, samples, test=samples).selection
    held, given = ({row.tobytes() for row in arrays[0]} for arrays in (selection.held_out.whole(), selection.given))
    assert (len(given), len(held), given & held) == (30, 10, set())


def test_memory_does_not_grow_with_the_samples(tmp_path):
    net = Network()
    net.dense(net.input((1, 500)), 500, 1)
    peaks = []
    for count in 3000, 30000:
        np.save(tmp_path / "x.npy", normal(count, 500))
        tracemalloc.start()
        quantized(net, tmp_path / "x.npy")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 2_000_000  # The samples grew by 54 MB.


def test_a_flash_limit_narrows_the_weights_and_the_page_charts_the_trade(tmp_path):
    given, output, page = (tmp_path / name for name in ("given.npy", "small.tflite", "page.html"))
    np.save(given, GIVEN)
    done = command("--target", "cortex-m4", "--flash-limit", "9K", "-o", output, "--html", page, inputs=given)
    assert done.exit_code == 0
    assert re.search(r"CONV_2D \(operator 2\) +[2-5] ", done.stdout)
    with pytest.warns(mcuplan.ModelWarning, match="was quantised for --flash-limit=9K"):
        assert figures_of(mcuplan.plan(output, target="cortex-m4")).flash_at_most <= 9 * 1024
    assert figures_of(mcuplan.plan(output, target="cortex-m4", flash_limit="1M")).flash_at_most > 9 * 1024
    assert mcuplan.plan(output, target="cortex-m0").options.flash_limit is None
    edited = output.read_bytes().replace(b"acceleration", b"accelerating")
    assert mcuplan.plan(support.load(edited), target="cortex-m4").options.flash_limit is None
    assert agreement(output.read_bytes()) > 0.95
    charts = [ElementTree.fromstring(each) for each in re.findall(r"<svg.*?</svg>", page.read_text(), re.DOTALL)]
    marks = {
        chart.get("aria-label"): len(chart.findall(".//{*}circle") + chart.findall(".//{*}rect")) for chart in charts
    }
    assert marks["agreement against estimated flash, bytes"] == marks["agreement against estimated cycles"] == 4
    assert marks["The signal-to-noise ratio after each layer"] == 6


@pytest.mark.parametrize("resource", ["time", "ram"])
def test_a_lack_of_time_or_ram_drops_channels(resource):
    chip = {"target": "cortex-m4", "clock": "1M"}
    whole = quantized(GESTURES, GIVEN, **chip, optimize="speed" if resource == "time" else "ram").plan
    most = {"time": int(0.5 * figures_of(whole).cycles), "ram": int(0.85 * whole.ram_bytes)}[resource]
    limit = {"time_limit": f"{most}us"} if resource == "time" else {"ram_limit": most}
    result = quantized(GESTURES, GIVEN, **chip, **limit)
    with pytest.warns(mcuplan.ModelWarning, match=f"was quantised for --{resource}-limit"):
        figures = figures_of(mcuplan.plan(support.load(result.content), **chip))
    assert (figures.cycles if resource == "time" else figures.ram_bytes) <= most
    assert sum(each.output.shape[-1] for each in operators_of(result) if each.kind == "CONV_2D") < 24 + 32 + 48 + 4
    assert agreement(result.content) > 0.95


def test_if_nothing_fits_it_says_how_close_it_came():
    with pytest.raises(DoesNotFitError, match=r"nothing fits.*The least that would fit is --flash-limit \d+"):
        quantized(GESTURES, GIVEN, target="cortex-m4", flash_limit=1000)
