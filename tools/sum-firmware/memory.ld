/* Room for the largest group that is measured. The host holds each group to its own limit of RAM. */
MEMORY {
    CODE (rx) : ORIGIN = 0x00000000, LENGTH = 256K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 512K
}

ENTRY(reset)

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text .text.*) *(.rodata .rodata.*) } > CODE

    /* The stack is lowest, so that it overflows into a fault and not into the heap. */
    .stack (NOLOAD) : { stack_start = .; . += 96K; stack_end = .; } > RAM

    .data : { data_start = .; *(.data .data.*) data_end = .; } > RAM AT > CODE
    data_image = LOADADDR(.data);
    .bss (NOLOAD) : { *(.bss .bss.* COMMON) . = ALIGN(8); heap_start = .; } > RAM
    heap_end = ORIGIN(RAM) + LENGTH(RAM);

    /* Nothing unwinds. */
    /DISCARD/ : { *(.ARM.exidx* .ARM.extab*) }
}
