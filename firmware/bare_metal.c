/* The part of the platform that all processors share: the C runtime's start, and files through semihosting. */
#include "platform.h"
#include "processor.h"

#include <string.h>

enum { SYS_OPEN = 0x01, SYS_WRITE0 = 0x04, SYS_WRITE = 0x05, SYS_READ = 0x06, SYS_EXIT_EXTENDED = 0x20 };
enum { MODE_READ_BINARY = 1, MODE_WRITE_BINARY = 5 };
#define APPLICATION_EXIT 0x20026u
#define STACK_PAINT 0x57AC6B1Du

/* From sections.ld. */
extern uint8_t data_image[], data_start[], data_end[], bss_start[], bss_end[];
extern uint32_t stack_bottom[];

int main(void);

/* Some startup code calls it from assembly, which link-time optimisation does not see. */
__attribute__((used)) void bare_metal_start(void)
{
    memcpy(data_start, data_image, (uintptr_t)data_end - (uintptr_t)data_start);
    memset(bss_start, 0, (uintptr_t)bss_end - (uintptr_t)bss_start);
#ifdef PLATFORM_DEBUGGER
    debugger_report_speed();
#endif
    bare_metal_exit(main());
}

void bare_metal_fault(const char *cause, uint32_t address)
{
    char digits[9] = "";
    for (int i = 0; i < 8; i++) {
        digits[i] = "0123456789abcdef"[address >> (28 - 4 * i) & 15];
    }
    platform_print("processor fault: ");
    platform_print(cause);
    platform_print(" at pc 0x");
    platform_fail(digits);
}

void platform_fail(const char *reason)
{
    platform_print(reason);
    platform_print("\n");
    bare_metal_exit(1);
}

#ifndef PLATFORM_DEBUGGER
void bare_metal_exit(int status)
{
    const uintptr_t arguments[] = {APPLICATION_EXIT, (uintptr_t)status};
    for (;;) {
        processor_semihost(SYS_EXIT_EXTENDED, arguments);
    }
}

void platform_print(const char *text)
{
    processor_semihost(SYS_WRITE0, text);
}

static uintptr_t open_file(const char *name, uintptr_t mode)
{
    const uintptr_t arguments[] = {(uintptr_t)name, mode, strlen(name)};
    return processor_semihost(SYS_OPEN, arguments);
}

void platform_read(void *to, size_t bytes)
{
    static uintptr_t file;
    file = file ? file : open_file("input.bin", MODE_READ_BINARY);
    const uintptr_t arguments[] = {file, (uintptr_t)to, bytes};
    if (processor_semihost(SYS_READ, arguments) != 0) {
        platform_fail("cannot read input.bin");
    }
}

void platform_write(const void *from, size_t bytes)
{
    static uintptr_t file;
    file = file ? file : open_file("output.bin", MODE_WRITE_BINARY);
    const uintptr_t arguments[] = {file, (uintptr_t)from, bytes};
    if (processor_semihost(SYS_WRITE, arguments) != 0) {
        platform_fail("cannot write output.bin: is the disk full?");
    }
}
#endif

void platform_paint_stack(void)
{
    const uint32_t *top = (const uint32_t *)platform_stack_pointer();
    for (volatile uint32_t *word = stack_bottom; word < top; word++) {
        *word = STACK_PAINT;
    }
}

uintptr_t platform_lowest_stack(void)
{
    const volatile uint32_t *word = stack_bottom;
    while (*word == STACK_PAINT) {
        word++;
    }
    return (uintptr_t)word;
}

void *platform_copy(void *to, const void *from, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++) {
        ((volatile uint8_t *)to)[i] = ((const uint8_t *)from)[i];
    }
    return to;
}

void platform_forbid(const void *start, size_t bytes)
{
    (void)start;
    (void)bytes;
}

void platform_allow(const void *start, size_t bytes)
{
    (void)start;
    (void)bytes;
}

/* What code calls that was built with -fstack-protector or -finstrument-functions. A program may define its own. */

__attribute__((weak)) uintptr_t __stack_chk_guard = 0x00C0FFEEu;

__attribute__((weak)) void __stack_chk_fail(void)
{
    platform_fail("a stack canary was overwritten");
}

__attribute__((weak)) void __cyg_profile_func_enter(void *function, void *caller)
{
    (void)function;
    (void)caller;
}

void __cyg_profile_func_exit(void *function, void *caller) __attribute__((weak, alias("__cyg_profile_func_enter")));

/* The same for --coverage, whose counters nobody reads here. */
__attribute__((weak)) void __gcov_init(void)
{
}

void __gcov_exit(void) __attribute__((weak, alias("__gcov_init")));
void __gcov_merge_add(void) __attribute__((weak, alias("__gcov_init")));
