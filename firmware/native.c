/* The platform as an ordinary process. */
#include "platform.h"

#include <stdio.h>
#include <stdlib.h>

#ifdef SANITIZED
#include <sanitizer/asan_interface.h>

/* Nothing here uses malloc, and the leak checker fails under a debugger and in many containers. */
const char *__asan_default_options(void)
{
    return "detect_leaks=0";
}
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
#endif

void platform_print(const char *text)
{
    fputs(text, stderr);
}

void platform_fail(const char *reason)
{
    fprintf(stderr, "%s\n", reason);
    exit(1);
}

void platform_read(void *to, size_t bytes)
{
    static FILE *file;
    file = file ? file : fopen("input.bin", "rb");
    if (!file || fread(to, 1, bytes, file) != bytes) {
        platform_fail("cannot read input.bin");
    }
}

void platform_write(const void *from, size_t bytes)
{
    static FILE *file;
    file = file ? file : fopen("output.bin", "wb");
    /* Flushed at once, so that the file shows how far a crashed run came. */
    if (!file || fwrite(from, 1, bytes, file) != bytes || fflush(file) != 0) {
        platform_fail("cannot write output.bin: is the disk full?");
    }
}

uint64_t platform_counter(void)
{
    return 0;
}

void platform_paint_stack(void)
{
}

uintptr_t platform_lowest_stack(void)
{
    return 0;
}

uintptr_t platform_stack_pointer(void)
{
    return 0;
}

void platform_forbid(const void *start, size_t bytes)
{
    ASAN_POISON_MEMORY_REGION(start, bytes);
}

void platform_allow(const void *start, size_t bytes)
{
    ASAN_UNPOISON_MEMORY_REGION(start, bytes);
}
