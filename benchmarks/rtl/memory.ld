/* Everything lies in bench.sv's one memory, which starts out as zeros. */
ENTRY(measure)
SECTIONS
{
    .start 0x80 : { KEEP(*(.start)) }
    .text : { *(.text*) }
}
