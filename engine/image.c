/* The sbx program, as data in libsbx and the Lua module. The build puts it on the include path. */
__asm__(".section .rodata\n"
        ".globl sbx_image_start, sbx_image_end\n"
        ".hidden sbx_image_start, sbx_image_end\n"
        "sbx_image_start: .incbin \"sbx.image\"\n"
        "sbx_image_end:\n"
        ".text\n");
