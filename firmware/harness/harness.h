/* The program that `mcuplan verify` builds around a model. Only its glue knows the model. */
#ifndef HARNESS_H
#define HARNESS_H

#include <stddef.h>
#include <stdint.h>

/* Memory that the model is handed, with GUARD_BYTES on either side. The list ends with a NULL start. */
struct region {
    const char *name;
    uint8_t *start;
    size_t bytes;
    int lasts; /* from one run to the next */
};

/* An input, and the harness's own copy of it. The list ends with a NULL copy. */
struct input {
    uint8_t *copy;
    size_t bytes;
    int32_t signature;
    int32_t rows; /* 0 unless it is streamed */
    int is_preserved;
};

/* Bytes of a tensor to record after each call of a layer. Those of one layer are adjacent. */
struct dump {
    int32_t buffer, buffer_bytes, offset;
    int32_t images, image_bytes;
    int32_t row_bytes; /* 0: all of each image, whichever rows the call had */
};

#define GUARD_BYTES 256

/* COUNT_CYCLES(start) and COUNT_CYCLES(stop) enclose what cycle_counter.c counts. They are labels, and cost nothing. */
#ifndef PLATFORM_IS_HOST
#define COUNT_CYCLES(edge) __asm__ volatile("count_cycles_" #edge "_%=:" : : : "memory")
#else
#define COUNT_CYCLES(edge) ((void)0)
#endif

/* glue.c.j2, or image_glue.c.j2 */
extern const struct region glue_regions[];
extern const struct input glue_inputs[];
extern const int32_t glue_samples, glue_signatures;
extern const int32_t glue_waiting_runs[], glue_longest_wait; /* by signature, the runs before a window is full */
extern const int32_t glue_periods[], glue_longest_period; /* from then on, one run in so many gives outputs */
extern const int glue_waiting; /* what the runs without outputs give */
extern const int32_t glue_stream_starts[]; /* the first sample of each stream, and then -1 */
extern const int glue_starts_fresh; /* whether the state is reset before each sample */
extern const int glue_running; /* what glue_step gives while the run has more to do */
int glue_reset(void);
int glue_invoke(int32_t signature);
int glue_start(int32_t signature);
int glue_step(int32_t signature); /* a whole run, unless the model has time slices */
int glue_known_answer(void); /* the self-test, if there is one */
void *glue_input_address(int32_t index); /* NULL if it is streamed or empty */
void glue_write_outputs(int32_t signature);
const char *glue_describe(int status);

/* harness.c */
int harness_read_row(void *user, int row, void *to);
void harness_place_inputs(int32_t signature);
void harness_arm_guard(uint8_t *guard);
int harness_guard_holds(const uint8_t *guard);

/* trace.c and checked.c.j2, in the checked build */
extern const struct dump checked_dumps[];
extern const int32_t checked_first_dump[];
const uint8_t *checked_buffer_base(const void *memory, int32_t buffer);
extern int trace_is_off;
int trace_before(int32_t layer, int32_t first_row, int32_t rows);
int trace_after(const void *memory, int32_t layer, int32_t first_row, int32_t rows);
void trace_run_ended(int ends_sample);

/* heap.c, for the `simple` memory manager. The glue defines the data. */
struct block {
    size_t offset, bytes;
};
extern uint8_t glue_heap_space[];
extern struct block glue_blocks[];
extern const size_t glue_heap_space_bytes, glue_promised_bytes;
extern const int glue_out_of_memory;
void *heap_take(size_t bytes);
void heap_return(void *block);
void heap_check_empty(void);
void heap_check_failures(void);

#endif
