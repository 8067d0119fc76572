/* Runs the model once on bench.sv, between two stores that print the cycle. */
#include "net.h"

__asm__(".section .start, \"ax\"\n li sp, 0x3ffff0\n tail measure\n .previous");

static uint8_t arena[NET_ARENA_BYTES + 1] __attribute__((aligned(16)));
static uint8_t state[NET_STATE_BYTES + 1] __attribute__((aligned(16)));

void measure(void)
{
    volatile uint32_t *const clock = (volatile uint32_t *)0x3ffffc;
    net_memory memory = {.arena = arena, .state = state};
    for (uint32_t i = 0; i < NET_ARENA_BYTES; i++) {
        arena[i] = (uint8_t)(i * 2654435761u >> 24); /* Any inputs will do. */
    }
    net_status status = net_init(&memory);
    *clock = 1;
    status = status == NET_OK ? net_run(&memory) : status;
    if (status == NET_OK) {
        *clock = 1;
    }
    *clock = 0;
}
