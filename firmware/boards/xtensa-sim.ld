/* QEMU's Xtensa simulator with the lx106 core. Its system ROM stands in for flash. */
MEMORY
{
    BOOT (rx) : ORIGIN = 0x50000000, LENGTH = 4K
    FLASH (rx) : ORIGIN = 0x50001000, LENGTH = 64M - 4K
    RAM (rw) : ORIGIN = 0x60000000, LENGTH = 64M
    RAM2 (rw) : ORIGIN = 0x64000000, LENGTH = 64M
}

/* The libraries keep their constants in sections of their own, which must lie just before their code. */
SECTIONS
{
    .literal : { *(.literal .literal.*) } > FLASH
}

/* On a chip these are in ROM. A model that is linked alone, to measure its flash, must find them within a call's reach. */
rom = ORIGIN(FLASH);
PROVIDE(__adddf3 = rom); PROVIDE(__addsf3 = rom); PROVIDE(__divdf3 = rom);
PROVIDE(__divdi3 = rom); PROVIDE(__divsi3 = rom); PROVIDE(__extendsfdf2 = rom);
PROVIDE(__fixdfsi = rom); PROVIDE(__fixunsdfsi = rom); PROVIDE(__fixunssfsi = rom);
PROVIDE(__floatsidf = rom); PROVIDE(__floatsisf = rom); PROVIDE(__floatunsidf = rom);
PROVIDE(__floatunsisf = rom); PROVIDE(__muldf3 = rom); PROVIDE(__muldi3 = rom);
PROVIDE(__mulsf3 = rom); PROVIDE(__subdf3 = rom); PROVIDE(__subsf3 = rom);
PROVIDE(__truncdfsf2 = rom); PROVIDE(__udivdi3 = rom); PROVIDE(__udivsi3 = rom);
PROVIDE(__umoddi3 = rom); PROVIDE(__umodsi3 = rom); PROVIDE(__umulsidi3 = rom);
