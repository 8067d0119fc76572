/* What a program needs from the machine under it. native.c provides it on the host;
 * bare_metal.c with cortex_m.c or riscv.c provides it on a core, and calls main(). A board also takes debugger.c. */
#ifndef PLATFORM_H
#define PLATFORM_H

#include <stddef.h>
#include <stdint.h>

/* Writes to the host's standard error. */
void platform_print(const char *text);

/* Prints the reason and exits with status 1. */
__attribute__((noreturn)) void platform_fail(const char *reason);

/* The next bytes of input.bin and output.bin, in the host's working folder. */
void platform_read(void *to, size_t bytes);
void platform_write(const void *from, size_t bytes);

/* The instructions so far under QEMU, which needs -icount shift=7 on Arm and shift=0 on RISC-V. On a board
 * (PLATFORM_DEBUGGER) it counts cycles. It gives 0 on the host and in QEMU's user mode (PLATFORM_USER_MODE). */
uint64_t platform_counter(void);

/* The lowest address that the stack has reached since it was painted, and the caller's own; both 0 on the host. */
void platform_paint_stack(void);
uintptr_t platform_lowest_stack(void);
uintptr_t platform_stack_pointer(void);

/* A memcpy that makes no unaligned access, for programs under QEMU that trap it. */
void *platform_copy(void *to, const void *from, size_t bytes);

/* Under AddressSanitizer, any access to forbidden bytes ends the program. */
void platform_forbid(const void *start, size_t bytes);
void platform_allow(const void *start, size_t bytes);

#endif
