/* The board has megabytes. The firmware gets only what a small part has, so one that outgrows it fails. */
MEMORY {
    CODE (rx) : ORIGIN = 0x00000000, LENGTH = 128K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 24K
    /* qemu keeps this in a file, so it outlasts the process. */
    STATE (r) : ORIGIN = 0x21000000, LENGTH = 8K
}

ENTRY(reset)
state_sectors = ORIGIN(STATE);

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text .text.*) *(.rodata .rodata.*) } > CODE

    /* The stack is lowest, so that it overflows into a fault and not into the heap. */
    .stack (NOLOAD) : { stack_start = .; . += 11K; stack_end = .; } > RAM

    .data : { data_start = .; *(.data .data.*) data_end = .; } > RAM AT > CODE
    data_image = LOADADDR(.data);
    .bss (NOLOAD) : { *(.bss .bss.* COMMON) . = ALIGN(8); heap_start = .; } > RAM
    heap_end = ORIGIN(RAM) + LENGTH(RAM);

    /* Nothing unwinds. */
    /DISCARD/ : { *(.ARM.exidx* .ARM.extab*) }
}
