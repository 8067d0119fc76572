/* Firmware that lends its models all their memory. input.bin has two images, each followed by its inputs.
 * The first takes a pool, pushed rows and an imported output; the second has the signatures "first" and "second". */
#include "mcuplan_loader.h"
#include "platform.h"

#include <string.h>

#define REQUIRE(condition) ((condition) ? (void)0 : platform_fail(#condition))
#define ALIGNED __attribute__((aligned(16)))

static ALIGNED uint8_t arena[256], state[256], fast[4096], fifo[16], scores[2][10];
static mcuplan_model model = {(const void *)SLOT, 64 * 1024, NULL, 0, state, sizeof state, NULL};

static void program_slot(void)
{
    uint32_t bytes;
    platform_read(&bytes, sizeof bytes);
    platform_read((void *)SLOT, bytes);
}

static void run_on_pushed_rows(void)
{
    mcuplan_status status = mcuplan_start(&model);
    while (status == MCUPLAN_OK || status == MCUPLAN_RUNNING || status == MCUPLAN_WAITING) {
        if (status == MCUPLAN_WAITING) {
            platform_read(mcuplan_next_row(&model), mcuplan_details_of(&model)->signatures[0].row_bytes);
            REQUIRE(mcuplan_push_row(&model) == MCUPLAN_OK);
        }
        if ((status = mcuplan_step(&model)) == MCUPLAN_OK) {
            return;
        }
    }
    platform_fail("the run failed");
}

static void serve_the_camera(void)
{
    mcuplan_block pools[] = {{"unused", NULL, 0}, {"fast", fast, 1}};
    mcuplan_block buffers[] = {{"input_fifo", fifo, sizeof fifo}, {"output_0", scores[0], 10}, {"input_0", fast, 64}};
    mcuplan_loans loans = {.pools = pools, .pool_count = 2, .buffers = buffers, .buffer_count = 2};
    REQUIRE(mcuplan_load(&model) == MCUPLAN_ERROR_ARENA);
    REQUIRE(mcuplan_load_with(&model, &loans) == MCUPLAN_ERROR_LOAN);
    pools[1].bytes = sizeof fast;
    loans.buffer_count = 3;
    REQUIRE(mcuplan_load_with(&model, &loans) == MCUPLAN_ERROR_LOAN);
    loans.buffer_count = 2;
    REQUIRE(mcuplan_load_with(&model, &loans) == MCUPLAN_OK);
    REQUIRE(mcuplan_input(&model, 0) == NULL);

    run_on_pushed_rows();
    REQUIRE(mcuplan_lend(&model, &(mcuplan_block){"output_0", scores[1], 10}) == MCUPLAN_OK);
    run_on_pushed_rows();
    platform_write(scores, sizeof scores);

    const mcuplan_details *details = mcuplan_details_of(&model);
    platform_write(&details->version, sizeof details->version);
    platform_write(details->data, details->data_bytes + 1);
}

static void serve_two_signatures(void)
{
    model.arena = arena;
    model.arena_bytes = sizeof arena;
    REQUIRE(mcuplan_load(&model) == MCUPLAN_OK);
    REQUIRE(mcuplan_select(&model, "third") == NULL);
    for (int turn = 0; turn < 2; turn++) {
        const mcuplan_signature *signature = mcuplan_select(&model, turn == 0 ? "second" : "first");
        platform_read(mcuplan_input(&model, 0), signature->inputs[0].bytes);
        REQUIRE(mcuplan_run(&model) == MCUPLAN_OK);
        platform_write(mcuplan_output(&model, 0), signature->outputs[0].bytes);
    }

    /* This call goes past the loader, whose own frame the image cannot know. */
    platform_paint_stack();
    REQUIRE(model.image->run(state) == MCUPLAN_OK);
    const uintptr_t stack_bytes = platform_stack_pointer() - platform_lowest_stack();
    REQUIRE(stack_bytes <= mcuplan_details_of(&model)->stack_bytes);
}

int main(void)
{
    program_slot();
    serve_the_camera();
    program_slot();
    serve_two_signatures();
    return 0;
}
