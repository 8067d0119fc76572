"""With --hop or --front-end, a model ships like any other: as an image, in a package, in pools and in a group."""

import pytest

import mcuplan
from tests.firmware.test_packages import run_example
from tests.interface.programs import run_c
from tests.signals.test_front_end import FRAMES, spotter
from tests.support import assert_matches_reference, load

POOLS = """
[pools.fast]
is_internal = true
size_hint_bytes = 64
[pools.slow]
inputs = [0]
[pools.rom]
kind = "constant"
"""


@pytest.fixture(params=["hop", "front end"])
def options(request, tmp_path):
    if request.param == "hop":
        return {"hop": 2}
    mcuplan.features(tmp_path / "front.tflite", **FRAMES)
    return {"hop": 2, "front_end": tmp_path / "front.tflite"}


def test_an_image_waits_and_answers(options, tmp_path):
    model = load(spotter())
    mcuplan.image(model, tmp_path / "net.bin", target="cortex-m4", address=0x08040000, **options)
    (result,) = mcuplan.verify(model, image=tmp_path / "net.bin", samples=4, checked=False, **options).targets
    assert result.failures == ()


def test_a_packages_example_runs_until_it_has_an_answer(options, tmp_path):
    mcuplan.package(load(spotter()), tmp_path / "net", format="esp-idf", **options)
    assert "status 0," in run_example(tmp_path / "net", "app_main")


def test_pools_hold_the_hop_and_the_constants(options, tmp_path):
    (tmp_path / "pools.toml").write_text(POOLS)
    plan = assert_matches_reference(spotter(), pools=tmp_path / "pools.toml", samples=4, **options)
    assert plan.address(plan.inputs[0]).region.name == "slow"


def test_a_stream_survives_another_models_turn_on_the_arena(options, tmp_path):
    """Two copies of a model get the same stream, and the arena is overwritten between their turns only for one."""
    members = [tmp_path / "one.tflite", tmp_path / "two.tflite"]
    for path in members:
        spotter().save(path)
    mcuplan.group(members, tmp_path, name="both", **options)
    run_c(tmp_path, """
    #include "both.h"
    BOTH_ALIGNED static uint8_t shared[BOTH_ARENA_BYTES], own[TWO_ARENA_BYTES], states[2][4096];
    static both_group group = {.arena = shared};
    static one_memory one = {.state = states[0]};
    static two_memory two = {.arena = own, .state = states[1]};
    int main(void) {
        int answers = 0;
        assert(two_init(&two) == TWO_OK);
        for (int run = 0; run < 16; run++) {
            assert(both_acquire_one(&group, &one) == ONE_OK);
            assert(run > 0 || one_init(&one) == ONE_OK);
            for (int i = 0; i < ONE_INPUT_0_COUNT; i++) {
                one_input_0(&one)[i] = two_input_0(&two)[i] = (int8_t)((run + 3) * i * i % 120);
            }
            const one_status status = one_run(&one);
            assert((int)status == (int)two_run(&two));
            answers += status == ONE_OK;
            assert(status == ONE_WAITING || !memcmp(one_output_0(&one), two_output_0(&two), ONE_OUTPUT_0_BYTES));
            assert(both_release_one(&group, &one) == ONE_OK);
            memset(shared, run, sizeof shared);
        }
        return answers < 4;
    }
    """)  # fmt: skip
