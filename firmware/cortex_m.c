/* Reset, faults and the counter for Cortex-M. Two macros make it stricter:
 *   PLATFORM_INTERRUPTS   SysTick interrupts the program about every hundred instructions, which spoils the counts.
 *   PLATFORM_RESERVE_R9   r9 holds the static base, and each of those interrupts checks that it still does. */
#include "platform.h"
#include "processor.h"

#define SYST_CSR (*(volatile uint32_t *)0xE000E010)
#define SYST_RVR (*(volatile uint32_t *)0xE000E014)
#define SYST_CVR (*(volatile uint32_t *)0xE000E018)
#define VTOR (*(volatile uint32_t *)0xE000ED08)
#define CCR (*(volatile uint32_t *)0xE000ED14)
#define CFSR (*(volatile uint32_t *)0xE000ED28)
#define CPACR (*(volatile uint32_t *)0xE000ED88)
#define SYST_CSR_INTERRUPT_FROM_CORE_CLOCK 7u
#define CCR_UNALIGN_TRP (1u << 3)
#define CFSR_BUS_FAULT 0xFF00u
#define CFSR_UNDEFINSTR (1u << 16)
#define CFSR_UNALIGNED (1u << 24)
#define CPACR_CP10_CP11 (15u << 20)

#define SYSTICK_BITS 24
#define SYSTICK_MASK ((1u << SYSTICK_BITS) - 1)
#define SYSTICK_PERIOD 331 /* a prime, so that it does not keep step with a loop */
#define STACKED_PC 6
#define FPGAIO_CLK100HZ 5
#define FPGAIO_COUNTER 6
#define ICOUNT_SHIFT 7 /* an instruction takes 128 ns, so the counter sees every one */

/* From the linker scripts. The address of fpgaio_tick_ns is its value. */
extern uint32_t stack_top[];
extern volatile uint32_t fpgaio[];
extern const char fpgaio_tick_ns[], static_base[], libraries_start[], libraries_end[], boot_start[];

/* What assembly names is not static, since link-time optimisation may move the two into different objects. */
__attribute__((used)) void set_up(void)
{
#ifndef PLATFORM_USER_MODE
#if defined(__ARM_FP) || defined(__ARM_FEATURE_MVE)
    CPACR |= CPACR_CP10_CP11;
#endif
#ifndef __ARM_FEATURE_UNALIGNED
    CCR |= CCR_UNALIGN_TRP; /* for -mno-unaligned-access, and for the code of an M0 or M23 on a larger core */
#endif
#endif
#ifdef PLATFORM_RESERVE_R9
    __asm__ volatile("mov r9, %0" : : "r"(static_base));
#endif
#ifdef PLATFORM_INTERRUPTS
    SYST_RVR = SYSTICK_PERIOD - 1;
    SYST_CSR = SYST_CSR_INTERRUPT_FROM_CORE_CLOCK;
#elif defined(PLATFORM_DEBUGGER)
    VTOR = (uintptr_t)boot_start; /* A boot ROM may have left it elsewhere. A core without VTOR ignores this. */
    SYST_RVR = SYSTICK_MASK;
    SYST_CVR = 0;
    SYST_CSR = SYST_CSR_INTERRUPT_FROM_CORE_CLOCK;
    __asm__ volatile("cpsie i");
#endif
    __asm__ volatile("dsb\n isb" ::: "memory");
    bare_metal_start();
}

/* A debugger and QEMU's user mode jump here without reading the stack pointer from the vectors. */
__attribute__((naked)) void reset(void)
{
    __asm__("ldr r0, =stack_top\n mov sp, r0\n bl set_up\n .ltorg");
}

__attribute__((used)) void report_fault(const uint32_t *frame)
{
#if defined(PLATFORM_DEBUGGER) && __ARM_ARCH_ISA_THUMB == 1
    bare_metal_fault("hard fault", frame[STACKED_PC]); /* A real Cortex-M0 or M23 has no CFSR. */
#endif
    const char *cause = CFSR & CFSR_UNALIGNED    ? "unaligned access"
                        : CFSR & CFSR_UNDEFINSTR ? "undefined instruction"
                        : CFSR & CFSR_BUS_FAULT  ? "access to an address with no memory"
                                                 : "hard fault";
    bare_metal_fault(cause, frame[STACKED_PC]);
}

__attribute__((naked)) static void fault(void)
{
    __asm__("mov r0, sp\n bl report_fault");
}

/* Changes what any handler may change, so that code which relies on more than the processor saves goes wrong. */
__attribute__((used)) void disturb(const uint32_t *frame, const char *r9)
{
#ifdef __ARM_FP
    __asm__ volatile("vmov s0, s1, %0, %0\n vmov s14, s15, %0, %0\n vcmp.f32 s0, #0" : : "r"(frame) : "d0", "d7");
#endif
#ifdef PLATFORM_RESERVE_R9
    /* The compiler's libraries were not built with -ffixed-r9. */
    const char *pc = (const char *)frame[STACKED_PC];
    if (r9 != static_base && (pc < libraries_start || pc >= libraries_end)) {
        bare_metal_fault("an interrupt found r9 changed", frame[STACKED_PC]);
    }
#endif
    (void)frame;
    (void)r9;
}

#ifdef PLATFORM_DEBUGGER
static volatile uint32_t systick_rounds;

void SysTick_Handler(void)
{
    systick_rounds++;
}
#else
/* Weak, for programs that have their own use for the timer. */
__attribute__((naked, weak)) void SysTick_Handler(void)
{
    __asm__("mov r0, sp\n mov r1, r9\n push {r4, lr}\n bl disturb\n pop {r4, pc}");
}
#endif

/* The other faults are not enabled, so they arrive as HardFault. */
__attribute__((section(".boot"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void), (*unused[11])(void), (*systick)(void);
} vectors = {stack_top, reset, fault, fault, {0}, SysTick_Handler};

uintptr_t processor_semihost(uintptr_t operation, const void *arguments)
{
    register uintptr_t r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = arguments;
#ifdef PLATFORM_USER_MODE
    __asm__ volatile(".inst.n 0xbabc" : "+r"(r0) : "r"(r1) : "memory"); /* hlt 0x3c, which any of QEMU's cores takes */
#else
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
#endif
    return r0;
}

__attribute__((naked)) uintptr_t platform_stack_pointer(void)
{
    __asm__("mov r0, sp\n bx lr");
}

uint64_t platform_counter(void)
{
#if defined(PLATFORM_USER_MODE)
    return 0;
#elif defined(PLATFORM_DEBUGGER)
    /* Unlike the DWT's counter, SysTick is on nearly every core. It counts down, and interrupts as it reaches 0. */
    uint32_t rounds, left;
    do {
        rounds = systick_rounds;
        left = SYST_CVR;
    } while (rounds != systick_rounds);
    return (uint64_t)rounds << SYSTICK_BITS | (-left & SYSTICK_MASK);
#else
    /* QEMU has no cycle counter, but these clocks follow its instruction count. The fine one wraps, so it only
     * gives the time since the coarse one last ticked. */
    const uint64_t coarse_ns = (uint64_t)fpgaio[FPGAIO_CLK100HZ] * 10000000u;
    const uint32_t fine_ns = fpgaio[FPGAIO_COUNTER] * (uint32_t)(uintptr_t)fpgaio_tick_ns;
    const uint64_t ns = coarse_ns + (uint32_t)(fine_ns - (uint32_t)coarse_ns);
    return (ns + (1u << ICOUNT_SHIFT) / 2) >> ICOUNT_SHIFT;
#endif
}
