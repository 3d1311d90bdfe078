MEMORY {
  FLASH (rx) : ORIGIN = 0x100, LENGTH = 64K
  RAM (rwx) : ORIGIN = 0x20000, LENGTH = 16K
}
ENTRY(reset)
SECTIONS {
  .text : { KEEP(*(.vectors)) text_start = .; *(.text*) . = ALIGN(64); } > FLASH =0xffffffff
  .boot : { KEEP(*(.boot)) } > FLASH
  .data : { *(.data* .sdata*) *(.ramfunc) } > RAM AT > FLASH
  .bss : { *(.bss* .sbss*) } > RAM
  __global_pointer$ = ADDR(.data);
  /DISCARD/ : { *(.ARM.exidx* .eh_frame) }
}
