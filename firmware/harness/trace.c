/* The step hooks of the checked build. Each call of a layer adds to output.bin, in this order:
 * the layer and its rows, which a crash leaves as the last record; its figures; and what it computed. */
#include "harness.h"
#include "platform.h"

#define END_OF_RUN (-1)

int trace_is_off;
static uint64_t start;
static int is_first_sample = 1; /* painting the stack is slow, and one sample shows enough */

__attribute__((noinline)) int trace_before(int32_t layer, int32_t first_row, int32_t rows)
{
    const int32_t call[] = {layer, first_row, rows};
    if (trace_is_off) {
        return 0;
    }
    platform_write(call, sizeof call);
    if (is_first_sample) {
        platform_paint_stack();
    }
    start = platform_counter();
    COUNT_CYCLES(start);
    return 0;
}

/* Apart from the hook, whose frame would otherwise hide the stack of a small kernel. */
__attribute__((noinline)) static void write_dumps(const void *memory, int32_t layer, int32_t first_row, int32_t rows)
{
    for (int32_t i = checked_first_dump[layer]; i < checked_first_dump[layer + 1]; i++) {
        const struct dump *dump = &checked_dumps[i];
        const uint8_t *base = checked_buffer_base(memory, dump->buffer);
        for (int32_t image = 0; image < dump->images; image++) {
            const int32_t offset = dump->offset + image * dump->image_bytes + first_row * dump->row_bytes;
            platform_write(base + offset % dump->buffer_bytes, dump->row_bytes ? rows * dump->row_bytes : dump->image_bytes);
        }
    }
}

__attribute__((noinline)) int trace_after(const void *memory, int32_t layer, int32_t first_row, int32_t rows)
{
    static uint64_t figures[2];
    if (trace_is_off) {
        return 0;
    }
    COUNT_CYCLES(stop);
    figures[0] = platform_counter() - start;
    figures[1] = is_first_sample ? platform_lowest_stack() : 0;
    platform_write(figures, sizeof figures);
    if (layer != END_OF_RUN) {
        write_dumps(memory, layer, first_row, rows);
    }
    return 0;
}

/* A call with no layer between the hooks, so that its figures are their own cost. */
void trace_run_ended(int ends_sample)
{
    trace_before(END_OF_RUN, 0, 0);
    trace_after(NULL, END_OF_RUN, 0, 0);
    is_first_sample &= !ends_sample;
}
