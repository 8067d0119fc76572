/* Reset, exceptions and the counter for the Xtensa lx106, on QEMU's simulator. */
#include "platform.h"
#include "processor.h"
#include "xtensa_arithmetic.h"

#include <string.h>

#ifdef PLATFORM_DEBUGGER
#error "Xtensa code runs only under QEMU, since this compiler builds for the ESP8266 alone."
#endif

__attribute__((used)) void report_exception(void)
{
    uint32_t cause, address;
    __asm__ volatile("rsr.exccause %0\n rsr.epc1 %1" : "=r"(cause), "=r"(address));
    const char *name = cause == 0                   ? "undefined instruction"
                       : cause == 9                 ? "unaligned access"
                       : cause >= 12 && cause <= 15 ? "access to an address with no memory"
                                                    : "exception";
    bare_metal_fault(name, address);
}

/* The core starts at offset 0. It takes an exception at offset 0x30 or 0x50, and one within another at 0x70. */
__asm__(".section .boot, \"ax\"\n"
        ".global reset\n"
        "reset: j 5f\n"
        ".balign 4\n"
        "1: .word stack_top\n"
        "2: .word bare_metal_start\n"
        "3: .word report_exception\n"
        "4: .word reset\n"
        "5: l32r a0, 4b\n wsr.vecbase a0\n l32r a1, 1b\n l32r a0, 2b\n jx a0\n"
        ".irp offset, 0x30, 0x50, 0x70\n"
        ".org \\offset\n l32r a0, 3b\n jx a0\n"
        ".endr\n"
        ".text\n"
        ".balign 4\n"
        ".global platform_stack_pointer\n"
        "platform_stack_pointer: mov a2, a1\n ret\n");

static uintptr_t simulator_call(uintptr_t operation, uintptr_t first, uintptr_t second, uintptr_t third)
{
    register uintptr_t a2 __asm__("a2") = operation, a3 __asm__("a3") = first;
    register uintptr_t a4 __asm__("a4") = second, a5 __asm__("a5") = third;
    __asm__ volatile("simcall" : "+r"(a2), "+r"(a3) : "r"(a4), "r"(a5) : "memory");
    return a2;
}

/* The simulator has calls of its own, which take the host's flags. Those for a new file suit Linux and macOS alike. */
uintptr_t processor_semihost(uintptr_t operation, const void *arguments)
{
    enum { EXIT = 1, READ = 3, WRITE = 4, OPEN = 5, STANDARD_ERROR = 2, NEW_FILE = 0x641 };
    const uintptr_t *const words = arguments;
    switch (operation) {
    case 0x01: /* SYS_OPEN */
        return simulator_call(OPEN, words[0], words[1] == 1 ? 0 : NEW_FILE, 0644);
    case 0x04: /* SYS_WRITE0 */
        return simulator_call(WRITE, STANDARD_ERROR, (uintptr_t)arguments, strlen(arguments));
    case 0x05: /* SYS_WRITE and SYS_READ give the bytes that are left. */
    case 0x06:
        return words[2] - simulator_call(operation == 0x05 ? WRITE : READ, words[0], words[1], words[2]);
    default:
        return simulator_call(EXIT, words[1], 0, 0);
    }
}

/* Under -icount shift=5 an instruction takes 32 ns, and the core's clock ticks every 25 ns. */
uint64_t platform_counter(void)
{
    static uint64_t ticks;
    uint32_t now;
    __asm__ volatile("rsr.ccount %0" : "=r"(now) : : "memory");
    ticks += now - (uint32_t)ticks;
    return ((ticks << 4) + (ticks << 3) + ticks + 16) >> 5;
}
