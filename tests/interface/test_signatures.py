"""Several signatures on one arena and one state."""

import numpy as np
import pytest

import mcuplan
from mcuplan.errors import ModelWarning
from tests.builder import Builder
from tests.interface.programs import run_c
from tests.schedule.test_control_flow import handle
from tests.support import load

WIDTH = 16
MATRIX = np.random.default_rng(0).integers(-3, 4, (WIDTH, WIDTH)).astype(np.float32)
KEYS = ["infer", "learn/1", "peek"]


@pytest.fixture
def model(tmp_path):
    """`infer` gives MATRIX @ x + bias, `learn/1` adds MATRIX @ x - y to the bias, and `peek` gives the bias."""
    net = Builder()
    learn, peek, setup = net.subgraph(), net.subgraph(), net.subgraph()
    setup.add("ASSIGN_VARIABLE", [handle(setup, "bias"), setup.constant(np.arange(WIDTH)[None], "float32")], [])

    def bias_in(graph):
        graph.add("CALL_ONCE", [], [], init_subgraph_index=setup)
        variable = handle(graph, "bias")
        return variable, graph.add("READ_VARIABLE", [variable], graph.tensor((1, WIDTH)))

    def product(graph, x):
        return graph.add("FULLY_CONNECTED", [x, graph.constant(MATRIX), None], graph.like(x, name=f"p{graph.index}"))

    x = net.input((1, WIDTH))
    y = net.add("ADD", [product(net, x), bias_in(net)[1]], net.like(x))
    net.output(y)
    net.signature("infer", {"x": x}, {"y": y})

    x, y = learn.input((1, WIDTH)), learn.input((1, WIDTH))
    variable, bias = bias_in(learn)
    error = learn.add("SUB", [product(learn, x), y], learn.like(x))
    learn.add("ASSIGN_VARIABLE", [variable, learn.add("ADD", [bias, error], learn.like(x))], [])
    learn.output(error, bias)
    learn.signature("learn/1", {"x": x, "y": y}, {"error": error, "before": bias})

    peek.output(bias := bias_in(peek)[1])
    peek.signature("peek", {}, {"bias": bias})
    return net.save(tmp_path)


def floats(values):
    return f"(float[]){{{', '.join(map(str, values))}}}"


@pytest.mark.parametrize(
    "options",
    [{}, {"memory_manager": "buddy", "max_slice": 10**4}, {"optimize": "ram", "preserve_inputs": True}],
    ids=["plain", "sliced", "preserved"],
)
def test_signatures_share_their_variables(model, tmp_path, options):
    mcuplan.compile(model, tmp_path, signature=KEYS, **options)
    x, y = np.random.default_rng(1).integers(-9, 9, (2, WIDTH))
    first, error = np.arange(WIDTH), MATRIX @ x - y
    run_c(tmp_path, f"""
    #include "net.h"
    #define HOLDS(output, ...) assert(!memcmp(output(&memory), __VA_ARGS__, NET_INFER_OUTPUT_0_BYTES))
    #define PUT(input, ...) memcpy(input(&memory), __VA_ARGS__, NET_INFER_INPUT_0_BYTES)
    NET_ALIGNED static uint8_t arena[NET_ARENA_BYTES], state[NET_STATE_BYTES];
    int main(void) {{
        net_memory memory = {{.arena = arena, .state = state}};
        assert(NET_LEARN_1_INPUTS == 2 && NET_PEEK_INPUTS == 0 && NET_INPUTS == 3);
        assert(net_init(&memory) == NET_OK);
        PUT(net_infer_in_x, {floats(x)});
        assert(net_run_infer(&memory) == NET_OK);
        HOLDS(net_infer_out_y, {floats(MATRIX @ x + first)});
        for (int i = 0; i < 2; i++) {{
            memset(arena, 0x7F, sizeof arena);
            PUT(net_learn_1_in_x, {floats(x)});
            PUT(net_learn_1_input_1, {floats(y)});
            assert(net_run_learn_1(&memory) == NET_OK);
        }}
        HOLDS(net_learn_1_out_error, {floats(error)});
        HOLDS(net_learn_1_out_before, {floats(first + error)});
        void *data;
        assert(net_map(&memory, NET_LEARN_1_OUTPUT_1_TENSOR, &data) == NET_OK && data == net_learn_1_output_1(&memory));
        PUT(net_infer_in_x, {floats(x)});
        assert(net_run_infer(&memory) == NET_OK);
        HOLDS(net_infer_out_y, {floats(MATRIX @ x + first + 2 * error)});
        assert(net_init(&memory) == NET_OK && net_run_peek(&memory) == NET_OK);
        HOLDS(net_peek_out_bias, {floats(first)});
    }}""", "-DNET_CHECKED")  # fmt: skip


def test_the_arena_is_the_largest_one_and_weights_are_stored_once(model):
    together, alone = mcuplan.plan(model, signature=KEYS), [mcuplan.plan(model, signature=key) for key in KEYS]
    assert together.arena_bytes == max(plan.arena_bytes for plan in alone)
    assert together.constant_bytes == alone[0].constant_bytes >= MATRIX.nbytes
    assert together.state_bytes == 4 * WIDTH


def test_a_pool_may_pin_a_tensor_of_any_signature(model, tmp_path):
    (tmp_path / "pools.toml").write_text('[pools.fast]\n[pools.slow]\ntensors = ["p1"]\n')
    plan = mcuplan.plan(model, signature=KEYS, pools=tmp_path / "pools.toml")
    (pinned,) = (tensor for tensor in plan.schedule.program.parts if tensor.name == "p1")
    assert plan.address(pinned).region.name == "slow"


def test_the_default_signature_is_named(model):
    with pytest.warns(ModelWarning, match="signature 'infer' was taken; --signature can .* 'learn/1', 'peek'"):
        mcuplan.plan(model)


def test_each_signature_has_ports_of_its_own(tmp_path):
    """Two stream rows of different widths through one FIFO. The third needs its input whole, and keeps a total."""
    net = Builder()
    for key, graph, width in [("wide", net, 3), ("thin", net.subgraph(), 1)]:
        x = graph.input((4, width))
        graph.signature(key, {"x": x}, {"y": graph.add("SUM", [x, [1]], graph.tensor((4,)))})
    graph = net.subgraph()
    x, total = graph.input((2,)), graph.input((2,))
    y = graph.add("ADD", [graph.add("REVERSE_V2", [x, [0]], graph.like(x)), total], graph.like(x))
    graph.signature("count", {"x": x, "total": total}, {"y": y})
    options = {"stream_input": True, "import_outputs": [0], "feedback": ["y:total"]}
    mcuplan.compile(net.save(tmp_path), tmp_path, signature=["wide", "thin", "count"], **options)
    run_c(tmp_path, """
    #include "net.h"
    NET_ALIGNED static uint8_t arena[NET_ARENA_BYTES], state[NET_STATE_BYTES];
    static float fifo[2 * 3], sums[4];
    static net_memory memory = {.arena = arena, .state = state, .input_fifo = fifo, .input_fifo_rows = 2};
    static net_status push_rows(size_t row_bytes) {
        net_status status;
        for (float row = 0; (status = net_step(&memory)) == NET_WAITING; row++) {
            memcpy(net_next_row(&memory), (float[]){row, 10, 100}, row_bytes);
            assert(net_push_row(&memory) == NET_OK);
        }
        return status;
    }
    int main(void) {
        memory.wide_output_0 = memory.count_output_0 = sums;
        assert(net_init(&memory) == NET_OK && net_start_thin(&memory) == NET_ERROR_NULL);
        assert(net_start_wide(&memory) == NET_OK && push_rows(NET_WIDE_INPUT_0_ROW_BYTES) == NET_OK);
        assert(!memcmp(sums, (float[]){110, 111, 112, 113}, sizeof sums));
        memory.thin_output_0 = sums;
        assert(net_start_thin(&memory) == NET_OK && push_rows(NET_THIN_INPUT_0_ROW_BYTES) == NET_OK);
        assert(!memcmp(sums, (float[]){0, 1, 2, 3}, sizeof sums));
        for (int run = 0; run < 3; run++) {
            memcpy(net_count_in_x(&memory), (float[]){1, 2}, NET_COUNT_INPUT_0_BYTES);
            assert(net_start_count(&memory) == NET_OK && !net_next_row(&memory) && net_step(&memory) == NET_OK);
        }
        assert(sums[0] == 6 && sums[1] == 3);
    }""", "-DNET_CHECKED")  # fmt: skip


@pytest.mark.parametrize("options", [{}, {"optimize": "ram"}, {"optimize": "ram", "preserve_inputs": True}])
def test_each_signature_keeps_its_best_order(options):
    """Each has branches that widen and narrow again. The file lists the first's in a bad order."""
    net = Builder()
    for key, graph in [("across", net), ("down", net.subgraph())]:
        x = graph.input((1, 16, 2))
        wide = (graph.add("TILE", [x, [1, 1, 8 + n]], graph.tensor((1, 16, 16 + 2 * n))) for n in range(3))
        tiles = list(wide) if key == "across" else wide
        sums = [graph.add("SUM", [each, [2]], graph.tensor((1, 16))) for each in tiles]
        graph.signature(key, {"x": x}, {f"y{n}": each for n, each in enumerate(sums)})
    model, keys = load(net), ["across", "down"]
    alone = [mcuplan.plan(model, signature=key, **options).arena_bytes for key in keys]
    assert mcuplan.plan(model, signature=keys, **options).arena_bytes == max(alone) < 2 * 16 * 16 * 4
