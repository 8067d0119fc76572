"""Memory that instances or models share gives the right answer or an error, and a header goes with one source."""

import json
import re
import subprocess

import numpy as np
import pytest

import mcuplan
from tests.builder import Builder
from tests.interface.programs import run_c
from tests.interface.test_generated_c import MEMORY, RUN, doubling

TURNS = """
static void put(net_memory *memory, float first) {
    memcpy(net_input_0(memory), (float[]){first, 2, 3, 4}, NET_INPUT_0_BYTES);
}
static net_status finish(net_memory *memory) {
    net_status status;
    while ((status = net_step(memory)) == NET_RUNNING) {}
    return status;
}
"""


def pools_file(folder, text):
    (folder / "pools.toml").write_text(text)
    return folder / "pools.toml"


def test_an_instance_whose_paused_run_lost_an_internal_pool_gets_an_error(tmp_path):
    pools = pools_file(tmp_path, "[pools.fast]\nis_internal = true\n[pools.own]\ninputs = [0]\noutputs = [0]\n")
    doubling(tmp_path, pools=pools, max_slice=600)
    run_c(tmp_path, '#include "net.h"' + TURNS + """
    int main(void) {
        NET_ALIGNED static uint8_t own[2][64];
        net_memory a = {.own = own[0]}, b = {.own = own[1]};
        put(&a, 1), put(&b, 10);
        assert(net_start(&a) == NET_OK && net_step(&a) == NET_RUNNING && net_run(&b) == NET_OK);
        assert(net_step(&a) == NET_ERROR_BUSY && net_step(&a) == NET_ERROR_NOT_STARTED);
        put(&a, 1);
        assert(net_start(&a) == NET_OK && finish(&a) == NET_OK);
        assert(net_output_0(&a)[0] == 9 && net_output_0(&b)[0] == 18);
    }""")  # fmt: skip


def test_inputs_and_outputs_in_an_internal_pool_belong_to_one_instance(tmp_path):
    net = Builder()
    x = net.input((1,))
    net.add("SUB", [x, net.input((1,))], net.like(x))
    mcuplan.compile(net.save(tmp_path), tmp_path, pools=pools_file(tmp_path, "[pools.fast]\nis_internal = true\n"))
    (tmp_path / "hooks.h").write_text("int interrupt(void);\n#define NET_BEFORE_STEP(...) interrupt()\n")
    run_c(tmp_path, """
    #include "net.h"
    static net_memory a, b;
    static int interrupts;
    static void put(net_memory *memory, float x, float y) { *net_input_0(memory) = x, *net_input_1(memory) = y; }
    int interrupt(void) {
        if (interrupts-- > 0) put(&b, 50, 1), assert(net_run(&b) == NET_ERROR_BUSY);
        return 0;
    }
    int main(void) {
        void *data;
        put(&a, 5, 1), put(&b, 50, 1);
        assert(net_run(&a) == NET_ERROR_BUSY && net_run(&b) == NET_OK && *net_output_0(&b) == 49);
        assert(net_output_0(&a) == NULL && net_map(&a, NET_OUTPUT_0_TENSOR, &data) == NET_ERROR_BUSY);
        *net_input_1(&a) = 2;
        assert(net_run(&a) == NET_ERROR_BUSY && net_output_0(&b) == NULL); /* Its other input is still b's. */
        put(&a, 5, 2);
        assert(net_run(&a) == NET_OK && *net_output_0(&a) == 3);
        put(&a, 5, 2), interrupts = 1;
        assert(net_run(&a) == NET_ERROR_BUSY && net_run(&b) == NET_ERROR_BUSY); /* Each wrote over the other. */
    }""", '-DNET_CONFIG_HEADER="hooks.h"')  # fmt: skip


def test_a_group_is_not_released_during_a_run(tmp_path):
    doubling(tmp_path, max_slice=600)
    mcuplan.group([tmp_path / "net.json"], tmp_path, "both")
    run_c(tmp_path, '#include "both.h"' + TURNS + """
    BOTH_ALIGNED static uint8_t arena[BOTH_ARENA_BYTES];
    int main(void) {
        both_group group = {.arena = arena};
        net_memory memory = {.arena = NULL};
        assert(both_acquire_net(&group, &memory) == NET_OK);
        put(&memory, 1);
        assert(net_start(&memory) == NET_OK && net_step(&memory) == NET_RUNNING);
        assert(both_release_net(&group, &memory) == NET_ERROR_BUSY);
        assert(finish(&memory) == NET_OK && net_output_0(&memory)[0] == 9);
        assert(net_start(&memory) == NET_OK && both_release_net(&group, &memory) == NET_ERROR_BUSY);
        net_stop(&memory);
        assert(both_release_net(&group, &memory) == NET_OK);
    }""")  # fmt: skip


def test_a_group_has_one_copy_of_an_internal_pool(tmp_path):
    pools = pools_file(tmp_path, '[pools.fast]\nis_internal = true\nsection = ".fast"\nsize_hint_bytes = 1420\n')
    small, large = doubling(tmp_path, pools=pools), doubling(tmp_path, 70, "large", pools=pools)
    assert large.arena_bytes <= 1420 < small.arena_bytes + large.arena_bytes
    mcuplan.group([tmp_path / "net.tflite", tmp_path / "large.tflite"], tmp_path, "both", pools=pools)
    run_c(tmp_path, '#include "both.h"' + RUN + """
    int main(void) {
        both_group group = {.owner = NULL};
        net_memory small = {.fast = NULL};
        large_memory large = {.fast = NULL};
        assert(both_acquire_large(&group, &large) == LARGE_OK && large_run(&large) == LARGE_OK);
        assert(net_run(&small) == NET_ERROR_NULL && both_release_large(&group, &large) == LARGE_OK);
        assert(both_acquire_net(&group, &small) == NET_OK && run(&small) == NET_OK);
    }""")  # fmt: skip
    subprocess.run(["gcc", "-c", "net.c", "large.c"], cwd=tmp_path, check=True)
    sections = subprocess.check_output(["size", "-A", "net.o", "large.o"], cwd=tmp_path, text=True)
    assert re.findall(r"\.fast +(\d+)", sections) == [str(large.arena_bytes)]


def test_the_limit_of_a_constant_pool_holds_for_the_whole_group(tmp_path):
    text = '[pools.near]\nkind = "constant"\nsize_hint_bytes = 600\n'
    pools, models = pools_file(tmp_path, text + '[pools.far]\nkind = "constant"\n'), []
    for name in ("one", "two"):
        net = Builder()
        x = net.input((100,))
        net.add("ADD", [x, net.constant(np.arange(100), "float32")], net.like(x))
        models.append(net.save(tmp_path / f"{name}.tflite"))
        mcuplan.compile(models[-1], tmp_path, pools=pools)
    reports = [model.with_suffix(".json") for model in models]
    with pytest.raises(mcuplan.DoesNotFitError, match="needs 800 bytes of pool 'near', which has 600: one keeps 400"):
        mcuplan.group(reports, tmp_path)
    mcuplan.group(models, tmp_path, pools=pools)
    mcuplan.group(reports, tmp_path)
    sizes = [{pool["name"]: pool["bytes"] for pool in json.loads(path.read_text())["pools"]} for path in reports]
    assert [(each["near"], each["far"]) for each in sizes] == [(400, 0), (0, 400)]
    with pytest.raises(mcuplan.DoesNotFitError, match="other models already take 400 bytes of pool 'near'"):
        mcuplan.group(models, tmp_path, pools=pools_file(tmp_path, text))


def test_neither_a_stale_source_nor_a_stale_caller_builds(tmp_path):
    def gcc(*arguments):
        return subprocess.run(["gcc", "-O2", *arguments], cwd=tmp_path, capture_output=True, text=True, check=False)

    doubling(tmp_path)
    (tmp_path / "main.c").write_text(MEMORY + "int main(void) { return net_init(&(net_memory){.arena = arena}); }")
    (tmp_path / "old.c").write_text((tmp_path / "net.c").read_text())
    assert gcc("-c", "main.c").returncode == gcc("main.o", "old.c").returncode == 0
    doubling(tmp_path, size=5)
    assert "net.h and net.c were not generated together" in gcc("-c", "old.c").stderr
    assert "undefined reference to `net_init_stamp_" in gcc("main.o", "net.c").stderr
    assert gcc("main.c", "net.c").returncode == 0


@pytest.mark.parametrize(("feedback", "advice"), [((), "Call it once"), (["0:0"], "each input that does not continue")])
def test_the_header_says_when_init_is_due_and_opens_with_names_that_it_has(tmp_path, feedback, advice):
    doubling(tmp_path, feedback=feedback)
    opening, _, rest = (tmp_path / "net.h").read_text().partition("#ifndef")
    names = re.findall(r"^ \*   (\w+)", opening, re.M)
    assert {"net_init", "net_run", "net_output_0", "NET_ARENA_BYTES"} <= set(names) <= set(re.findall(r"\w+", rest))
    assert advice in rest
