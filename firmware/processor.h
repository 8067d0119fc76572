/* Between bare_metal.c and the file for one kind of processor, or debugger.c. */
#ifndef PROCESSOR_H
#define PROCESSOR_H

#include <stdint.h>

/* Asks the debugger or emulator to carry out an operation of Arm's semihosting specification. */
uintptr_t processor_semihost(uintptr_t operation, const void *arguments);

/* Sets up .data and .bss, runs main() and exits with its result. Needs only a stack. */
__attribute__((noreturn)) void bare_metal_start(void);

__attribute__((noreturn)) void bare_metal_exit(int status);

/* Lets the host measure the clock and the flash of a board. */
void debugger_report_speed(void);

/* Reports a fault at this address and exits. */
__attribute__((noreturn)) void bare_metal_fault(const char *cause, uint32_t address);

#endif
