"""mcuplan run, and accuracy."""

import functools
import json
import sys
import tracemalloc

import numpy as np
import pytest

import mcuplan
from mcuplan.verification.accuracy import Labels
from tests.builder import Builder
from tests.interface.programs import run_cli
from tests.support import load
from tests.verify import models
from tests.verify.test_faults import INPUT, OPERATORS

# Doubling keeps the order of the scores, so the predictions are 0, 1, 2, 3 and 3.
SCORES = np.int8([[9, 1, 1, 1], [1, 9, 1, 1], [1, 1, 9, 1], [1, 1, 1, 9], [1, 1, 1, 9]])
LABELS = np.array([0, 1, 2, 3, 1])
CONFUSION = [[1, 0, 0, 0], [0, 1, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1]]


@pytest.mark.parametrize("target", ["portable", "cortex-m4"])
def test_outputs_and_accuracy_need_no_reference(monkeypatch, target):
    for wheel in ("tflite_micro", "ai_edge_litert"):
        monkeypatch.setitem(sys.modules, wheel, None)
    seen = []
    options = {"labels": LABELS, "min_accuracy": 0.8, "progress": lambda *counts: seen.append(counts)}
    result = mcuplan.run(load(models.doubler()), SCORES, target=target, **options)
    (doubled,) = result
    assert np.array_equal(doubled, 2 * SCORES[:, None]) and doubled.dtype == np.int8
    assert (bool(result), result.accuracy, result.confusion.tolist(), seen[-1]) == (True, 0.8, CONFUSION, (5, 5))


def test_the_command_stores_the_outputs_and_fails_below_the_least_accuracy(tmp_path):
    np.savez(tmp_path / "x.npz", pictures=SCORES, labels=LABELS)
    words = ["run", models.doubler().save(tmp_path), "--inputs", tmp_path / "x.npz", "-o", tmp_path / "y.npz"]
    done = run_cli(*words, "--min-accuracy=81%", "--json")
    assert (done.returncode, json.loads(done.stdout)["confusion"]) == (1, CONFUSION)
    assert "accuracy 80.00% (4 of 5) is below --min-accuracy 0.81" in done.stderr
    assert np.array_equal(np.load(tmp_path / "y.npz")["output_0"], 2 * SCORES[:, None])
    done = run_cli(*words[:-1], tmp_path / "x.npz")
    assert (done.returncode, "labels" in np.load(tmp_path / "x.npz")) == (2, True)


def test_verify_reports_the_accuracy_on_labels():
    inputs = {"input_0": SCORES, "labels": LABELS}
    (result,) = mcuplan.verify(load(models.doubler()), inputs=inputs, target="cortex-m4", checked=False).targets
    assert "accuracy 80.00% (4 of 5)" in result.notes[0]


def test_memory_grows_only_by_the_outputs(tmp_path):
    net = Builder()
    x = net.input((1, 1000), "int8", 0.5)
    net.add("MEAN", [x, [1]], net.tensor((1,), "int8", 0.5))
    model, samples = load(net), np.ones((20000, 1000), np.float32)
    np.savez_compressed(tmp_path / "x.npz", samples)
    mcuplan.run(model, samples[:1])
    tracemalloc.start()
    (means,) = mcuplan.run(model, tmp_path / "x.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert means.shape == (20000, 1) and (means == 2).all()
    assert peak < samples.size / 4


def test_results_too_large_for_memory_are_refused_at_once():
    endless = np.broadcast_to(SCORES[0], (10**9, 4))
    with pytest.raises(mcuplan.UsageError, match=r"above mcuplan's limit .* at most 134,217,728 at a time"):
        mcuplan.run(load(models.doubler()), endless)
    net = Builder()
    x = net.input((1 << 27,), "int8", 0.5)
    net.add("ADD", [x, x], net.like(x))
    with pytest.raises(mcuplan.UsageError, match="above mcuplan's limit"):
        mcuplan.verify(load(net))


def test_a_temporary_file_that_cannot_grow_is_a_message(tmp_path):
    resource = pytest.importorskip("resource")
    np.save(tmp_path / "x.npy", np.zeros((1 << 19, 4), np.int8))
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    done = run_cli("run", models.doubler().save(tmp_path), "--inputs", tmp_path / "x.npy", preexec_fn=limit)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "File too large. TMPDIR" in done.stderr


def accumulator():
    """With --feedback 0:0 its output is the sum of all samples so far."""
    net = Builder()
    total, x = (net.input((1, 4), "int8", 1.0) for _ in range(2))
    net.add("ADD", [total, x], net.like(x))
    return load(net)


def test_labels_for_a_stream_need_to_say_what_the_state_does():
    options = {"feedback": ["0:0"], "labels": LABELS}
    with pytest.raises(mcuplan.UsageError, match=r"--state fresh if .* --state carried if"):
        mcuplan.run(accumulator(), SCORES, **options)
    assert mcuplan.run(accumulator(), SCORES, state="fresh", **options).confusion.tolist() == CONFUSION
    (sums,) = mcuplan.run(accumulator(), SCORES, feedback=["0:0"])
    assert np.array_equal(sums[:, 0], SCORES.cumsum(axis=0))


def test_labelled_sequences_each_start_fresh():
    net = Builder()
    models.lstm(net, net.input((1, 5, 3)))
    same = np.ones((3, 5, 3), np.float32)
    (fresh,) = mcuplan.run(load(net), same, labels=np.zeros(15, int))
    (carried,) = mcuplan.run(load(net), same, labels=np.zeros(15, int), state="carried")
    assert (fresh == carried[0]).all() and not np.allclose(carried[1], carried[0])


@pytest.mark.parametrize(
    ("factor", "message"), [(255, "from 0 to 255, but the model takes 0 to 1, so 25% would be"), (1 / 255, "nothing")]
)
@pytest.mark.parametrize("type", ["int8", "float32"])
def test_values_of_another_scale_are_not_scored(type, factor, message):
    net = Builder()
    x = net.input((1, 4), type, *([1 / 255, -128] if type == "int8" else []))
    net.add("QUANTIZE", [x], net.tensor((1, 4), "int8", 1 / 255, -128))
    with pytest.raises(mcuplan.UsageError, match=message):
        mcuplan.run(load(net), np.diag([1, 0.9, 0.7, 0.8]) * factor, labels=range(4))


def test_a_failure_of_the_code_is_an_error():
    with pytest.raises(mcuplan.Error, match="run returned NET_ERROR_ABORTED") as raised:
        mcuplan.run(load(models.custom()), [INPUT], custom={"Mine": "give_up"}, link=[OPERATORS], target="cortex-m4")
    assert raised.value.exit_status == 1


@pytest.mark.parametrize("labels", [LABELS[:, None], LABELS.astype(float), np.eye(4)[LABELS]])
def test_labels_as_people_save_them(labels):
    assert Labels(mcuplan.plan(load(models.doubler())), labels, 5, []).score([SCORES]).accuracy == 0.8


@pytest.mark.parametrize(
    ("kind", "output", "values"),
    [
        ("LOGISTIC", ((1, 1), "int8", 1 / 256, -128), np.int8([-128, -1, 1])),
        ("MEAN", ((1,), "int8", 0.1, 20), np.int8([-5, 19, 21])),
        ("ARG_MAX", ((1,), "int32"), np.int32([0, 0, 1])),
    ],
)
def test_a_single_output_is_a_probability_a_logit_or_a_class(kind, output, values):
    net = Builder()
    options = {"output_type": "int32"} if kind == "ARG_MAX" else {}
    net.add(kind, [net.input((1, 1), "int8", 0.1), *[[1]] * (kind != "LOGISTIC")], net.tensor(*output), **options)
    assert Labels(mcuplan.plan(load(net)), np.array([0, 0, 1]), 3, []).score([values]).accuracy == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": [0, 1]}, r"shape \[2\]; expected 5"),
        ({"labels": [1, 2, 3, 4, 1]}, "label 3 is 4, but a class is a whole number from 0 to 3"),
        ({"labels": list("abcde")}, "expected the index of each class"),
        ({"labels": np.eye(5)}, "rows of 5 classes, but the model has 4"),
        ({"min_accuracy": 0.9}, "needs labels"),
        ({"labels": LABELS, "min_accuracy": 90}, "a fraction from 0 to 1"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(options, message):
    with pytest.raises(mcuplan.UsageError, match=message):
        mcuplan.run(load(models.doubler()), SCORES, cc="no-such-compiler", **options)
