"""Options compose: every pair gives C that builds, and a seeded share of the pairs is run against the reference."""

import itertools
import random
import subprocess

import numpy as np
import pytest

import mcuplan
from tests.builder import Builder
from tests.interface.programs import WARNINGS
from tests.support import assert_matches_reference

pytestmark = pytest.mark.filterwarnings("ignore::mcuplan.errors.ModelWarning")

POOLS = """
[pools.fast]
is_internal = true
size_hint_bytes = 256
[pools.slow]
outputs = [1]
[pools.rom]
kind = "constant"
"""
OPTIONS = [
    ("signature", ["look", "glance"]),
    ("stream_input", True),
    ("feedback", ["1:1"]),
    ("import_inputs", [2]),
    ("import_outputs", [0]),
    ("preserve_inputs", True),
    ("outputs", ["features", "sum"]),
    ("self_test", True),
    ("max_slice", 8000),
    ("pools", "pools.toml"),
    ("hop", 2),
    ("front_end", "front.tflite"),
    ("input_type", "int8"),
    ("output_type", "int8"),
    ("input_shape", ["0:1,10,4,2"]),
    ("optimize", "ram"),
    ("optimize", "size"),
    ("ram_limit", "8K"),
    ("flash_limit", "64K"),
    ("memory_manager", "simple"),
    ("memory_manager", "buddy"),
    ("memory_manager", "test"),
]
PAIRS = [dict(pair) for pair in itertools.combinations(OPTIONS, 2) if pair[0][0] != pair[1][0]]
CONTRADICTIONS = [{"hop", "stream_input"}, {"front_end", "stream_input"}]


def has_no_meaning(options):
    has_two_heaps = "pools" in options and options.get("memory_manager") in ("simple", "buddy")
    return has_two_heaps or options.keys() in CONTRADICTIONS


def title(options):
    return "+".join(name if name != "memory_manager" else value for name, value in options.items())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Each signature filters and pools a float picture, and adds two int8 vectors."""
    net, random = Builder(), np.random.default_rng(0)
    for key, graph, channels in [("look", net, 4), ("glance", net.subgraph(), 3)]:
        picture = graph.input((1, 10, 4, 2), name="picture")
        total, extra = (graph.input((channels,), "int8", 0.5, 3, name=name) for name in ("total", "extra"))
        x = graph.add("QUANTIZE", [picture], graph.tensor(picture.shape, "int8", 1 / 64, -5))
        weights = graph.constant(random.integers(-99, 99, (channels, 3, 3, 2)), "int8", 1 / 128, 0)
        bias = graph.constant(random.integers(-99, 99, channels), "int32", 1 / 8192, 0)
        features = graph.tensor((1, 8, 2, channels), "int8", 1 / 16, 0, name="features")
        graph.add("CONV_2D", [x, weights, bias], features, padding="VALID", stride_h=1, stride_w=1)
        window = {"filter_height": 2, "filter_width": 2, "stride_h": 2, "stride_w": 2, "padding": "VALID"}
        x = graph.add("MAX_POOL_2D", [features], graph.like(features, shape=(1, 4, 1, channels), name="x"), **window)
        scores = graph.add("DEQUANTIZE", [x], graph.tensor(x.shape))
        both = graph.add("ADD", [total, extra], graph.like(total, name="sum"))
        graph.output(scores, both)
        graph.signature(key, {"picture": picture, "total": total}, {"scores": scores})
    folder = tmp_path_factory.mktemp("pairs")
    net.save(folder / "net.tflite")
    front = Builder()
    samples = front.input((8,), "int16", 1 / 20000, 0)
    front.add("TANH", [front.add("DEQUANTIZE", [samples], front.tensor((8,)))], front.tensor((8,)))
    front.save(folder / "front.tflite")
    (folder / "pools.toml").write_text(POOLS)
    return folder


def test_every_pair_that_has_a_meaning_builds(folder, monkeypatch):
    monkeypatch.chdir(folder)
    model = mcuplan.load("net.tflite")
    for number, options in enumerate(PAIRS):
        if has_no_meaning(options):
            with pytest.raises(mcuplan.UsageError, match=r"has one heap|choose one"):
                mcuplan.plan(model, **options)
        else:
            mcuplan.compile(model, "gen", name=f"pair{number}_{title(options)}", **options)
    sources = list((folder / "gen").glob("*.c"))
    assert len(sources) == len(PAIRS) - 4
    subprocess.run(["gcc", "-std=c99", *WARNINGS, "-fsyntax-only", *sources], check=True)


def share_to_run():
    """Some pairs of any kind, and those that give the ports of several signatures another storage."""
    meaningful = [options for options in PAIRS if not has_no_meaning(options)]
    chosen = [*PAIRS[:3], *PAIRS[5:7], *random.Random(0).sample(meaningful, 7)]
    return list({title(each): each for each in chosen}.values())


@pytest.mark.parametrize("options", share_to_run(), ids=title)
def test_a_pair_matches_the_reference(folder, monkeypatch, options):
    monkeypatch.chdir(folder)
    assert_matches_reference("net.tflite", **options)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (
            {"feedback": ["1:1"], "import_inputs": [1]},
            "'total' cannot both be kept in the state .* and lie in your own",
        ),
        ({"stream_input": True, "import_inputs": [0]}, "'picture' cannot both lie in your own .* and arrive row by"),
        ({"pools": "pools.toml", "import_outputs": [1]}, "'sum' cannot both lie in your own .* and be pinned"),
    ],
)
def test_a_port_has_one_storage(folder, monkeypatch, options, complaint):
    monkeypatch.chdir(folder)
    with pytest.raises(mcuplan.UsageError, match=complaint):
        mcuplan.plan("net.tflite", **options)
