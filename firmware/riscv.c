/* Reset, traps and the counter for RV32 in machine mode. */
#include "platform.h"
#include "processor.h"

#define WITH_CSR(instruction) ".option push\n .option arch, +zicsr\n" instruction "\n .option pop\n"
#define READ_CSR(name, value) __asm__ volatile(WITH_CSR("csrr %0, " name) : "=r"(value) : : "memory")

/* picolibc keeps errno in thread-local storage. What assembly names is not static, since link-time optimisation may
 * move the two into different objects. */
__attribute__((used)) uint32_t thread_storage[16];

/* Cores such as Ibex ignore the low 8 bits of mtvec. */
__attribute__((used, aligned(256))) void report_trap(void)
{
    uint32_t cause, address;
    READ_CSR("mcause", cause);
    READ_CSR("mepc", address);
    const char *name = cause == 2                               ? "undefined instruction"
                       : cause == 4 || cause == 6               ? "unaligned access"
                       : cause == 1 || cause == 5 || cause == 7 ? "access to an address with no memory"
                                                                : "trap";
    bare_metal_fault(name, address);
}

/* Until the FS field of mstatus leaves "off", every floating-point instruction is illegal. */
#ifdef __riscv_flen
#define ENABLE_FPU "li t0, 1 << 13\n" WITH_CSR("csrs mstatus, t0")
#else
#define ENABLE_FPU ""
#endif

/* Some cores come out of reset with their counters stopped. One that has no mcountinhibit traps to the next line. */
#ifdef PLATFORM_DEBUGGER
#define COUNTER "mcycle"
#define START_COUNTER "la t0, 1f\n" WITH_CSR("csrw mtvec, t0\n csrw 0x320, zero") ".balign 256\n 1:\n"
#else
#define COUNTER "minstret"
#define START_COUNTER ""
#endif

__attribute__((naked, section(".boot"))) void reset(void)
{
    __asm__("la sp, stack_top\n"
            "la tp, thread_storage\n"
#ifndef PLATFORM_USER_MODE
            START_COUNTER
            "la t0, report_trap\n"
            WITH_CSR("csrw mtvec, t0")
            ENABLE_FPU
#endif
            "tail bare_metal_start");
}

uintptr_t processor_semihost(uintptr_t operation, const void *arguments)
{
    register uintptr_t a0 __asm__("a0") = operation;
    register const void *a1 __asm__("a1") = arguments;
    /* The debugger knows the call by these three instructions, uncompressed and within one page. */
    __asm__ volatile(".balign 16\n .option push\n .option norvc\n"
                     "slli zero, zero, 31\n ebreak\n srai zero, zero, 7\n"
                     ".option pop"
                     : "+r"(a0)
                     : "r"(a1)
                     : "memory");
    return a0;
}

__attribute__((naked)) uintptr_t platform_stack_pointer(void)
{
    __asm__("mv a0, sp\n ret");
}

uint64_t platform_counter(void)
{
#ifdef PLATFORM_USER_MODE
    return 0;
#else
    uint32_t high, low, high_again;
    do {
        READ_CSR(COUNTER "h", high);
        READ_CSR(COUNTER, low);
        READ_CSR(COUNTER "h", high_again);
    } while (high != high_again);
    return (uint64_t)high << 32 | low;
#endif
}
