/* Follows one of boards/, which names the regions: -T boards/BOARD.ld -T sections.ld */
ENTRY(reset)

/* The stack has the end of the second RAM bank, so that it counts as neither data nor bss. */
stack_top = ORIGIN(RAM2) + LENGTH(RAM2);
stack_bottom = stack_top - MIN(16K, LENGTH(RAM2));

SECTIONS
{
    .boot : { boot_start = .; KEEP(*(.boot)) } > BOOT
    .text : {
        libraries_start = .; *.a:*(.text .text.*) libraries_end = .;
        *(.text .text.* .rodata .rodata.* .srodata .srodata.*)
    } > FLASH
    .got : { static_base = .; *(.got.plt .got) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    .data : { data_start = .; *(.data .data.* .sdata .sdata.*) data_end = .; } > RAM AT > FLASH
    .bss (NOLOAD) : { bss_start = .; *(.bss .bss.* .sbss .sbss.* COMMON) bss_end = .; } > RAM AT > RAM
    .tbss (NOLOAD) : { *(.tbss .tbss.*) } > RAM
}

data_image = LOADADDR(.data);
