/* Runs the model on each sample of input.bin, and checks that it keeps the promises of its header.
 * A sample is one run of each signature, in turn.
 * For each run, output.bin gets the trace (in the checked build), a `struct figures` and the outputs. */
#include "harness.h"
#include "platform.h"

#include <string.h>

#define GUARD_VALUE 0xD5

struct figures {
    uint64_t counted, slices, longest_slice, stack_top, stack_bottom;
};

static const struct input *streamed; /* the input that the running signature takes row by row, if any */
static int32_t next_row;

int harness_read_row(void *user, int row, void *to)
{
    if (user != glue_inputs || !streamed || row != next_row++ || row >= streamed->rows) {
        platform_fail("read_row was not called for each row once, in order, with the user's pointer");
    }
    const size_t row_bytes = streamed->bytes / streamed->rows;
    memcpy(to, streamed->copy + row * row_bytes, row_bytes);
    return 0;
}

void harness_arm_guard(uint8_t *guard)
{
    platform_allow(guard, GUARD_BYTES);
    memset(guard, GUARD_VALUE, GUARD_BYTES);
    platform_forbid(guard, GUARD_BYTES);
}

int harness_guard_holds(const uint8_t *guard)
{
    platform_allow(guard, GUARD_BYTES);
    return guard[0] == GUARD_VALUE && memcmp(guard, guard + 1, GUARD_BYTES - 1) == 0;
}

static void require(int holds, const char *complaint, const char *subject)
{
    if (!holds) {
        platform_print(complaint);
        platform_fail(subject);
    }
}

static void require_ok(const char *complaint, int status)
{
    require(status == 0, complaint, glue_describe(status));
}

/* A run may need nothing that an earlier one left behind, and init nothing at all. */
static void scramble_regions(int32_t sample, int state_too)
{
    for (const struct region *region = glue_regions; region->start; region++) {
        if (state_too || !region->lasts) {
            memset(region->start, 0x71 + 37 * sample, region->bytes);
        }
        harness_arm_guard(region->start - GUARD_BYTES);
        harness_arm_guard(region->start + region->bytes);
    }
}

static void check_promises(int32_t signature)
{
    for (const struct region *region = glue_regions; region->start; region++) {
        require(harness_guard_holds(region->start - GUARD_BYTES), "a write before the start of ", region->name);
        require(harness_guard_holds(region->start + region->bytes), "a write past the end of ", region->name);
    }
    for (const struct input *input = glue_inputs; input->copy; input++) {
        const int must_last = input->is_preserved && input->signature == signature;
        if (must_last && memcmp(glue_input_address(input - glue_inputs), input->copy, input->bytes) != 0) {
            platform_fail("an input that must be preserved was changed");
        }
    }
    if (streamed && next_row != streamed->rows) {
        platform_fail("read_row was not called for every row");
    }
#ifdef WITH_HEAP
    heap_check_empty();
#endif
}

void harness_place_inputs(int32_t signature)
{
    next_row = 0;
    streamed = NULL;
    for (const struct input *input = glue_inputs; input->copy; input++) {
        void *address = glue_input_address(input - glue_inputs);
        if (address && input->signature == signature) {
            memcpy(address, input->copy, input->bytes);
        } else if (input->rows && input->signature == signature) {
            streamed = input;
        }
    }
}

/* The plain build takes a sliced run step by step, to find the longest. The checked build calls run. */
static struct figures measured_run(int32_t signature)
{
    struct figures figures = {0};
    int status;
    harness_place_inputs(signature);
#ifndef WITH_TRACE
    require_ok("start returned ", glue_start(signature));
#endif
    platform_paint_stack();
    do {
        const uint64_t early = platform_counter(), start = platform_counter();
#ifdef WITH_TRACE
        status = glue_invoke(signature); /* The hooks count the cycles of each layer. */
#else
        COUNT_CYCLES(start);
        status = glue_step(signature);
        COUNT_CYCLES(stop);
#endif
        const uint64_t slice = platform_counter() - start - (start - early);
        figures.counted += slice;
        figures.longest_slice = slice > figures.longest_slice ? slice : figures.longest_slice;
        figures.slices++;
    } while (status == glue_running);
    figures.stack_top = platform_stack_pointer();
    figures.stack_bottom = platform_lowest_stack();
    require_ok("run returned ", status);
    return figures;
}

static void read_sample(void)
{
    for (const struct input *input = glue_inputs; input->copy; input++) {
        platform_read(input->copy, input->bytes);
    }
}

/* Under --hop and --front-end, some runs give no outputs. A signature with a shorter window starts later, so that all
 * have their first answer together. */
static void fill_windows(int starts_stream)
{
#ifdef WITH_TRACE
    trace_is_off = 1;
#endif
    for (int32_t run = 0; run < (starts_stream ? glue_longest_wait : glue_longest_period - 1); run++) {
        read_sample();
        for (int32_t signature = 0; signature < glue_signatures; signature++) {
            if (starts_stream ? run >= glue_longest_wait - glue_waiting_runs[signature] : glue_periods[signature] > 1) {
                harness_place_inputs(signature);
                require(glue_invoke(signature) == glue_waiting, "a run did not wait for ", "its window to fill");
                scramble_regions(run + 1, 0);
            }
        }
    }
#ifdef WITH_TRACE
    trace_is_off = 0;
#endif
}

int main(void)
{
    scramble_regions(0, 1);
    require_ok("init returned ", glue_reset());
#ifndef WITH_TRACE
    require_ok("the self-test returned ", glue_known_answer());
#endif
    for (int32_t sample = 0, stream = 0; sample < glue_samples; sample++) {
        const int starts_stream = sample == glue_stream_starts[stream];
        stream += starts_stream;
        if (glue_starts_fresh || (starts_stream && sample > 0)) {
            require_ok("init returned ", glue_reset());
        }
        fill_windows(starts_stream);
        read_sample();
        for (int32_t signature = 0; signature < glue_signatures; signature++) {
            const struct figures figures = measured_run(signature);
#ifdef WITH_TRACE
            trace_run_ended(signature + 1 == glue_signatures);
#endif
            check_promises(signature);
            platform_write(&figures, sizeof figures);
            glue_write_outputs(signature);
            scramble_regions(sample + 1, 0);
        }
    }
#if defined(WITH_HEAP) && !defined(WITH_TRACE)
    heap_check_failures();
#endif
    return 0;
}
