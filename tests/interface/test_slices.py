"""Runs that yield: --max-slice, and rows that are pushed."""

import numpy as np
import pytest

import mcuplan
from mcuplan.planning import fitting
from mcuplan.planning.slices import work_around_rows
from mcuplan.schedule.slices import slicings
from mcuplan.toolchain import toolchain_for
from tests.builder import Builder
from tests.interface.programs import run_c
from tests.interface.test_generated_c import MEMORY, doubling
from tests.interface.test_slice_limit import shortest_slice
from tests.kernels.layers import Layers
from tests.schedule.test_control_flow import branch, counting_loop
from tests.support import assert_matches_reference


def cuts_of(plan):
    return slicings(plan.schedule, plan.options)


def small_vision_model():
    net = Layers(3)
    x = net.convolution((1, 24, 16, 3), 8, (3, 3))
    x = net.binary("ADD", x, net.convolution(net.depthwise(x), 8))
    net.output(net.convolution(x, 16, (3, 3), (2, 2)))
    return net


def run_on_cortex_m4(folder, source, samples=b""):
    """Returns what the program wrote."""
    (folder / "main.c").write_text(f'#include <string.h>\n#include "platform.h"\n{MEMORY}{source}')
    (folder / "input.bin").write_bytes(samples)
    (folder / "output.bin").write_bytes(b"")
    toolchain = toolchain_for("cortex-m4")
    toolchain.compiler.compile([folder / "net.c"], folder / "net.o")
    toolchain.execute([folder / "main.c", folder / "net.o"], folder / "main.elf", 60)
    return (folder / "output.bin").read_bytes()


def reference_output(path, sample):
    from tflite_micro import runtime

    interpreter = runtime.Interpreter.from_file(str(path))
    interpreter.set_input(sample, 0)
    interpreter.invoke()
    return interpreter.get_output(0).tobytes()


@pytest.mark.parametrize(
    "options",
    [{}, {"optimize": "ram", "stream_input": True, "self_test": True}, {"optimize": "ram", "memory_manager": "buddy"}],
    ids=["whole", "streamed", "buddy"],
)
def test_a_sliced_run_matches_the_reference_at_every_operator(options):
    plan = assert_matches_reference(small_vision_model(), target="cortex-m4", max_slice=9000, checked=True, **options)
    assert sum(cut.pieces for cut in cuts_of(plan)) > 5 * len(plan.layers)


def test_the_images_of_a_batch_are_cut_too():
    net = Layers(1)
    net.output(net.depthwise((5, 2, 2, 4)), net.convolution((3, 9, 9, 4), 4, (3, 3)))
    whole = assert_matches_reference(net, max_slice=10**9)
    plan = assert_matches_reference(net, max_slice=int(cuts_of(whole)[0].cycles * 0.7), checked=True)
    few_images, few_rows = cuts_of(plan)[0], cuts_of(plan)[-1]
    assert 1 < few_images.images < 5 and few_rows.images == 1 and few_rows.rows < 9


@pytest.mark.parametrize(("manager", "max_slice"), [("static", None), ("simple", 2000)])
def test_loops_and_branches_resume(manager, max_slice):
    net = Builder()

    def halved(graph, x):
        return counting_loop(net, graph, 2, [x], lambda body, _, y: [body.add("MUL", [y, 0.5], body.like(y))])[0]

    def step(body, counter, x):
        flipped = body.add("NEG", [x], body.like(x))
        return [branch(net, body, flipped, halved, lambda graph, y: graph.add("ADD", [y, y], graph.like(y)))]

    net.output(*counting_loop(net, net, 5, [net.input((4, 2))], step))
    max_slice = max_slice or shortest_slice(net)
    assert_matches_reference(net, against="litert", memory_manager=manager, max_slice=max_slice, checked=True)


def test_instances_take_turns_and_a_run_can_be_abandoned_without_a_leak(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "overruns", lambda *_: {})  # So that every piece gets a slice of its own.
    doubling(tmp_path, memory_manager="simple", max_slice=1)
    run_c(tmp_path, """
    #include "net.h"
    static int held;
    static void *allocate(size_t bytes) { return held++, malloc(bytes); }
    static void release(void *block) { held--; free(block); }
    static void begin(net_memory *memory, float first) {
        memcpy(net_input_0(memory), (float[]){first, 2, 3, 4}, NET_INPUT_0_BYTES);
        assert(net_start(memory) == NET_OK && net_step(memory) == NET_RUNNING);
    }
    int main(void) {
        NET_ALIGNED static uint8_t arenas[2][64];
        net_memory a = {.arena = arenas[0], .allocate = allocate, .release = release}, b = a;
        b.arena = arenas[1];
        assert(net_start(NULL) == NET_ERROR_NULL && net_step(NULL) == NET_ERROR_NULL);
        assert(net_init(&a) == NET_OK && net_init(&b) == NET_OK && net_step(&a) == NET_ERROR_NOT_STARTED);
        begin(&a, 100);
        assert(held == 1);
        net_stop(&a);
        assert(held == 0 && net_step(&a) == NET_ERROR_NOT_STARTED);
        begin(&a, 100);
        assert(net_init(&a) == NET_OK && held == 0);
        begin(&a, 100);
        assert(net_step(&a) == NET_RUNNING);
        begin(&a, 1);
        begin(&b, 10);
        net_status status;
        do {
            status = net_step(&a);
            assert(net_step(&b) == status);
        } while (status == NET_RUNNING);
        assert(status == NET_OK && held == 0 && net_step(&a) == NET_ERROR_NOT_STARTED);
        assert(!memcmp(net_output_0(&a), (float[]){9, 8, 7, 6}, NET_OUTPUT_0_BYTES));
        assert(!memcmp(net_output_0(&b), (float[]){18, 8, 7, 24}, NET_OUTPUT_0_BYTES));
    }""")  # fmt: skip


def test_a_fifo_of_one_row_delivers_a_whole_input(tmp_path):
    net = Builder()
    x = net.input((1, 6, 1, 2))
    window = {"filter_height": 3, "filter_width": 1, "stride_h": 3, "stride_w": 1, "padding": "VALID"}
    net.add("MAX_POOL_2D", [x], net.tensor((1, 2, 1, 2)), **window)
    mcuplan.compile(net.save(tmp_path), tmp_path, stream_input=True)
    run_c(tmp_path, MEMORY + """
    int main(void) {
        float fifo[2];
        net_memory memory = {.arena = arena, .input_fifo = fifo};
        assert(net_init(&memory) == NET_ERROR_NULL);
        memory.input_fifo_rows = 1;
        assert(net_init(&memory) == NET_OK && !net_next_row(&memory) && net_run(&memory) == NET_ERROR_NULL);
        assert(net_start(&memory) == NET_OK && net_push_row(&memory) == NET_OK && net_step(&memory) == NET_WAITING);
        assert(net_start(&memory) == NET_OK); /* Forgets the row of the abandoned frame. */
        for (int row = 0; row < 6; row++) {
            assert(net_step(&memory) == NET_WAITING);
            memcpy(net_next_row(&memory), (float[]){row, 10 - row}, NET_INPUT_0_ROW_BYTES);
            assert(net_push_row(&memory) == NET_OK);
            assert(!net_next_row(&memory) && net_push_row(&memory) == NET_ERROR_INDEX);
        }
        assert(net_step(&memory) == NET_OK && !net_next_row(&memory));
        assert(!memcmp(net_output_0(&memory), (float[]){2, 10, 5, 7}, NET_OUTPUT_0_BYTES));
    }""")  # fmt: skip


def test_rows_from_a_timer_interrupt_keep_the_pace_that_the_report_allows(tmp_path):
    path = small_vision_model().save(tmp_path)
    plan = mcuplan.compile(path, tmp_path, target="cortex-m4", optimize="ram", stream_input=True, max_slice=20_000)
    frame = np.random.default_rng(0).integers(-128, 128, (1, 24, 16, 3), np.int8)
    # The timer counts 25 MHz and an emulated instruction takes 128 ns, so an instruction is 3.2 ticks.
    ticks = int(3.2 * work_around_rows(plan).most_between_rows)
    written = run_on_cortex_m4(tmp_path, f"#define ROW_TICKS {ticks}" + """
    #define SYST_CSR (*(volatile uint32_t *)0xE000E010)
    #define SYST_RVR (*(volatile uint32_t *)0xE000E014)
    static int8_t frame[NET_INPUT_0_ROWS][NET_INPUT_0_ROW_BYTES], fifo[3][NET_INPUT_0_ROW_BYTES];
    static net_memory memory = {.arena = arena, .input_fifo = fifo, .input_fifo_rows = 3};
    static volatile int rows_sent, lost;
    static void *place;

    /* As a DMA does, it has its place for the whole time that a row takes to arrive. */
    static void await_row(void) {
        place = net_next_row(&memory);
        if (place) memset(place, 0x55, NET_INPUT_0_ROW_BYTES);
        else lost++;
    }
    void SysTick_Handler(void) {
        if (place) memcpy(place, frame[rows_sent], NET_INPUT_0_ROW_BYTES), net_push_row(&memory);
        if (++rows_sent < NET_INPUT_0_ROWS && !lost) await_row();
        else SYST_CSR = 0;
    }
    static int slices_during_frame(uint32_t ticks) {
        int slices = 0;
        net_status status = net_start(&memory);
        rows_sent = lost = 0;
        await_row();
        SYST_RVR = ticks, SYST_CSR = 7;
        do {
            status = net_step(&memory);
            slices += status == NET_RUNNING && rows_sent < NET_INPUT_0_ROWS;
        } while ((status == NET_RUNNING || status == NET_WAITING) && !lost);
        SYST_CSR = 0;
        return status == NET_OK ? slices : -1;
    }
    int main(void) {
        platform_read(frame, sizeof frame);
        if (net_init(&memory) != NET_OK) platform_fail("init");
        if (slices_during_frame(ROW_TICKS / 20) >= 0 || !lost) platform_fail("too fast a camera lost no row");
        if (slices_during_frame(ROW_TICKS) <= 0) platform_fail("rows were lost, or no work was done between them");
        platform_write(net_output_0(&memory), NET_OUTPUT_0_BYTES);
        return 0;
    }""", frame.tobytes())  # fmt: skip
    assert written == reference_output(path, frame)
