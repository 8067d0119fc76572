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
