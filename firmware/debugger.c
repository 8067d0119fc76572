/* The platform's input and output on a board, through any GDB server. Semihosting would not do, since each server
 * turns it on in its own way. The program stops at a breakpoint instead, and mcuplan/toolchain/gdb.py serves it. */
#include "platform.h"
#include "processor.h"

#include <string.h>

enum { PRINT, READ, WRITE, EXIT, SPEED };

#define PROBED_LINES 32
#define WORDS_APART 16 /* further than any flash's line, so that each read is a miss */

volatile struct {
    uint32_t operation, address, length;
} debugger_request;

__attribute__((noinline, used)) void debugger_stop(void)
{
    __asm__ volatile("" ::: "memory");
}

static void ask(uint32_t operation, const void *address, uint32_t length)
{
    debugger_request.operation = operation;
    debugger_request.address = (uintptr_t)address;
    debugger_request.length = length;
    debugger_stop();
}

void platform_print(const char *text)
{
    ask(PRINT, text, strlen(text));
}

void platform_read(void *to, size_t bytes)
{
    ask(READ, to, bytes);
}

void platform_write(const void *from, size_t bytes)
{
    ask(WRITE, from, bytes);
}

void bare_metal_exit(int status)
{
    for (;;) {
        ask(EXIT, NULL, status);
    }
}

__attribute__((noinline)) static int32_t cycles_to_read(const volatile uint32_t *words, int32_t apart)
{
    const uint64_t start = platform_counter();
    for (int32_t i = 0; i < PROBED_LINES; i++) {
        (void)words[i * apart];
    }
    return (int32_t)(platform_counter() - start);
}

/* Nothing here knows the chip's clock tree, so its speed is measured. The host times ever longer waits, until it has
 * seen enough and clears `goes_on`. */
void debugger_report_speed(void)
{
    static const uint32_t in_flash[PROBED_LINES * WORDS_APART] = {1};
    static volatile struct {
        uint32_t goes_on, waited, flash_reads;
        int32_t flash_delay;
    } speed = {1, 0, PROBED_LINES, 0};
    cycles_to_read(&speed.waited, 0); /* This brings the code into any cache. */
    speed.flash_delay = cycles_to_read(in_flash, WORDS_APART) - cycles_to_read(&speed.waited, 0);
    for (uint32_t cycles = 1u << 14; ask(SPEED, (const void *)&speed, sizeof speed), speed.goes_on; cycles *= 2) {
        const uint64_t start = platform_counter();
        while ((speed.waited = (uint32_t)(platform_counter() - start)) < cycles) {
        }
    }
}
